package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/feed"
	"github.com/runnel-ml/runnel/internal/sniff"
)

// The formats of input files.
const (
	formatJSON  = "json"
	formatJSONL = "jsonl"
	formatCSV   = "csv"
	formatNPY   = "npy"
	formatImage = "image"
)

var formatBySuffix = map[string]string{
	".csv": formatCSV, ".tsv": formatCSV, ".jsonl": formatJSONL, ".ndjson": formatJSONL, ".npy": formatNPY,
	".jpg": formatImage, ".jpeg": formatImage, ".png": formatImage, ".webp": formatImage, ".jfif": formatImage,
	// These cannot be decoded, and are listed so that a folder's photos are refused by name and not passed over.
	".heic": formatImage, ".heif": formatImage, ".avif": formatImage, ".bmp": formatImage, ".gif": formatImage, ".tif": formatImage, ".tiff": formatImage,
}

func formatOf(path string) string { return formatBySuffix[strings.ToLower(filepath.Ext(path))] }

// A source is the file for some inputs, or several images.
type source struct {
	format string
	paths  []string
	folder bool      // some of the paths were found in one
	size   int64     // of the first file; 0 for a pipe
	stdin  io.Reader // for the path "-"
}

func newSource(path, format string, stdin io.Reader) (*source, error) {
	s := &source{format: cmp.Or(format, formatOf(path), formatJSON), paths: []string{path}, stdin: stdin}
	if path == "-" {
		return s, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if s.size, s.folder = info.Size(), info.IsDir(); s.folder {
		s.format = formatImage
		if s.paths, err = filesBelow(path, formatImage); err == nil && len(s.paths) == 0 {
			err = fmt.Errorf("the folder %s has no JPEG, PNG or WebP images", path)
		}
	}
	return s, err
}

// filesBelow lists the files of some formats at any depth in a folder, in order of name.
func filesBelow(folder string, formats ...string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", folder, err)
		case name == ".":
		case entry.IsDir() && sniff.IsLitter(entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && !sniff.IsLitter(entry.Name()) && slices.Contains(formats, formatOf(name)):
			files = append(files, filepath.Join(folder, name))
		}
		return nil
	})
	return files, err
}

func nameOf(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (s *source) name() string { return nameOf(s.paths[0]) }

// blame puts the file's name in front of an error, if there is one.
func (s *source) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.name(), err)
}

func (s *source) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(s.stdin), nil
	}
	return os.Open(path)
}

func (s *source) read(path string) (file feed.File, err error) {
	if file.Name = nameOf(path); path == "-" {
		file.Data, err = io.ReadAll(s.stdin)
	} else {
		file.Data, err = os.ReadFile(path)
	}
	if err == nil && s.format == formatJSON {
		if file.Data, err = feed.Text(file.Data); err != nil {
			err = fmt.Errorf("%s: %w, or name its --format", file.Name, err)
		}
	}
	return file, err
}
