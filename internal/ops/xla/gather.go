package xla

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// An indexing relates an operand to a stack of windows on it, whose corners a tensor of indices
// gives. The stack is the result of a gather, or the updates of a scatter.
type indexing struct {
	windowAxes    []int // of the stack, in order; its others are those of the indices
	collapsedAxes []int // of the operand: a window has size 1 along them, and the stack omits them
	indexedAxes   []int // of the operand: one for each number in a corner
	cornerAxis    int   // of the indices: where a corner's numbers lie
	// The operand's batch axes are collapsed too, and follow those of the indices.
	operandBatch, indicesBatch []int
}

// indexingOf reads the dimension numbers, whose fields are the same for both ops.
func indexingOf(n *op.Node) indexing {
	m, err := numbersOf(n.Node)
	n.Fail(err)
	return indexing{m[1], m[2], m[3], m.axis(4), m[5], m[6]}
}

// A binding is an indexing with its shapes.
type binding struct {
	indexing
	operand, indices *value.Value
	keptAxes         []int // of the operand, one for each of windowAxes
	cornerAxes       []int // of the indices, along which corners are listed
	stackAxes        []int // of the stack, one for each of cornerAxes
}

func (ix indexing) bind(operand, indices *value.Value) (binding, error) {
	b := binding{indexing: ix, operand: operand, indices: indices}
	var ok [5]bool
	b.keptAxes, ok[0] = otherAxes(operand.Rank(), ix.collapsedAxes, ix.operandBatch)
	b.cornerAxes, ok[1] = otherAxes(max(indices.Rank(), ix.cornerAxis+1), []int{ix.cornerAxis})
	b.stackAxes, ok[2] = otherAxes(len(b.cornerAxes)+len(ix.windowAxes), ix.windowAxes)
	_, ok[3] = otherAxes(operand.Rank(), ix.indexedAxes, ix.operandBatch)
	_, ok[4] = otherAxes(indices.Rank(), ix.indicesBatch)
	if slices.Contains(ok[:], false) || ix.cornerAxis > indices.Rank() || slices.Contains(ix.indicesBatch, ix.cornerAxis) ||
		len(b.keptAxes) != len(ix.windowAxes) || !slices.IsSorted(ix.windowAxes) ||
		append(slices.Clip(indices.Shape), 1)[ix.cornerAxis] != len(ix.indexedAxes) ||
		!op.Permuted(operand.Shape, ix.operandBatch).Equal(op.Permuted(indices.Shape, ix.indicesBatch)) {
		return b, op.Invalidf("dimension_numbers: got %+v, which do not suit operand %v and indices %v", ix, operand, indices)
	}
	return b, nil
}

// stackShape returns the shape of a stack of windows, whose size is given on all the operand's axes.
func (b binding) stackShape(size dims.Shape) dims.Shape {
	shape := make(dims.Shape, len(b.stackAxes)+len(b.windowAxes))
	for i, axis := range b.stackAxes {
		shape[axis] = b.indices.Dim(b.cornerAxes[i])
	}
	for i, axis := range b.windowAxes {
		shape[axis] = size[b.keptAxes[i]]
	}
	return shape
}

// corners returns a function that visits windows lo to hi of a stack, with their offsets in it and in the
// operand. A window that would stick out of the operand is moved back, and is not inside.
func (b binding) corners(stack, size dims.Shape, visit func(inStack, inOperand int, inside bool)) (count int, walk func(lo, hi int)) {
	operandStrides, indexStrides := b.operand.Shape.Strides(), append(b.indices.Shape.Strides(), 0)
	batchStrides := make([]int, b.indices.Rank())
	for i, axis := range b.indicesBatch {
		batchStrides[axis] = operandStrides[b.operandBatch[i]]
	}
	w := dims.NewWalker(op.Permuted(b.indices.Shape, b.cornerAxes),
		op.Permuted(stack.Strides(), b.stackAxes), op.Permuted(indexStrides, b.cornerAxes), op.Permuted(batchStrides, b.cornerAxes))
	return w.Rows * w.RowLen, func(lo, hi int) {
		col := lo % w.RowLen
		w.Walk(lo/w.RowLen, dims.CeilDiv(hi, w.RowLen), func(inStack, inIndices, inOperand int) {
			for ; col < w.RowLen && lo < hi; col, lo = col+1, lo+1 {
				offset, inside := inOperand+col*w.Step[2], true
				for i, axis := range b.indexedAxes {
					start := b.indices.Int(inIndices + col*w.Step[1] + i*indexStrides[b.cornerAxis])
					moved := min(max(start, 0), b.operand.Shape[axis]-size[axis])
					offset, inside = offset+moved*operandStrides[axis], inside && moved == start
				}
				visit(inStack+col*w.Step[0], offset, inside)
			}
			col = 0
		})
	}
}

// window returns the shape of one window, and its strides in a stack and in the operand.
func (b binding) window(stack dims.Shape) (shape dims.Shape, inStack, inOperand []int) {
	return op.Permuted(stack, b.windowAxes), op.Permuted(stack.Strides(), b.windowAxes), op.Permuted(b.operand.Shape.Strides(), b.keptAxes)
}

// cornerCost is the work of finding a window, in elements copied.
const cornerCost = 16

func gather(n *op.Node) op.Resize {
	ix := indexingOf(n)
	n.Reads(2)
	return func(f op.Frame) (op.Run, error) {
		operand, size := f.In(0), dims.Shape(f.In(2).Ints())
		b, err := ix.bind(operand, f.In(1))
		if err != nil {
			return nil, err
		}
		if !fits(size, operand.Shape) || op.Permuted(size, slices.Concat(ix.collapsedAxes, ix.operandBatch)).Len() > 1 {
			return nil, op.Invalidf("slice_sizes: got %d, want a box within %v, of size 1 on collapsed axes", []int(size), operand)
		}
		out := f.Out(0, b.stackShape(size)...)
		if size.Len() == 0 || out.Len() == 0 {
			return filling(f, out, value.New(out.DType)), nil
		}
		pattern := op.NewPattern(b.window(out.Shape))
		count, walk := b.corners(out.Shape, size, func(to, from int, _ bool) {
			pattern.Apply(value.CopyGrid, out, to, operand, from)
		})
		return op.Parallel(f, count, cornerCost+size.Len(), walk), nil
	}
}

func scatter(n *op.Node) op.Resize {
	ix, r := indexingOf(n), reducerOf(n, "update_computation", 1)
	return func(f op.Frame) (op.Run, error) {
		operand, updates := f.In(0), f.In(2)
		b, err := ix.bind(operand, f.In(1))
		if err != nil {
			return nil, err
		}
		if err := op.WantRank("updates", updates, len(b.stackAxes)+len(b.windowAxes)); err != nil {
			return nil, err
		}
		shape, inUpdates, inOperand := b.window(updates.Shape)
		size := slices.Repeat([]int{1}, operand.Rank())
		for i, axis := range b.keptAxes {
			size[axis] = shape[i]
		}
		if !updates.Shape.Equal(b.stackShape(size)) || !fits(shape, op.Permuted(operand.Shape, b.keptAxes)) {
			return nil, op.Invalidf("updates: got %v, want for each corner in %v a window within %v", updates, b.indices, operand)
		}
		out := f.Out(0, operand.Shape...)
		if out.Len() == 0 || updates.Len() == 0 {
			return copying(f, out, operand), nil
		}
		pattern, fold := op.NewPattern(shape, inOperand, inUpdates), r.in(f)
		count, walk := b.corners(updates.Shape, size, func(from, to int, inside bool) {
			if inside {
				pattern.Apply(fold.one, out, to, updates, from)
			}
		})
		return op.Sequence(copying(f, out, operand), func() error {
			walk(0, count)
			return fold.finish()
		}), nil
	}
}
