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
	Columns      []string // from the header, in the order in which a lone input takes them

	request bool // there are no flags to suggest
}

type row struct {
	line  int
	cells []string
}

// CSV reads a table with one example in each row. If a header names the inputs, each gets its column.
// Otherwise there must be one input, which gets whole rows.
func CSV(file []byte, inputs []runnel.TensorSpec, opts CSVOptions) (runnel.Tensors, error) {
	text, err := Lines(file)
	if err != nil {
		return nil, err
	}
	required := Required(inputs)
	if opts.Delimiter == 0 {
		opts.Delimiter = delimiter(text, required, opts)
	}
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.TrimLeadingSpace = opts.Delimiter, opts.Delimiter != '\t'
	rows, err := readRows(r, row.tidy)
	if err != nil {
		return nil, err
	}
	if len(opts.Columns) > 0 {
		return opts.chosen(rows, required)
	}
	// A column that happens to share the name of an input that is several columns wide is just one of them.
	wide := len(required) == 1 && len(required[0].Shape) > 1 && slices.Max(required[0].Shape[1:]) > 1
	at, err := findHeader(rows, names(required))
	switch {
	case err == nil && !wide:
		return opts.byName(rows[at], rows[at+1:], inputs)
	case len(required) == 1:
		return opts.whole(rows, required[0])
	}
	return nil, err
}

// delimiter goes by the first lines, outside quotes. A lone column of text may hold anything, so it is not searched.
func delimiter(text []byte, inputs []runnel.TensorSpec, opts CSVOptions) rune {
	if len(inputs) == 1 && inputs[0].DType == tensor.String && opts.Columns == nil {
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

func readRows(r *csv.Reader, keep func(row) bool) ([]row, error) {
	r.FieldsPerRecord = -1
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
		if line, _ := r.FieldPos(0); keep(row{line, cells}) {
			rows = append(rows, row{line, cells})
		}
	}
}

// tidy trims the cells, and reports whether anything is left.
func (r row) tidy() bool {
	for i, cell := range r.cells {
		r.cells[i] = strings.TrimSpace(cell)
	}
	return slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" })
}

// find returns the columns that have a name: exactly, or failing that in another case.
func (r row) find(name string) (exact []int) {
	var loose []int
	for i, cell := range r.cells {
		if cell == name {
			exact = append(exact, i)
		} else if strings.EqualFold(cell, name) {
			loose = append(loose, i)
		}
	}
	if exact == nil {
		return loose
	}
	return exact
}

// findHeader returns the index of the first row that has all the names. Titles may come before it.
func findHeader(rows []row, names []string) (int, error) {
	const maxTitles = 20
	var nearest row
	lacking := append(slices.Clone(names), "")
	for i, r := range rows[:min(len(rows), maxTitles)] {
		lacks := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.find(name) != nil })
		if len(lacks) == 0 {
			return i, nil
		}
		if len(lacks) < len(lacking) {
			nearest, lacking = r, lacks
		}
	}
	return 0, errs.Inputf("line %d has no column for %q; want a header with %q", nearest.line, lacking, names)
}

// byName gives each input its column, if it has one.
func (opts CSVOptions) byName(header row, rows []row, inputs []runnel.TensorSpec) (tensors runnel.Tensors, err error) {
	tensors = runnel.Tensors{}
	for _, in := range inputs {
		if header.find(in.Name) == nil {
			continue
		}
		if tensors[in.Name], err = opts.named(header, rows, []string{in.Name}, in); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// chosen gives a lone input the columns that the options name.
func (opts CSVOptions) chosen(rows []row, inputs []runnel.TensorSpec) (runnel.Tensors, error) {
	if len(inputs) != 1 {
		return nil, errs.Inputf("--columns fills one input, and the signature needs %q", names(inputs))
	}
	at, err := findHeader(rows, opts.Columns)
	if err != nil {
		return nil, err
	}
	t, err := opts.named(rows[at], rows[at+1:], opts.Columns, inputs[0])
	return runnel.Tensors{inputs[0].Name: t}, err
}

// whole gives a lone input every column.
func (opts CSVOptions) whole(rows []row, in runnel.TensorSpec) (runnel.Tensors, error) {
	var header []string
	for literal.IsReal(in.DType) && len(rows) > 1 && !slices.ContainsFunc(rows[0].cells, opts.isValue) && !rows[0].isMissing() {
		rows, header = rows[1:], rows[0].cells
	}
	columns := upTo(len(rows[0].cells))
	if last := len(columns) - 1; !slices.ContainsFunc(rows, func(r row) bool { return r.cells[len(r.cells)-1] != "" }) {
		columns = columns[:last] // every line ends in a delimiter
	}
	if len(header) == len(rows[0].cells) && len(columns) > 1 && header[0] == "" && !slices.Contains(header[1:len(columns)], "") {
		columns = columns[1:] // the index that pandas and R write, with no name
	}
	t, err := opts.tensor(rows, len(rows[0].cells), columns, in)
	if err != nil && header != nil {
		err = fmt.Errorf("%w (--columns picks columns by name)", err)
	}
	return runnel.Tensors{in.Name: t}, err
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (opts CSVOptions) named(header row, rows []row, names []string, in runnel.TensorSpec) (*tensor.Tensor, error) {
	if len(rows) == 0 {
		return nil, errs.Inputf("the table has a header, on line %d, but no rows", header.line)
	}
	var columns []int
	for _, name := range names {
		found := header.find(name)
		if len(found) > 1 {
			return nil, errs.Inputf("line %d: columns %d and %d are both named %q", header.line, found[0]+1, found[1]+1, name)
		}
		columns = append(columns, found...)
	}
	return opts.tensor(rows, len(header.cells), columns, in)
}

// tensor makes an input of some columns. Every row must have width cells.
func (opts CSVOptions) tensor(rows []row, width int, columns []int, in runnel.TensorSpec) (*tensor.Tensor, error) {
	b := literal.Builder{DType: in.DType}
	for _, r := range rows {
		if len(r.cells) != width {
			return nil, errs.Inputf("line %d has %d columns, want %d as above", r.line, len(r.cells), width)
		}
		for _, column := range columns {
			if cell := r.cells[column]; in.DType == tensor.String {
				b.Parse(cell)
			} else if !b.Parse(opts.number(cell)) {
				return nil, errs.Inputf("line %d, column %d: got %.80q, want %s", r.line, column+1, cell, opts.wanted(cell, in))
			}
		}
	}
	return b.Tensor(batchShape(len(rows), len(columns), in.Shape)...)
}

func (opts CSVOptions) wanted(cell string, in runnel.TensorSpec) string {
	want := fmt.Sprintf("a value of %v for input %q", in.DType, in.Name)
	if opts.isValue(cell) && strings.Contains(opts.number(cell), ",") {
		want += ", with no thousands separators"
		if !opts.DecimalComma && !opts.request && !strings.Contains(cell, ".") {
			want += "; if that is a decimal comma, pass --decimal-comma"
		}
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
	}, strings.TrimSpace(cell))
}

// isValue reports whether a cell is data, well formed or not, and so no part of a heading.
func (opts CSVOptions) isValue(cell string) bool {
	_, err := strconv.ParseFloat(opts.number(cell), 64)
	return err == nil || strings.EqualFold(cell, "true") || strings.EqualFold(cell, "false") ||
		strings.ContainsAny(cell, "0123456789") && !strings.ContainsFunc(cell, unicode.IsLetter)
}

// isMissing reports whether a row holds only the words that tools write for no value, and so is no heading either.
func (r row) isMissing() bool {
	return !slices.ContainsFunc(r.cells, func(cell string) bool {
		return !slices.Contains([]string{"", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-"}, strings.ToLower(cell))
	})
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
