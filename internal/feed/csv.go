package feed

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/literal"
	"github.com/runnel-ml/runnel/tensor"
)

// CSVOptions describe a table's dialect.
type CSVOptions struct {
	Delimiter    rune // 0 for a tab or a semicolon if the table uses one, and otherwise a comma
	DecimalComma bool
}

type row struct {
	line  int
	cells []string
}

// CSV reads a table with one example in each row. If a header names the inputs, each gets its column.
// Otherwise there must be one input, which gets whole rows.
func CSV(file []byte, inputs []runnel.TensorSpec, opts CSVOptions) (runnel.Tensors, error) {
	text, err := Text(file)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte("\n")) { // Excel's "Macintosh" CSV
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	required := Required(inputs)
	if opts.Delimiter == 0 {
		opts.Delimiter = delimiter(text, required, opts)
	}
	rows, err := readRows(text, opts.Delimiter)
	if err != nil {
		return nil, err
	}
	// A column that happens to share the name of an input that is several columns wide is just one of them.
	wide := len(required) == 1 && len(required[0].Shape) > 1 && slices.Max(required[0].Shape[1:]) > 1
	if i := slices.IndexFunc(rows, func(r row) bool { return len(r.lacks(required)) == 0 }); i >= 0 && !wide {
		return opts.byColumn(rows[i], rows[i+1:], inputs)
	}
	if len(required) != 1 {
		nearest := slices.MinFunc(rows, func(a, b row) int { return len(a.lacks(required)) - len(b.lacks(required)) })
		return nil, errs.Inputf("line %d has no column for %s; want a header that names the inputs", nearest.line, names(nearest.lacks(required)))
	}
	in := required[0]
	for literal.IsReal(in.DType) && len(rows) > 1 && !slices.ContainsFunc(rows[0].cells, opts.isValue) {
		rows = rows[1:] // a title or a header
	}
	t, err := opts.tensor(rows, len(rows[0].cells), 0, len(rows[0].cells), in)
	return runnel.Tensors{in.Name: t}, err
}

// delimiter goes by the first lines, outside quotes. A lone column of text may hold anything, so it is not searched.
func delimiter(text []byte, inputs []runnel.TensorSpec, opts CSVOptions) rune {
	if len(inputs) == 1 && inputs[0].DType == tensor.String {
		text, _, _ = bytes.Cut(text, []byte("\n"))
		if !bytes.Contains(text, []byte(inputs[0].Name)) {
			return ','
		}
	}
	const sample = 4096
	counts, quoted := map[byte]int{}, false
	for _, c := range text[:min(len(text), sample)] {
		if quoted = quoted != (c == '"'); !quoted {
			counts[c]++
		}
	}
	for _, c := range []byte{'\t', ';'} {
		if counts[c] > 0 && 2*counts[c] >= counts[','] { // decimal commas are at most twice as many
			return rune(c)
		}
	}
	if opts.DecimalComma {
		return ';'
	}
	return ','
}

func readRows(text []byte, delimiter rune) ([]row, error) {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = delimiter, -1, delimiter != '\t'
	var rows []row
	for {
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF) && len(rows) == 0:
			return nil, errs.Inputf("the table is empty")
		case errors.Is(err, io.EOF):
			return rows, nil
		case err != nil:
			return nil, errs.Inputf("%w", err)
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if line, _ := r.FieldPos(0); slices.ContainsFunc(cells, func(cell string) bool { return cell != "" }) {
			rows = append(rows, row{line, cells})
		}
	}
}

// columns returns the cells that name an input: exactly, or failing that in another case.
func (r row) columns(in runnel.TensorSpec) (exact []int) {
	var loose []int
	for i, cell := range r.cells {
		if cell == in.Name {
			exact = append(exact, i)
		} else if strings.EqualFold(cell, in.Name) {
			loose = append(loose, i)
		}
	}
	if exact == nil {
		return loose
	}
	return exact
}

func (r row) lacks(inputs []runnel.TensorSpec) []runnel.TensorSpec {
	return slices.DeleteFunc(slices.Clone(inputs), func(in runnel.TensorSpec) bool { return r.columns(in) != nil })
}

func (opts CSVOptions) byColumn(header row, rows []row, inputs []runnel.TensorSpec) (runnel.Tensors, error) {
	if len(rows) == 0 {
		return nil, errs.Inputf("the table has a header, on line %d, but no rows", header.line)
	}
	tensors := runnel.Tensors{}
	for _, in := range inputs {
		columns := header.columns(in)
		if len(columns) > 1 {
			return nil, errs.Inputf("line %d: columns %d and %d are both named %q", header.line, columns[0]+1, columns[1]+1, in.Name)
		}
		for _, column := range columns {
			var err error
			if tensors[in.Name], err = opts.tensor(rows, len(header.cells), column, column+1, in); err != nil {
				return nil, err
			}
		}
	}
	return tensors, nil
}

// tensor makes an input of a range of the columns, of which every row must have width.
func (opts CSVOptions) tensor(rows []row, width, from, to int, in runnel.TensorSpec) (*tensor.Tensor, error) {
	b := literal.Builder{DType: in.DType}
	for _, r := range rows {
		if len(r.cells) != width {
			return nil, errs.Inputf("line %d has %d columns, want %d as above", r.line, len(r.cells), width)
		}
		for i, cell := range r.cells[from:to] {
			if in.DType == tensor.String {
				b.Parse(cell)
			} else if !b.Parse(opts.number(cell)) {
				return nil, errs.Inputf("line %d, column %d: got %q, want %s", r.line, from+i+1, cell, opts.wanted(cell, in))
			}
		}
	}
	return b.Tensor(batchShape(len(rows), to-from, in.Shape)...)
}

func (opts CSVOptions) wanted(cell string, in runnel.TensorSpec) string {
	want := fmt.Sprintf("a value of %v for input %q", in.DType, in.Name)
	if !opts.DecimalComma && (CSVOptions{DecimalComma: true}).isValue(cell) && strings.Contains(cell, ",") {
		want += "; if that is a decimal comma, pass --decimal-comma"
	}
	return want
}

// number rewrites a cell as Go spells numbers. Swapping the marks makes a point an error where it would group digits.
func (opts CSVOptions) number(cell string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '−':
			return '-'
		case opts.DecimalComma && r == ',':
			return '.'
		case opts.DecimalComma && r == '.':
			return ','
		}
		return r
	}, cell)
}

// isValue reports whether a cell is data, well formed or not, and so no part of a heading.
func (opts CSVOptions) isValue(cell string) bool {
	_, err := strconv.ParseFloat(opts.number(cell), 64)
	return err == nil || strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") ||
		strings.ContainsAny(cell, "0123456789") && !strings.ContainsFunc(cell, unicode.IsLetter)
}

// batchShape lays out rows of width elements as a signature declares them, if they fit that.
func batchShape(rows, width int, declared []int) []int {
	switch {
	case declared != nil && len(declared) == 0 && rows*width == 1:
		return nil
	case len(declared) > 1 && !slices.Contains(declared[1:], -1) && dims.Shape(declared[1:]).Len() == width:
		return slices.Concat([]int{rows}, declared[1:])
	case width == 1 && len(declared) <= 1:
		return []int{rows}
	}
	return []int{rows, width}
}
