package feed

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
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
	Columns      []string     // from the header, in the order in which a lone input takes them
	Warn         func(string) // if set, told of a reading that may not be the one meant

	request bool // there are no flags to suggest
}

type row struct {
	line  int
	cells []string
}

// CSV reads a whole table as one batch. See [CSVBatches].
func CSV(file []byte, inputs []runnel.TensorSpec, opts CSVOptions) (runnel.Tensors, error) {
	var all Batch
	err := CSVBatches(bytes.NewReader(file), inputs, opts, math.MaxInt, func(b Batch) error { all = b; return nil })
	return all.Inputs, err
}

// CSVBatches reads a table with one example in each row, size rows at a time. If a header names the inputs,
// each gets its column. Otherwise there must be one input, which gets whole rows.
func CSVBatches(file io.Reader, inputs []runnel.TensorSpec, opts CSVOptions, size int, use func(Batch) error) error {
	text, head, err := lineReader(file)
	if err != nil {
		return err
	}
	if opts.Delimiter == 0 {
		opts.Delimiter = delimiter(head, Required(inputs), opts)
	}
	r := csv.NewReader(text)
	r.Comma, r.TrimLeadingSpace = opts.Delimiter, opts.Delimiter != '\t'
	rows, err := readRows(r, nil, 2*maxTitles, row.tidy)
	if err != nil {
		return err
	}
	l, rows, err := opts.findLayout(rows, inputs)
	if err != nil {
		return err
	}
	if doubt := l.doubt(rows); doubt != "" && opts.Warn != nil {
		opts.Warn(doubt)
	}
	for {
		if rows, err = readRows(r, rows, size, row.tidy); err != nil || len(rows) == 0 {
			return err
		}
		some := rows[:min(size, len(rows))]
		batch := Batch{Origins: make([]Origin, len(some))}
		for i, r := range some {
			batch.Origins[i].Line = r.line
		}
		if batch.Inputs, err = l.tensors(some); err != nil {
			return err
		}
		if err := use(batch); err != nil {
			return err
		}
		rows = rows[len(some):]
	}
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

// readRows adds the rows that keep accepts, until there are count or the table ends.
func readRows(r *csv.Reader, rows []row, count int, keep func(row) bool) ([]row, error) {
	r.FieldsPerRecord = -1
	for len(rows) < count {
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case errors.As(err, new(*csv.ParseError)):
			return nil, errs.Inputf("%w", err)
		case err != nil:
			return nil, textError(err)
		}
		if line, _ := r.FieldPos(0); keep(row{line, cells}) {
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

// tidy trims the cells, and reports whether anything is left.
func (r row) tidy() bool {
	for i, cell := range r.cells {
		r.cells[i] = strings.TrimSpace(cell)
	}
	return slices.ContainsFunc(r.cells, func(cell string) bool { return cell != "" })
}

// tensor makes an input of some columns.
func (opts CSVOptions) tensor(rows []row, columns []int, in runnel.TensorSpec) (*tensor.Tensor, error) {
	b := literal.Builder{DType: in.DType}
	for _, r := range rows {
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
		if opts.request {
			want += " and no decimal comma"
		} else if !opts.DecimalComma && !strings.Contains(cell, ".") {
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
