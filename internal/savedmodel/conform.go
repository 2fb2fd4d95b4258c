package savedmodel

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/pb"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

// Conform does for a lowered graph what reading a SavedModel does for its nodes: it checks their inputs
// and outputs against TensorFlow's definitions, and fills in default attributes. So ops may count on
// their dtypes, and a file still opens when one comes to read an attribute that is newer than the file.
func Conform(g *graph.Graph) error {
	builtin, err := builtinOps()
	if err != nil {
		return err
	}
	return g.Walk(func(g *graph.Graph) error {
		for _, n := range g.Nodes() {
			signature, err := builtin.find(n.Op)
			if err != nil {
				return err
			}
			if signature == nil || n.Op == graph.OpConst {
				continue
			}
			fillDefaults(n, signature)
			if !fitsSignature(n, signature) {
				return errs.Modelf("node %q has inputs or outputs that %s does not take or give", n.Name, n.Op)
			}
		}
		return nil
	})
}

// fillDefaults leaves out types, which the node's values give and a default could contradict.
func fillDefaults(n *graph.Node, signature *pb.Op) {
	attrs := graph.Attrs{}
	for _, a := range signature.Attr {
		switch a.DefaultValue.GetKind().(type) {
		case nil, *pb.AttrValue_Type, *pb.AttrValue_Tensor, *pb.AttrValue_Func:
		default:
			attrs[a.Name], _ = new(scope).convertAttr(a.DefaultValue) // which cannot fail for the other kinds
		}
	}
	maps.Copy(attrs, n.Attrs)
	n.Attrs = attrs
}

func fitsSignature(n *graph.Node, signature *pb.Op) bool {
	inputs := make([]tensor.DType, len(n.Inputs))
	for i, in := range n.Inputs {
		inputs[i] = in.DType()
	}
	bound := map[string]tensor.DType{} // what each type attribute has turned out to be
	return fitsArgs(n, signature.InputArg, inputs, bound) && fitsArgs(n, signature.OutputArg, n.Outputs, bound)
}

func fitsArgs(n *graph.Node, args []*pb.Op_Arg, dtypes []tensor.DType, bound map[string]tensor.DType) bool {
	isList := func(arg *pb.Op_Arg) bool { return arg.NumberAttr != "" || arg.TypeListAttr != "" }
	for i, arg := range args {
		count := int64(1)
		switch rest := args[i+1:]; {
		case !isList(arg):
		case !slices.ContainsFunc(rest, isList):
			count = int64(len(dtypes) - len(rest))
		case arg.NumberAttr != "":
			count = graph.Attr[int64](n, arg.NumberAttr)
		default:
			count = int64(len(graph.Attr[[]tensor.DType](n, arg.TypeListAttr)))
		}
		if count < 0 || count > int64(len(dtypes)) {
			return false
		}
		for _, got := range dtypes[:count] {
			if arg.TypeAttr != "" {
				if bound[arg.TypeAttr] = cmp.Or(bound[arg.TypeAttr], got); bound[arg.TypeAttr] != got {
					return false
				}
			} else if want, _ := arg.Type.DType(); arg.TypeListAttr == "" && got != want && got != lowersTo[want] {
				return false
			}
		}
		dtypes = dtypes[count:]
	}
	return len(dtypes) == 0
}

// lowersTo gives the dtype that lowering may put in place of one that an op's definition fixes.
var lowersTo = map[tensor.DType]tensor.DType{
	tensor.String:  value.Resource, // TF1's references to tables and arrays
	tensor.Float16: tensor.Float32, tensor.BFloat16: tensor.Float32, tensor.Complex64: tensor.Complex128,
	tensor.Int8: tensor.Int32, tensor.Int16: tensor.Int32, tensor.Uint8: tensor.Int32, tensor.Uint16: tensor.Int32, tensor.Uint32: tensor.Int64,
}
