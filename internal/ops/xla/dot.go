package xla

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// dot writes a general product as an Einsum. The ranks are unknown here, so the dimensions after
// the last that is named are an ellipsis on the left, and are merged into one on the right.
func dot(n *graph.Node) ([]graph.Value, error) {
	m, err := numbersOf(n)
	if err != nil {
		return nil, err
	}
	batch := len(m[3])
	leftPaired, rightPaired := slices.Concat(m[3], m[1]), slices.Concat(m[4], m[2]) // batch axes, then contracted ones
	left, right := labels('a', reach(leftPaired)), labels('A', reach(rightPaired)+1)
	weights := n.Inputs[1].Constant()
	if weights != nil {
		right = labels('A', min(len(weights.Shape), maxRank))
	}
	leftFree, leftOK := otherAxes(len(left), leftPaired)
	rightFree, rightOK := otherAxes(len(right), rightPaired)
	if !leftOK || !rightOK || len(m[4]) != batch || len(leftPaired) != len(rightPaired) {
		return nil, op.Invalidf("got batch axes %d and %d and contracted axes %d and %d, want pairs of the operands' axes, each used once", m[3], m[4], m[1], m[2])
	}
	for i, axis := range rightPaired {
		right[axis] = left[leftPaired[i]]
	}
	equation := string(left) + "...," + string(right) + "->" +
		pick(left, leftPaired[:batch]) + pick(left, leftFree) + "..." + pick(right, rightFree)

	b := builder{n}
	lhs, rhs := b.factors()
	if weights != nil {
		return []graph.Value{b.cast(b.einsum(equation, lhs, rhs), n.Outputs[0])}, nil
	}
	named := b.ints(len(right) - 1)
	head, tail := b.apply("Slice", nil, b.shape(rhs), b.ints(0), named), b.apply("Slice", nil, b.shape(rhs), named, b.ints(-1))
	merged := b.apply("Prod", graph.Attrs{"keep_dims": true}, tail, b.ints(0))
	product := b.einsum(equation, lhs, b.apply("Reshape", nil, rhs, b.concat(0, head, merged)))
	allButLast := b.apply("StridedSlice", plainRanges, b.shape(product), b.ints(0), b.ints(-1), b.ints(1))
	return []graph.Value{b.cast(b.apply("Reshape", nil, product, b.concat(0, allButLast, tail)), n.Outputs[0])}, nil
}

var plainRanges = graph.Attrs{
	"begin_mask": int64(0), "end_mask": int64(0), "ellipsis_mask": int64(0), "new_axis_mask": int64(0), "shrink_axis_mask": int64(0),
}

// reach returns the least rank that has all the axes.
func reach(axes []int) int { return slices.Max(append([]int{-1}, axes...)) + 1 }

func labels(first byte, n int) []byte {
	run := make([]byte, n)
	for i := range run {
		run[i] = first + byte(i)
	}
	return run
}

func pick(labels []byte, axes []int) string {
	var picked []byte
	for _, axis := range axes {
		picked = append(picked, labels[axis])
	}
	return string(picked)
}
