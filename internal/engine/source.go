package engine

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/sniff"
)

// A Source says where a model is.
type Source struct {
	FS   fs.FS // nil for the operating system's
	Path string
}

// enter returns the file system and the path in it where the model's own files are,
// inside an archive or a wrapping folder if need be. The model owns whatever is opened on the way.
func (m *Model) enter(ctx context.Context, s Source) (Source, error) {
	if s.FS == nil {
		root, name, err := confine(s.Path)
		if err != nil {
			return s, err
		}
		m.owned = append(m.owned, root.Close)
		s = Source{confined{root.FS().(fs.ReadLinkFS)}, name}
	}
	found, err := sniff.Find(ctx, s.FS, s.Path)
	if err != nil {
		return s, err
	}
	m.owned = append(m.owned, found.Close)
	return Source{found.FS, found.Path}, nil
}

// confined is a root's files, with advice in the error for a link that leaves it.
type confined struct{ fs.ReadLinkFS }

func (c confined) Open(name string) (fs.File, error) {
	file, err := c.ReadLinkFS.Open(name)
	if err != nil && strings.HasSuffix(err.Error(), "path escapes from parent") { // os does not export this error
		err = fmt.Errorf("%w: a model may follow only relative symbolic links that stay in its folder; load the link's target, or copy the folder with cp -rL", err)
	}
	return file, err
}

// confine opens the folder that path is, or that holds the file that it is, and gives path's name in it.
// Neither a symbolic link inside nor a later change of working directory leads anywhere else.
func confine(path string) (root *os.Root, name string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, "", errs.Modelf("%w; want a SavedModel's folder, a model.tar.gz or a frozen graph's file", err)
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
