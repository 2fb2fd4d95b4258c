package backend

import (
	"context"
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

// OpSegment is the op of a node that stands for a segment.
const OpSegment = "DeviceSegment"

// SegmentDef defines OpSegment.
var SegmentDef = op.Def{Widen: op.WidenNothing, Checks: true, Prepare: func(n *op.Node) op.Resize {
	executable, device := op.Attr[Executable](n, "executable"), n.String("device")
	return func(f op.Frame) (op.Run, error) {
		f.Describe(device, 0)
		out := f.Out
		return func() error { return executable.Run(f.Context(), f.Inputs(), out) }, nil
	}
}}

// Executables are the compiled segments of one graph.
type Executables []Executable

// Close closes them all.
func (list Executables) Close() {
	for _, e := range list {
		e.Close()
	}
}

// Offload replaces each segment of a lowered graph that d claims by one node. Loops and branches
// that stay on the CPU may have segments inside them. The caller closes the result after g's plan.
func (d *Device) Offload(ctx context.Context, g *graph.Graph, ops op.Table) (Executables, error) {
	if d.backend == nil {
		return nil, nil
	}
	var compiled Executables
	err := g.Walk(func(g *graph.Graph) error {
		segments := findSegments(g, func(n *graph.Node) bool { return crosses(n) && d.runs(n, ops) })
		segments = slices.DeleteFunc(segments, func(s *segment) bool { return !d.strict && !d.backend.Worth(s.graph) })
		for _, s := range segments {
			executable, err := d.backend.Compile(ctx, s.graph)
			if err != nil {
				return fmt.Errorf("device %q: segment %q: %w", d.name, s.node.Name, err)
			}
			compiled = append(compiled, executable)
			s.node.Attrs = graph.Attrs{"executable": executable, "device": d.name}
		}
		substitute(g, segments)
		return nil
	})
	if err != nil {
		compiled.Close()
		return nil, err
	}
	return compiled, nil
}

// runs reports whether the device can run n and everything inside it.
func (d *Device) runs(n *graph.Node, ops op.Table) bool {
	if n.Op == graph.OpParam || n.Op == graph.OpConst {
		return true
	}
	if ops[n.Op].Stateful || !d.backend.Supports(n) {
		return false
	}
	for _, sub := range n.Subgraphs() {
		if slices.ContainsFunc(sub.Nodes(), func(inner *graph.Node) bool { return !d.runs(inner, ops) }) {
			return false
		}
	}
	return true
}

// crosses reports whether all that n takes and gives can be copied between devices.
func crosses(n *graph.Node) bool {
	local := func(dtype tensor.DType) bool { return dtype == value.Resource || dtype == value.Variant }
	return !slices.ContainsFunc(n.Outputs, local) &&
		!slices.ContainsFunc(n.Inputs, func(v graph.Value) bool { return local(v.DType()) })
}
