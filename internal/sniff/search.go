package sniff

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/archive"
	"github.com/runnel-ml/runnel/internal/errs"
)

// maxFolders bounds a search, which a slip could start at the top of a disk.
const maxFolders = 2000

// IsLitter reports whether a file or folder is one that systems and tools leave beside people's own.
func IsLitter(name string) bool { return strings.HasPrefix(name, ".") || name == "__MACOSX" }

// IsVersion reports whether a folder is named as a model's version is.
func IsVersion(name string) bool { return name != "" && strings.Trim(name, "0123456789") == "" }

// A Place is where a model's own files are.
type Place struct {
	FS    fs.FS
	Path  string
	Close func() error
}

// Find looks for the model that name stands for, inside a tar archive and below any wrapping folders.
func Find(ctx context.Context, fsys fs.FS, name string) (Place, error) {
	if name = path.Clean(name); !archive.Is(fsys, name) {
		dir, err := unwrap(fsys, name)
		return Place{fsys, dir, func() error { return nil }}, err
	}
	unpacked, err := archive.Open(ctx, fsys, name)
	if err != nil {
		return Place{}, err
	}
	dir, err := unwrap(unpacked, ".")
	if err != nil {
		return Place{}, errors.Join(fmt.Errorf("%w, after unpacking the archive", err), unpacked.Close())
	}
	return Place{unpacked, dir, unpacked.Close}, nil
}

// unwrap returns the folder of the only model at or below dir, one with a SavedModel, numbered versions or a .runnel file.
// If there is none, it returns the folder that is most likely meant, for the reader to say what is wrong with.
func unwrap(fsys fs.FS, dir string) (string, error) {
	var models []string
	meant := dir
	for queue, seen := []string{dir}, 0; len(queue) > 0; queue, seen = queue[1:], seen+1 {
		if seen == maxFolders {
			return dir, nil
		}
		at := queue[0]
		entries, _ := fs.ReadDir(fsys, at) // what cannot be listed holds no model
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return IsLitter(e.Name()) })
		if HasModel(fsys, at) || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			return IsVersion(e.Name()) && HasModel(fsys, path.Join(at, e.Name()))
		}) {
			models = append(models, at)
			continue
		}
		for _, e := range entries {
			if e.IsDir() {
				queue = append(queue, path.Join(at, e.Name()))
			}
		}
		if at == meant && len(entries) == 1 && !entries[0].Type().IsRegular() && entries[0].Name() != "variables" {
			meant = path.Join(at, entries[0].Name())
		}
	}
	switch len(models) {
	case 0:
		return meant, nil
	case 1:
		return models[0], nil
	}
	return "", errs.Modelf("there are %d models here, such as %q and %q; name the folder of one", len(models), models[0], models[1])
}

// HasModel reports whether dir itself holds a SavedModel or a compiled model.
func HasModel(fsys fs.FS, dir string) bool {
	entries, _ := fs.ReadDir(fsys, dir)
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		name := e.Name()
		return name == "saved_model.pb" || name == "saved_model.pbtxt" || strings.EqualFold(path.Ext(name), ".runnel") && !IsLitter(name)
	})
}
