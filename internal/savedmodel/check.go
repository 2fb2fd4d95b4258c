package savedmodel

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/pb"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

// CheckNode checks the number and dtypes of a node's inputs and outputs against TensorFlow's signature
// of its op, as reading a SavedModel does, for a graph that came some other way. A node that a pass
// made may lack the attributes that its tensors imply. Ops that are not TensorFlow's are left to check
// themselves, as are those with subgraphs, whose arguments are checked when they are called.
func CheckNode(n *graph.Node) error {
	builtin, err := builtinOps()
	if err != nil {
		return err
	}
	signature, err := builtin.find(n.Op)
	if signature == nil || err != nil || len(n.Subgraphs()) > 0 {
		return err
	}
	bound := map[string]tensor.DType{}
	for name := range n.Attrs {
		bound[name] = graph.Attr[tensor.DType](n, name)
	}
	if err := matchArgs(n, "input", signature.InputArg, graph.DTypes(n.Inputs), bound); err != nil {
		return err
	}
	return matchArgs(n, "output", signature.OutputArg, n.Outputs, bound)
}

func matchArgs(n *graph.Node, what string, args []*pb.Op_Arg, got []tensor.DType, bound map[string]tensor.DType) error {
	var want []tensor.DType
	for _, arg := range args {
		if arg.TypeListAttr != "" {
			want = append(want, graph.Attr[[]tensor.DType](n, arg.TypeListAttr)...)
			continue
		}
		repeats := int64(1)
		if arg.NumberAttr != "" {
			if repeats = int64(len(got) - len(args) + 1); n.Attrs[arg.NumberAttr] != nil {
				repeats = graph.Attr[int64](n, arg.NumberAttr)
			}
			if repeats < 0 || repeats > int64(len(got)) {
				return errs.Modelf("attribute %q is %d, and there are %d %ss", arg.NumberAttr, repeats, len(got), what)
			}
		}
		if arg.TypeAttr != "" && bound[arg.TypeAttr] == 0 && len(want) < len(got) && repeats > 0 {
			bound[arg.TypeAttr] = got[len(want)]
		}
		dtype := bound[arg.TypeAttr]
		if arg.TypeAttr == "" {
			dtype, _ = arg.Type.DType() // one that runnel lacks matches nothing
		}
		want = append(want, slices.Repeat([]tensor.DType{dtype}, int(repeats))...)
	}
	if len(got) != len(want) {
		return errs.Modelf("got %d %ss, want %d", len(got), what, len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			return errs.Modelf("%s %d is %s, want %s", what, i, value.TypeName(got[i]), value.TypeName(want[i]))
		}
	}
	return nil
}
