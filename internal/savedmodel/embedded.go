package savedmodel

import (
	"bytes"
	"errors"
	"io/fs"
)

// embedded holds a compiled model's assets by their paths. They can only be read whole, by [fs.ReadFile].
type embedded map[string][]byte

func (e embedded) ReadFile(name string) ([]byte, error) {
	data, ok := e[name]
	if !ok {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return bytes.Clone(data), nil
}

func (embedded) Open(name string) (fs.File, error) {
	return nil, &fs.PathError{Op: "open", Path: name, Err: errors.ErrUnsupported}
}
