// Package array rearranges elements: shapes, slices, joins, gathers and scatters.
//
// Its ops move elements by size and so take any dtype. A result that is contiguous in its
// input is a view of it.
package array

import (
	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// Ops returns this family's ops.
func Ops() op.Table {
	table := op.Table{}
	for name, prepare := range movers {
		table[name] = op.Def{Prepare: prepare, Widen: op.WidenNothing}
	}
	for name, prepare := range shapeReaders {
		table[name] = op.Def{Prepare: prepare, Widen: op.WidenNothing, ShapeOnly: true}
	}
	return table
}

var shapeReaders = map[string]op.Prepare{
	"OnesLike":  onesLike,
	"Rank":      rankOf,
	"Shape":     shapeOf,
	"ShapeN":    shapeOf,
	"Size":      sizeOf,
	"ZerosLike": zerosLike,
}

var movers = map[string]op.Prepare{
	"Bitcast":                  bitcast,
	"BroadcastArgs":            broadcastArgs,
	"BroadcastGradientArgs":    broadcastGradientArgs,
	"BroadcastTo":              broadcastTo,
	"Concat":                   concat,
	"ConcatOffset":             concatOffset,
	"ConcatV2":                 concatV2,
	"ConjugateTranspose":       conjugateTranspose,
	"DebugGradientIdentity":    identity,
	"DeepCopy":                 identity,
	"Empty":                    empty,
	"EnsureShape":              ensureShape,
	"ExpandDims":               expandDims,
	"Fill":                     fill,
	"Gather":                   gather,
	"GatherNd":                 gatherNd,
	"GatherV2":                 gatherV2,
	"GuaranteeConst":           identity,
	"Identity":                 identity,
	"IdentityN":                identity,
	"InvertPermutation":        invertPermutation,
	"MirrorPad":                mirrorPad,
	"Pack":                     pack,
	"Pad":                      pad,
	"PadV2":                    pad,
	"PlaceholderWithDefault":   identity,
	"PreventGradient":          identity,
	"Reshape":                  reshape,
	"Slice":                    slice,
	"Snapshot":                 identity,
	"Split":                    split,
	"SplitV":                   splitV,
	"Squeeze":                  squeeze,
	"StopGradient":             identity,
	"StridedSlice":             stridedSlice,
	"StridedSliceGrad":         stridedSliceGrad,
	"TensorStridedSliceUpdate": stridedSliceUpdate,
	"Tile":                     tile,
	"Transpose":                transpose,
	"Unpack":                   unpack,
}

// vector returns the integers in the input that TensorFlow calls name, which must have rank 1.
func vector(name string, v *value.Value) ([]int, error) {
	if err := op.WantRank(name, v, 1); err != nil {
		return nil, err
	}
	return v.Ints(), nil
}

// single returns the integer in an input that must have exactly one.
func single(name string, v *value.Value) (int, error) {
	if v.Len() != 1 {
		return 0, op.Invalidf("%s: got %v, want one element", name, v)
	}
	return v.Int(0), nil
}

// axisIn checks the axis that a scalar input holds against a rank.
func axisIn(v *value.Value, rank int) (int, error) {
	if err := op.WantRank("axis", v, 0); err != nil {
		return 0, err
	}
	return op.Axis(v.Int(0), rank)
}

// shapeIn returns the shape that an input spells out. Old graphs give a scalar for a vector of one.
func shapeIn(name string, v *value.Value) (dims.Shape, error) {
	if v.Rank() > 1 {
		return nil, op.Invalidf("%s: got %v, want rank 1", name, v)
	}
	shape := dims.Shape(v.Ints())
	return shape, checkShape(name, shape)
}

// checkShape refuses a shape, made from a caller's values, that no tensor could have.
func checkShape(name string, shape dims.Shape) error {
	if _, ok := shape.CheckedLen(1); !ok {
		return op.Invalidf("%s: got shape %d, want one with no negative dimension and an addressable size", name, []int(shape))
	}
	return nil
}

// step makes a Run of something that cannot fail.
func step(do func()) op.Run {
	return func() error {
		do()
		return nil
	}
}
