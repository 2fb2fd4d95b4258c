// Package graph is the one intermediate form between loading and planning.
//
// Ops and attributes keep TensorFlow's names, and every default attribute is filled in.
// Functions and control flow are subgraphs held in attributes. A subgraph belongs to one
// node and sees only its own Params, so a pass may rewrite it freely.
package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/tensor"
)

// The ops that the planner knows itself.
const (
	OpParam = "Param" // an input of the graph
	OpConst = "Const" // its "value" attribute is a *Constant
)

// A Graph computes Results from Params. It has no list of nodes: whatever the Results and
// Effects do not reach is gone, so pruning is implicit.
type Graph struct {
	Name    string
	Params  []*Node
	Results []Value
	Effects []*Node // run even though no result needs them
}

// A Node applies an op to its inputs.
type Node struct {
	Name    string
	Op      string
	Inputs  []Value
	After   []*Node // control dependencies
	Attrs   Attrs
	Outputs []tensor.DType
}

// A Value is one output of a node.
type Value struct {
	Node  *Node
	Index int
}

// DType returns the type of v's elements.
func (v Value) DType() tensor.DType { return v.Node.Outputs[v.Index] }

// Out returns n's output i.
func (n *Node) Out(i int) Value { return Value{n, i} }

// NewParam returns a node for a graph's input.
func NewParam(name string, dtype tensor.DType) *Node {
	return &Node{Name: name, Op: OpParam, Outputs: []tensor.DType{dtype}}
}

// Apply makes a node with one output, and returns that output.
//
//go:noinline
func Apply(name, op string, dtype tensor.DType, attrs Attrs, inputs ...Value) Value {
	return Value{Node: &Node{Name: name, Op: op, Inputs: inputs, Attrs: attrs, Outputs: []tensor.DType{dtype}}}
}

// Nodes lists the Params and then what g needs, each node after those it depends on.
// The order is depth first, which keeps a value's producer close to its consumers.
// Effects come before Results, so that an assertion runs before what it guards.
func (g *Graph) Nodes() []*Node {
	type visiting struct {
		*Node
		next int // among After and then Inputs
	}
	var order []*Node
	var path []visiting // in place of recursion, since a chain may be longer than the stack allows
	seen := map[*Node]bool{}
	enter := func(n *Node) {
		if !seen[n] {
			seen[n], path = true, append(path, visiting{n, 0})
		}
	}
	visit := func(n *Node) {
		for enter(n); len(path) > 0; {
			top := &path[len(path)-1]
			i := top.next
			switch top.next++; {
			case i < len(top.After):
				enter(top.After[i])
			case i < len(top.After)+len(top.Inputs):
				enter(top.Inputs[i-len(top.After)].Node)
			default:
				order, path = append(order, top.Node), path[:len(path)-1]
			}
		}
	}
	for _, n := range g.Params {
		visit(n)
	}
	for _, n := range g.Effects {
		visit(n)
	}
	for _, v := range g.Results {
		visit(v.Node)
	}
	return order
}

// Walk calls visit for g and then for every subgraph that it still has, at any depth.
func (g *Graph) Walk(visit func(*Graph) error) error {
	if err := visit(g); err != nil {
		return err
	}
	for _, n := range g.Nodes() {
		for _, sub := range n.Subgraphs() {
			if err := sub.Walk(visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// Uses counts the readers of each value; being a result counts as one.
func (g *Graph) Uses() map[Value]int {
	uses := map[Value]int{}
	for _, n := range g.Nodes() {
		for _, in := range n.Inputs {
			uses[in]++
		}
	}
	for _, v := range g.Results {
		uses[v]++
	}
	return uses
}

// A Replacement stands in for a node.
type Replacement struct {
	Outputs []Value // one for each of the node's outputs
	After   []*Node // what those that ran after the node must now run after
}

// With returns the Replacement that computes a node's outputs as the given values.
func With(outputs ...Value) *Replacement {
	r := &Replacement{Outputs: outputs}
	for _, v := range outputs {
		r.After = append(r.After, v.Node)
	}
	r.After = Distinct(r.After)
	return r
}

// Rewrite offers each node of g, but not of its subgraphs, to replace, in the order of Nodes and
// with its inputs already rewritten. Replace returns nil to keep the node, which it may have edited.
// A Replacement must itself carry whichever of the node's control dependencies still matter.
func (g *Graph) Rewrite(replace func(*Node) (*Replacement, error)) error {
	replaced := map[*Node]*Replacement{}
	redirect := func(values []Value, after []*Node) []*Node {
		for i, v := range values {
			if r := replaced[v.Node]; r != nil {
				values[i] = r.Outputs[v.Index]
			}
		}
		var now []*Node
		for _, n := range after {
			if r := replaced[n]; r != nil {
				now = append(now, r.After...)
			} else {
				now = append(now, n)
			}
		}
		return Distinct(now)
	}
	for _, n := range g.Nodes() {
		n.After = redirect(n.Inputs, n.After)
		r, err := replace(n)
		if err != nil {
			return err
		}
		if r != nil {
			replaced[n] = r
		}
	}
	g.Effects = redirect(g.Results, g.Effects)
	return nil
}

// Distinct removes, in place, each node that is earlier in the list too.
func Distinct(nodes []*Node) []*Node {
	if len(nodes) < 2 {
		return nodes
	}
	seen := map[*Node]bool{}
	return slices.DeleteFunc(nodes, func(n *Node) bool {
		repeated := seen[n]
		seen[n] = true
		return repeated
	})
}

// Clone returns a copy of g and its subgraphs. Constants are shared.
func (g *Graph) Clone() *Graph {
	twin := map[*Node]*Node{}
	nodes := func(old []*Node) (twins []*Node) {
		for _, n := range old {
			twins = append(twins, twin[n])
		}
		return twins
	}
	values := func(old []Value) (twins []Value) {
		for _, v := range old {
			twins = append(twins, twin[v.Node].Out(v.Index))
		}
		return twins
	}
	for _, n := range g.Nodes() {
		twin[n] = &Node{Name: n.Name, Op: n.Op, Attrs: n.Attrs.clone(), Outputs: slices.Clone(n.Outputs)}
	}
	for n, t := range twin { // only now, because TF1's loops are cycles
		t.Inputs, t.After = values(n.Inputs), nodes(n.After)
	}
	return &Graph{Name: g.Name, Params: nodes(g.Params), Results: values(g.Results), Effects: nodes(g.Effects)}
}
