package sparse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// A partition gives each item of one ragged dimension a row and a column.
type partition struct {
	rowOf, columnOf []int
	longest         int
}

// newPartition reads row splits, or sorted row ids, that divide some items among some rows.
func newPartition(w *op.Work, v *value.Value, isSplits bool, rows, items int) (partition, error) {
	var p partition
	if isSplits {
		splits, err := w.Splits(v, items)
		if err != nil {
			return p, err
		}
		p.rowOf = rowIDs(w, splits)
	} else if p.rowOf = w.IntsOf(v); len(p.rowOf) != items {
		return p, op.Invalidf("row ids: got %v, want %d", v, items)
	}
	p.columnOf = w.Ints(items)
	for i, row := range p.rowOf {
		if row < 0 || row >= rows || i > 0 && row < p.rowOf[i-1] {
			return p, op.Invalidf("item %d is in row %d, want sorted rows in [0, %d)", i, row, rows)
		}
		if i > 0 && row == p.rowOf[i-1] {
			p.columnOf[i] = p.columnOf[i-1] + 1
		}
		p.longest = max(p.longest, p.columnOf[i]+1)
	}
	return p, nil
}

// raggedToDense pads a ragged tensor, or cuts it, to a shape.
func raggedToDense(n *op.Node) op.Resize {
	kinds := op.Attr[[]string](n, "row_partition_types")
	n.Require(len(kinds) == len(n.Inputs)-3, "got %d row_partition_types for %d tensors", len(kinds), len(n.Inputs)-3)
	counted := len(kinds) > 0 && kinds[0] == "FIRST_DIM_SIZE"
	if counted {
		kinds = kinds[1:]
	}
	kind := "ROW_SPLITS"
	if counted && len(kinds) > 0 && kinds[0] == "VALUE_ROWIDS" {
		kind = kinds[0]
	}
	if len(kinds) == 0 || slices.ContainsFunc(kinds, func(k string) bool { return k != kind }) {
		return n.Fail(errs.Unsupportedf("row_partition_types: got %q, want all ROW_SPLITS, or FIRST_DIM_SIZE and then all VALUE_ROWIDS", kinds))
	}
	isSplits := kind == "ROW_SPLITS"
	return op.Working(func(w *op.Work) (err error) {
		values, parts := w.In(1), w.Inputs()[len(w.Inputs())-len(kinds):]
		if err := op.WantMinRank("values", values, 1); err != nil {
			return err
		}
		rows := parts[0].Len() - 1
		if counted {
			if rows, err = count("the number of rows", w.In(3)); err != nil {
				return err
			}
		}
		shape := append(w.Ints(len(kinds) + values.Rank())[:0], rows)
		partitions := make([]partition, 0, usualDepth)
		for level, part := range parts {
			items := part.Len()
			if level+1 == len(parts) {
				items = values.Dim(0)
			} else if isSplits {
				items = parts[level+1].Len() - 1
			}
			p, err := newPartition(w, part, isSplits, rows, items)
			if err != nil {
				return err
			}
			partitions, shape, rows = append(partitions, p), append(shape, p.longest), items
		}
		if shape, err = askedShape(w, append(shape, values.Shape[1:]...), len(kinds)); err != nil {
			return err
		}
		return pad(w, partitions, shape)
	})
}

// askedShape overrides the shape that just holds the tensor with the known dimensions of input 0.
func askedShape(w *op.Work, shape []int, raggedRank int) ([]int, error) {
	asked := w.IntsOf(w.In(0))
	if w.In(0).Rank() == 0 && asked[0] == -1 {
		return shape, nil
	}
	if w.In(0).Rank() != 1 || len(asked) != len(shape) {
		return nil, op.Invalidf("shape: got %d, want -1 or a vector of %d", asked, len(shape))
	}
	for axis, size := range asked {
		if size < -1 || size >= 0 && axis > raggedRank && size != shape[axis] {
			return nil, op.Invalidf("shape: got %d, want sizes or -1, ending in %d", asked, shape[raggedRank+1:])
		}
		if size >= 0 {
			shape[axis] = size
		}
	}
	return shape, nil
}

func pad(w *op.Work, partitions []partition, shape []int) error {
	values, fill := w.In(1), w.In(2)
	element := values.Shape[1:]
	if !stretches(fill.Shape, element) {
		return op.Invalidf("default_value: got %v, want a shape that broadcasts to %v", fill, element)
	}
	out, width := w.Out(0, shape...), element.Len()
	if out.Len() == 0 {
		return nil
	}
	for i := range width {
		value.Copy(out, i, fill, stretchedOffset(i, fill.Shape, element), 1)
	}
	for done := width; done < out.Len(); done *= 2 {
		value.Copy(out, done, out, 0, min(done, out.Len()-done))
	}

	// A whole innermost row moves at once.
	inner, columns := partitions[len(partitions)-1], shape[len(partitions)]
	for lo, hi := 0, 0; lo < len(inner.rowOf); lo = hi {
		for hi = lo + 1; hi < len(inner.rowOf) && inner.columnOf[hi] > 0; {
			hi++
		}
		if row, ok := placeRow(partitions[:len(partitions)-1], shape, inner.rowOf[lo]); ok {
			value.Copy(out, row*columns*width, values, lo*width, min(hi-lo, columns)*width)
		}
	}
	return nil
}

// placeRow finds an item of the last partition in the leading dimensions of shape, unless it is cut off.
func placeRow(partitions []partition, shape []int, item int) (offset int, ok bool) {
	depth := len(partitions)
	if depth == 0 {
		return item, item < shape[0]
	}
	p := partitions[depth-1]
	offset, ok = placeRow(partitions[:depth-1], shape, p.rowOf[item])
	return offset*shape[depth] + p.columnOf[item], ok && p.columnOf[item] < shape[depth]
}

// stretchedOffset maps a position in a shape back to the smaller shape that was broadcast to it.
func stretchedOffset(i int, small, large []int) (offset int) {
	stride := 1
	for axis, size := range slices.Backward(small) {
		stretched := large[len(large)-len(small)+axis]
		offset += min(i%stretched, size-1) * stride
		i, stride = i/stretched, stride*size
	}
	return offset
}
