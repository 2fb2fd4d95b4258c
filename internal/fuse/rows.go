package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/ops/fused"
	"github.com/runnel-ml/runnel/kernels"
)

// largestShift keeps (x - mean)/deviation as it is written where the mean is many deviations, since
// x·scale + shift would then lose digits that the subtraction keeps.
const largestShift = 16

// findAffine makes one pass of scaling, shifting and an activation that no layer could absorb,
// such as an input's normalisation or a batch norm after a sum.
func findAffine(f *fuser, first *graph.Node) {
	if !isFloat(first) {
		return
	}
	for _, x := range first.Inputs {
		if x.Constant() != nil {
			continue
		}
		// Others may read x, so the chain is made to start at this node.
		all := f.readers[x]
		f.readers[x] = []*graph.Node{first}
		e := f.inTermsOf(x)
		end, scale, shift, nodes := e.affineChain(x, func(e *expansion) bool { return len(e.channels) <= 1 })
		f.readers[x] = all
		if nodes == 0 || max(slices.Max(shift), -slices.Min(shift)) > largestShift {
			return
		}
		if activation, end := f.activationAfter(end); nodes > 1 || activation != kernels.Linear {
			channels := fused.Channels{Scale: scale, Shift: shift, MinRank: e.rank}
			f.replace(end.Node, first.Name, fused.OpAffine, graph.Attrs{"channels": channels, "activation": activation}, x)
		}
		return
	}
}

// findLayerNorm starts from the root of variance + epsilon, and takes whatever follows that comes
// to (x - mean)/root·gamma + beta.
func findLayerNorm(f *fuser, root *graph.Node) {
	if !is(root, "Rsqrt", "Sqrt") || !isFloat(root) {
		return
	}
	path := ancestors(root.Inputs[0], 5)
	if len(path) < 4 {
		return
	}
	variance, e := path[1], f.inTermsOf(path[1])
	one, epsilon, ok := e.expand(path[0]).line(firstUnknown, 1)
	axis, isMean := f.meanAxis(variance.Node)
	if !ok || !isMean || one[0] != 1 || e.rank > 0 {
		return
	}
	x, mean, ok := f.centred(path[2], axis)
	if !ok {
		return
	}
	power := int8(1)
	if root.Op == "Sqrt" {
		power = -1
	}
	ofX, ofMean := monomial{1, 0, power}, monomial{0, 1, power}
	for _, last := range f.arithmeticAfter(root.Out(0), 5) {
		e := f.inTermsOf(x, mean, root.Out(0))
		p := e.expand(last.Out(0))
		if p[ofMean] == nil || len(e.channels) > 1 || !(polynomial{ofX: p[ofX]}).near(polynomial{ofX: p[ofMean]}.negated()) {
			continue
		}
		delete(p, ofMean)
		if gamma, beta, ok := p.line(ofX, e.channels.Len()); ok {
			channels := fused.Channels{Scale: gamma, Shift: beta, MinRank: e.rank}
			f.replace(last, last.Name, fused.OpLayerNorm, graph.Attrs{"channels": channels, "axis": int64(axis), "epsilon": epsilon[0]}, x)
			return
		}
	}
}

// meanAxis returns the axis of a Mean over just one, which it keeps.
func (f *fuser) meanAxis(n *graph.Node) (int, bool) {
	if is(n, "Mean") && graph.Attr[bool](n, "keep_dims") {
		if axes := f.ints(n.Inputs[1]); len(axes) == 1 {
			return axes[0], true
		}
	}
	return 0, false
}

// centred finds the x and its mean for which squares is (x - mean)².
func (f *fuser) centred(squares graph.Value, axis int) (x, mean graph.Value, ok bool) {
	want := polynomial{{2}: {1}, {1, 1}: {-2}, {0, 2}: {1}}
	for _, v := range ancestors(squares, 2) {
		for _, mean := range v.Node.Inputs {
			if a, isMean := f.meanAxis(mean.Node); isMean && a == axis {
				e := f.inTermsOf(mean.Node.Inputs[0], mean)
				return mean.Node.Inputs[0], mean, e.expand(squares).near(want) && e.rank == 0
			}
		}
	}
	return x, mean, false
}

func findScaledSoftmax(f *fuser, softmax *graph.Node) {
	if !is(softmax, "Softmax") || !isFloat(softmax) || f.onlyReader(softmax.Inputs[0]) == nil {
		return
	}
	path := ancestors(softmax.Inputs[0], 2)
	e := f.inTermsOf(path[len(path)-1])
	scale, shift, ok := e.expand(path[0]).line(firstUnknown, 1)
	if ok && len(path) == 2 && e.rank == 0 && scale[0] > 0 && shift[0] == 0 {
		f.replace(softmax, softmax.Name, fused.OpScaledSoftmax, graph.Attrs{"scale": scale[0]}, path[1])
	}
}

// findLSTMCell matches h = σ(o)·tanh(c), where c = σ(f)·state + σ(i)·tanh(g), and the gates are
// the parts of one Split in any order.
func findLSTMCell(f *fuser, h *graph.Node) {
	output, c, ok := gated(h.Out(0), "Tanh")
	if !ok || !isFloat(h) || !is(c.Node, "Add", "AddV2") {
		return
	}
	for _, term := range c.Node.Inputs {
		input, candidate, isUpdate := gated(term, "Tanh")
		forget, state, isMemory := gated(other(c.Node, term), "")
		gates, split := []graph.Value{input, forget, candidate, output}, output.Node
		if !isUpdate || !isMemory || !is(split, "Split") || len(split.Outputs) != 4 ||
			slices.ContainsFunc(gates, func(v graph.Value) bool { return v.Node != split }) {
			continue
		}
		if axis := f.ints(split.Inputs[0]); len(axis) != 1 || axis[0] != 1 && axis[0] != -1 {
			continue
		}
		order := []int64{int64(input.Index), int64(forget.Index), int64(candidate.Index), int64(output.Index)}
		cell := f.fusedNode([]graph.Value{h.Out(0), c}, h.Name, fused.OpLSTMCell, graph.Attrs{"gates": order}, []graph.Value{split.Inputs[1], state})
		_ = f.g.Rewrite(func(n *graph.Node) (*graph.Replacement, error) {
			switch n {
			case h:
				return graph.With(cell.Out(0)), nil
			case c.Node:
				return graph.With(cell.Out(1)), nil
			}
			return nil, nil
		})
		return
	}
}

// gated matches v = σ(gate)·squash(x), or σ(gate)·x if squash is empty.
func gated(v graph.Value, squash string) (gate, x graph.Value, ok bool) {
	if !is(v.Node, "Mul") {
		return gate, x, false
	}
	for _, factor := range v.Node.Inputs {
		switch x := other(v.Node, factor); {
		case !is(factor.Node, "Sigmoid"):
		case squash == "":
			return factor.Node.Inputs[0], x, true
		case is(x.Node, squash):
			return factor.Node.Inputs[0], x.Node.Inputs[0], true
		}
	}
	return gate, x, false
}
