package arith

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/op"
)

// A reduction is a tree of stages, each of which folds blocks of bounded length. That keeps the
// rounding error of a sum low, gives threads work whatever the axes, and fixes the order of addition.
const (
	rowBlock    = 4096 // the most neighbouring elements that one fold takes
	columnBlock = 128  // the most rows that are combined in turn
	columnTile  = 512  // how many columns are combined at once
	narrowRow   = 256  // rows shorter than this are combined several abreast
)

// A stage cuts each of its groups into blocks, and folds the rows of each block into one.
type stage struct {
	groups   int
	groupLen int // elements
	blockLen int // elements; a group's last block may be shorter, even by part of a row
	rowLen   int
}

func (s stage) blocks() int { return max(1, dims.CeilDiv(s.groupLen, s.blockLen)) }
func (s stage) outLen() int { return s.groups * s.blocks() * s.rowLen }

// reducedAxes marks the dimensions that axes name.
func reducedAxes(axes []int, rank int) ([]bool, error) {
	reduced := make([]bool, rank)
	for _, given := range axes {
		axis, err := op.Axis(given, rank)
		if err != nil {
			return nil, err
		}
		if reduced[axis] {
			return nil, op.Invalidf("got axes %v, want each at most once", axes)
		}
		reduced[axis] = true
	}
	return reduced, nil
}

// reducedShape returns the shape of a reduction's result.
func reducedShape(shape dims.Shape, reduced []bool, keepDims bool) dims.Shape {
	out := make(dims.Shape, 0, len(shape))
	for axis, size := range shape {
		if !reduced[axis] {
			out = append(out, size)
		} else if keepDims {
			out = append(out, 1)
		}
	}
	return out
}

// planStages returns at least one stage, for a reduction whose result is not empty.
func planStages(shape dims.Shape, reduced []bool) []stage {
	if shape.Len() == 0 {
		return []stage{{groups: reducedShape(shape, reduced, false).Len(), blockLen: 1, rowLen: 1}}
	}
	var stages []stage
	size, inner := 1, 1
	for axis, d := range slices.Backward(shape) {
		if reduced[axis] {
			size *= d
		} else if d > 1 {
			stages = appendStages(stages, shape[:axis+1].Len(), size, inner)
			size, inner = 1, inner*d
		}
	}
	if stages = appendStages(stages, 1, size, inner); len(stages) == 0 {
		return []stage{{groups: 1, groupLen: inner, blockLen: inner, rowLen: inner}}
	}
	return stages
}

// appendStages adds the stages that remove the middle axis of [outer, size, inner].
func appendStages(stages []stage, outer, size, inner int) []stage {
	for size > 1 {
		s := stage{groups: outer, groupLen: size * inner, blockLen: rowBlock, rowLen: inner}
		if inner > 1 {
			if abreast := dims.CeilDiv(narrowRow, inner); size >= 4*abreast {
				s.rowLen *= abreast
			}
			s.blockLen = min(s.rowLen, dims.CeilDiv(s.groupLen, columnBlock)) * columnBlock
		}
		stages = append(stages, s)
		size = s.blocks() * s.rowLen / inner
	}
	return stages
}
