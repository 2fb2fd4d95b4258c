package xla

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

// expanding defines an op in terms of TensorFlow's own.
func expanding(expand func(n *graph.Node) ([]graph.Value, error)) op.Def {
	return op.Def{Expand: expand, Widen: op.WidenNothing, Prepare: func(n *op.Node) op.Resize {
		_, err := expand(n.Node)
		n.Fail(err)
		return n.Fail(errs.Unsupportedf("%s runs only in a lowered graph", n.Op))
	}}
}

func unchanged(n *graph.Node) ([]graph.Value, error) { return n.Inputs[:len(n.Outputs)], nil }

func einsum(n *graph.Node) ([]graph.Value, error) {
	return []graph.Value{builder{n}.einsum(graph.Attr[string](n, "equation"), n.Inputs...)}, nil
}

// A builder makes the nodes that stand in for one, and gives them its name.
type builder struct{ *graph.Node }

// apply makes a node whose output has the dtype of its first input.
func (b builder) apply(opName string, attrs graph.Attrs, inputs ...graph.Value) graph.Value {
	return graph.Apply(b.Name, opName, inputs[0].DType(), attrs, inputs...)
}

func (b builder) constant(v *value.Value) graph.Value {
	return graph.NewConst(b.Name, graph.ConstantOf(v))
}

func (b builder) ints(list ...int) graph.Value {
	return b.constant(value.Of(int64s(list)))
}

func (b builder) scalar(x int) graph.Value { return b.constant(value.Scalar(int32(x))) }

func int64s(list []int) []int64 {
	wide := make([]int64, len(list))
	for i, x := range list {
		wide[i] = int64(x)
	}
	return wide
}

func (b builder) cast(x graph.Value, to tensor.DType) graph.Value {
	if x.DType() == to {
		return x
	}
	return graph.Apply(b.Name, "Cast", to, graph.Attrs{"SrcT": x.DType(), "DstT": to, "Truncate": false}, x)
}

func (b builder) shape(x graph.Value) graph.Value {
	return graph.Apply(b.Name, "Shape", tensor.Int64, graph.Attrs{"out_type": tensor.Int64}, x)
}

func (b builder) concat(axis int, parts ...graph.Value) graph.Value {
	return b.apply("ConcatV2", nil, append(parts, b.scalar(axis))...)
}

func (b builder) einsum(equation string, operands ...graph.Value) graph.Value {
	return b.apply("Einsum", graph.Attrs{"equation": equation}, operands...)
}

func (b builder) transpose(x graph.Value, perm []int) graph.Value {
	if slices.IsSorted(perm) {
		return x
	}
	return b.apply("Transpose", nil, x, b.ints(perm...))
}

// factors returns a product's two operands in the dtype of its result, or in theirs if that is wider.
func (b builder) factors() (lhs, rhs graph.Value) {
	dtype := b.Outputs[0]
	for _, in := range b.Inputs[:2] {
		if in.DType().Size() > dtype.Size() {
			dtype = in.DType()
		}
	}
	if slices.Contains([]tensor.DType{tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Uint16}, dtype) {
		dtype = tensor.Int32
	}
	return b.cast(b.Inputs[0], dtype), b.cast(b.Inputs[1], dtype)
}

// known returns the integers of an input that must be a constant of the given length.
func (b builder) known(name string, input, length int) ([]int, error) {
	c := b.Inputs[input].Constant()
	if c == nil {
		return nil, errs.Unsupportedf("%s: got a computed value, want a constant", name)
	}
	v, err := c.Load()
	if err != nil {
		return nil, err
	}
	if v.Len() != length {
		return nil, op.Invalidf("%s: got %v, want %d elements", name, v, length)
	}
	return v.Ints(), nil
}
