package sparse

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// A counter makes histograms. Every op that uses one has the values, and last the size and the
// weights, among its inputs.
type counter struct {
	add    folder
	one    *value.Value
	binary bool
}

func newCounter(n *op.Node) counter {
	dtype := n.Outputs[0]
	return counter{sum(n, dtype), product(n, dtype).identity, n.Flag("binary_output")}
}

// run counts value i in row rowOf[i] of a matrix or, with -1 rows, all of them in one vector.
func (c counter) run(w *op.Work, values *value.Value, rows int, rowOf []int) error {
	last := len(w.Inputs()) - 1
	size, err := count("size", w.In(last-1))
	if err != nil {
		return err
	}
	weights := w.In(last)
	weighted := weights.Len() > 0
	if weighted && !weights.Shape.Equal(values.Shape) {
		return op.Invalidf("weights: got %v, want none or one for each element of %v", weights, values)
	}
	var out *value.Value
	if rows < 0 {
		out = w.Out(0, size)
	} else {
		out = w.Out(0, rows, size)
	}
	out.Clear()
	for i, bin := range w.IntsOf(values) {
		if bin < 0 {
			return op.Invalidf("value %d is %d, want 0 or more", i, bin)
		}
		if bin >= size {
			continue
		}
		if rows >= 0 {
			bin += rowOf[i] * size
		}
		switch {
		case c.binary:
			value.Copy(out, bin, c.one, 0, 1)
		case weighted:
			c.add.fold(out, bin, weights, i, 1)
		default:
			c.add.fold(out, bin, c.one, 0, 1)
		}
	}
	return nil
}

func bincount(n *op.Node) op.Resize {
	c, flatten := newCounter(n), n.Op == "Bincount"
	return op.Working(func(w *op.Work) error {
		values := w.In(0)
		if flatten || values.Rank() < 2 {
			return c.run(w, values, -1, nil)
		}
		if values.Rank() > 2 {
			return op.Invalidf("input: got %v, want rank 2 or less", values)
		}
		rowOf := w.Ints(values.Len())
		for i := range rowOf {
			rowOf[i] = i / values.Dim(1)
		}
		return c.run(w, values, values.Dim(0), rowOf)
	})
}

func sparseBincount(n *op.Node) op.Resize {
	c := newCounter(n)
	return op.Working(func(w *op.Work) error {
		s, err := readCOO(w, 0)
		if err = cmp.Or(err, s.checkBounds(), s.checkMinRank(1)); err != nil {
			return err
		}
		if s.rank() == 1 {
			return c.run(w, s.values, -1, nil)
		}
		rowOf := w.Ints(s.n)
		for i := range rowOf {
			rowOf[i] = s.at(i)[0]
		}
		return c.run(w, s.values, s.shape[0], rowOf)
	})
}

func raggedBincount(n *op.Node) op.Resize {
	c := newCounter(n)
	return op.Working(func(w *op.Work) error {
		splits, err := w.Splits(w.In(0), w.In(1).Len())
		if err != nil {
			return err
		}
		return c.run(w, w.In(1), len(splits)-1, rowIDs(w, splits))
	})
}
