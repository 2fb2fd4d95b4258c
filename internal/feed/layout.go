package feed

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/literal"
	"github.com/runnel-ml/runnel/internal/tfjson"
	"github.com/runnel-ml/runnel/tensor"
)

// maxTitles is how far down a header may be.
const maxTitles = 20

var errEmpty = errs.Inputf("the table is empty")

// A layout says which of a table's columns each input takes.
type layout struct {
	opts     CSVOptions
	width    int  // the cells in every row
	trailing bool // lines end in a delimiter, so the last of those cells is empty
	fields   []field
	advice   string // for when a cell does not fit
}

type field struct {
	input   runnel.TensorSpec
	columns []int
}

func (l layout) tensors(rows []row) (tensors runnel.Tensors, err error) {
	for _, r := range rows {
		if len(r.cells) != l.width {
			return nil, errs.Inputf("line %d has %d columns, want %d as above", r.line, len(r.cells), l.width)
		} else if l.trailing && r.cells[l.width-1] != "" {
			return nil, errs.Inputf("line %d has a value in column %d, which is empty in the lines above", r.line, l.width)
		}
	}
	tensors = runnel.Tensors{}
	for _, f := range l.fields {
		if tensors[f.input.Name], err = l.opts.tensor(rows, f.columns, f.input); err != nil {
			return nil, fmt.Errorf("%w%s", err, l.advice)
		}
	}
	return tensors, nil
}

var groupedByPoints = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}\.\d{3}$`)

// doubt describes a number such as 1.250 among semicolons, which suggest a land where the point groups thousands.
// Any other number with a point settles the matter.
func (l layout) doubt(rows []row) (doubt string) {
	if l.opts.Delimiter != ';' || l.opts.DecimalComma {
		return ""
	}
	for _, r := range rows {
		for _, f := range l.fields {
			for _, column := range f.columns {
				if f.input.DType == tensor.String || column >= len(r.cells) || !strings.Contains(r.cells[column], ".") {
					continue
				}
				if cell := r.cells[column]; !groupedByPoints.MatchString(cell) {
					return ""
				} else if doubt == "" {
					doubt = fmt.Sprintf("line %d, column %d: the point in %q is read as a decimal point; "+
						"if it groups thousands, save the table without separators", r.line, column+1, cell)
				}
			}
		}
	}
	return doubt
}

// findLayout goes by a table's first rows, and returns those of them that hold data.
func (opts CSVOptions) findLayout(rows []row, inputs []runnel.TensorSpec) (layout, []row, error) {
	required := Required(inputs)
	switch {
	case len(rows) == 0:
		return layout{}, nil, errEmpty
	case len(opts.Columns) > 0:
		return opts.chosen(rows, required)
	}
	// A column that happens to share the name of an input that is several columns wide is just one of them.
	wide := len(required) == 1 && len(required[0].Shape) > 1 && slices.Max(required[0].Shape[1:]) > 1
	at, err := findHeader(rows, tfjson.Names(required))
	switch {
	case err == nil && !wide:
		return opts.byName(rows[at:], inputs)
	case len(required) == 1:
		l, rows := opts.whole(rows, required[0])
		return l, rows, nil
	}
	return layout{}, nil, err
}

// byName gives each input its column, if the first row has one for it.
func (opts CSVOptions) byName(rows []row, inputs []runnel.TensorSpec) (layout, []row, error) {
	l := layout{opts: opts, width: len(rows[0].cells)}
	for _, in := range inputs {
		if rows[0].find(in.Name) == nil {
			continue
		}
		columns, err := columnsNamed(rows, in.Name)
		if err != nil {
			return l, nil, err
		}
		l.fields = append(l.fields, field{in, columns})
	}
	return l, rows[1:], nil
}

// chosen gives a lone input the columns that the options name.
func (opts CSVOptions) chosen(rows []row, inputs []runnel.TensorSpec) (layout, []row, error) {
	if len(inputs) != 1 {
		return layout{}, nil, errs.Inputf("--columns fills one input, and the signature needs %q", tfjson.Names(inputs))
	}
	at, err := findHeader(rows, opts.Columns)
	if err != nil {
		return layout{}, nil, err
	}
	columns, err := columnsNamed(rows[at:], opts.Columns...)
	return layout{opts: opts, width: len(rows[at].cells), fields: []field{{inputs[0], columns}}}, rows[at+1:], err
}

// whole gives a lone input every column.
func (opts CSVOptions) whole(rows []row, in runnel.TensorSpec) (layout, []row) {
	var header []string
	for literal.IsReal(in.DType) && len(rows) > 1 && !slices.ContainsFunc(rows[0].cells, opts.isValue) && !rows[0].isMissing() {
		rows, header = rows[1:], rows[0].cells
	}
	l := layout{opts: opts, width: len(rows[0].cells)}
	columns := upTo(l.width)
	lastNamed := len(header) == l.width && header[l.width-1] != ""
	if l.trailing = !lastNamed && !slices.ContainsFunc(rows, func(r row) bool { return r.cells[len(r.cells)-1] != "" }); l.trailing {
		columns = columns[:l.width-1]
	}
	if len(header) == l.width && len(columns) > 1 && header[0] == "" && !slices.Contains(header[1:len(columns)], "") {
		columns = columns[1:] // the index that pandas and R write, with no name
	}
	if l.fields = []field{{in, columns}}; header != nil {
		l.advice = " (--columns picks columns by name)"
	}
	return l, rows
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// columnsNamed finds names in the first row, which has them all.
func columnsNamed(rows []row, names ...string) (columns []int, err error) {
	header := rows[0]
	if len(rows) == 1 {
		return nil, errs.Inputf("the table has a header, on line %d, but no rows", header.line)
	}
	for _, name := range names {
		found := header.find(name)
		if len(found) > 1 {
			return nil, errs.Inputf("line %d: columns %d and %d are both named %q", header.line, found[0]+1, found[1]+1, name)
		}
		columns = append(columns, found...)
	}
	return columns, nil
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
