package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/feed"
	"github.com/runnel-ml/runnel/internal/tfjson"
	"github.com/runnel-ml/runnel/tensor"
	"github.com/runnel-ml/runnel/tensor/images"
)

// The formats of input files.
const (
	formatJSON  = "json"
	formatCSV   = "csv"
	formatNPY   = "npy"
	formatImage = "image"
)

var formatBySuffix = map[string]string{
	".csv": formatCSV, ".tsv": formatCSV, ".npy": formatNPY,
	".jpg": formatImage, ".jpeg": formatImage, ".png": formatImage, ".webp": formatImage,
}

// inputFlags say where a call's inputs are, and how to read them.
type inputFlags struct {
	named     []string
	format    string
	delimiter string
	csv       feed.CSVOptions
	image     imageFlags
}

func (f *inputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.named, "input", "i", nil, "`NAME=FILE` for one input; may be repeated")
	flags.StringVar(&f.format, "format", "", "read files as `json|csv|npy|image` (default by their names, else json)")
	flags.StringVar(&f.delimiter, "delimiter", "", "the `CHARACTER` between CSV cells (default a comma, semicolon or tab)")
	flags.StringSliceVar(&f.csv.Columns, "columns", nil, "the `NAMES` of the CSV columns that a lone input takes, in order (default all)")
	flags.BoolVar(&f.csv.DecimalComma, "decimal-comma", false, "CSV numbers are written as 1,5")
	f.image.register(cmd)
}

// A source is the file for some inputs, or several images.
type source struct {
	format string
	files  []feed.File
}

// sources are the input files, read but not yet fitted to a signature.
type sources struct {
	unnamed *source
	request *tfjson.Request // if that is JSON
	named   map[string]*source
	csv     feed.CSVOptions
	image   images.Options
}

// read checks the flags and reads the files, so that a slip is reported before the model loads.
func (f *inputFlags) read(cmd *cobra.Command, paths []string) (s *sources, err error) {
	s = &sources{named: map[string]*source{}, csv: f.csv}
	if !slices.Contains([]string{"", formatJSON, formatCSV, formatNPY, formatImage}, f.format) {
		return nil, usagef("--format: got %q, want json, csv, npy or image", f.format)
	}
	if runes := []rune(strings.ReplaceAll(f.delimiter, `\t`, "\t")); len(runes) == 1 {
		s.csv.Delimiter = runes[0]
	} else if len(runes) > 1 {
		return nil, usagef("--delimiter: got %q, want one character", f.delimiter)
	}
	if s.image, err = f.image.options(); err != nil {
		return nil, err
	}
	for _, pair := range f.named {
		name, path, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--input: got %q, want NAME=FILE", pair)
		}
		if s.named[name], err = f.add(cmd, s.named[name], path); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		if s.unnamed, err = f.add(cmd, s.unnamed, path); err != nil {
			return nil, err
		}
	}
	if s.unnamed != nil && s.unnamed.format == formatJSON {
		file := s.unnamed.files[0]
		if s.request, err = tfjson.Parse(file.Data); err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name, err)
		}
		if len(s.request.Rest) > 0 {
			cmd.PrintErrf("runnel: %s: ignoring the %d bytes after the first JSON object\n", file.Name, len(s.request.Rest))
		}
	}
	return s, nil
}

// add reads a file into a source, which may be nil.
func (f *inputFlags) add(cmd *cobra.Command, to *source, path string) (_ *source, err error) {
	format := cmp.Or(f.format, formatBySuffix[strings.ToLower(filepath.Ext(path))], formatJSON)
	if to == nil {
		to = &source{format: format}
	} else if format != formatImage || to.format != formatImage {
		return nil, usagef("got both %s and %s; only images can be batched, and other inputs need --input NAME=FILE", to.files[0].Name, path)
	}
	file := feed.File{Name: path}
	if path == "-" {
		file.Name = "standard input"
		file.Data, err = io.ReadAll(cmd.InOrStdin())
	} else {
		file.Data, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	if format == formatJSON {
		if file.Data, err = feed.Text(file.Data); err != nil {
			return nil, fmt.Errorf("%s: %w, or name its --format", file.Name, err)
		}
	}
	to.files = append(to.files, file)
	return to, nil
}

func (s *sources) empty() bool { return s.unnamed == nil && len(s.named) == 0 }

// signature returns the signature that the request names, if any.
func (s *sources) signature() string {
	if s.request == nil {
		return ""
	}
	return s.request.Signature
}

// tensors decodes the files. The unnamed one supplies the inputs that the named ones do not.
func (s *sources) tensors(inputs []runnel.TensorSpec) (runnel.Tensors, error) {
	tensors, rest := runnel.Tensors{}, slices.Clone(inputs)
	for _, name := range slices.Sorted(maps.Keys(s.named)) {
		i := slices.IndexFunc(rest, func(in runnel.TensorSpec) bool { return in.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("--input: no input %q; the signature has %v", name, inputs)
		}
		var err error
		if tensors[name], err = s.tensor(s.named[name], rest[i]); err != nil {
			return nil, err
		}
		rest = slices.Delete(rest, i, i+1)
	}
	if s.unnamed == nil {
		return tensors, nil
	}
	more, err := s.unnamedTensors(rest)
	maps.Copy(tensors, more)
	return tensors, err
}

func (s *sources) unnamedTensors(inputs []runnel.TensorSpec) (tensors runnel.Tensors, err error) {
	file, required := s.unnamed.files[0], feed.Required(inputs)
	switch {
	case len(inputs) == 0:
		return nil, fmt.Errorf("%s: the signature has no input left for it", file.Name)
	case s.request != nil:
		tensors, err = s.request.Tensors(inputs)
	case s.unnamed.format == formatCSV:
		tensors, err = feed.CSV(file.Data, inputs, s.csv)
	case len(required) > 1:
		return nil, usagef("%s holds one input, and the signature needs %v; give each with --input NAME=FILE", file.Name, required)
	default:
		t, err := s.tensor(s.unnamed, required[0])
		return runnel.Tensors{required[0].Name: t}, err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return tensors, nil
}

func (s *sources) tensor(from *source, in runnel.TensorSpec) (t *tensor.Tensor, err error) {
	file := from.files[0]
	switch from.format {
	case formatImage:
		return feed.Images(from.files, in, s.image)
	case formatNPY:
		t, err = feed.Array(file.Data, in)
	case formatJSON:
		t, err = tfjson.Tensor(file.Data, in.DType)
	case formatCSV:
		var tensors runnel.Tensors
		tensors, err = feed.CSV(file.Data, []runnel.TensorSpec{in}, s.csv)
		t = tensors[in.Name]
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name, err)
	}
	return t, nil
}
