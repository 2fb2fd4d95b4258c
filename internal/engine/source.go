package engine

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/runnel-ml/runnel/internal/errs"
)

// A Source says where a model is.
type Source struct {
	FS   fs.FS // nil for the operating system's
	Path string
}

// confine opens the folder that path is, or that holds the file that it is, and gives path's name in it.
// Neither a symbolic link inside nor a later change of working directory leads anywhere else.
func confine(path string) (root *os.Root, name string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, "", errs.Modelf("%w; want a SavedModel's folder or a frozen graph's file", err)
	}
	folder, name := path, "."
	if !info.IsDir() {
		// The caller chose this link, so it is followed.
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return nil, "", errs.Modelf("%w", err)
		}
		folder, name = filepath.Dir(path), filepath.Base(path)
	}
	if root, err = os.OpenRoot(folder); err != nil {
		return nil, "", errs.Modelf("%w", err)
	}
	return root, name, nil
}
