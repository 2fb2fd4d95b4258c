package savedmodel

import "github.com/runnel-ml/runnel/internal/pb"

// SignatureDefs returns the signatures as a SavedModel declares them, or as one would. They must not be changed.
func (m *Model) SignatureDefs() map[string]*pb.Signature {
	defs := m.meta.GetSignatureDef()
	if len(defs) == 0 {
		defs = map[string]*pb.Signature{}
		for name, s := range m.Signatures {
			defs[name] = &pb.Signature{Inputs: ports(s.Inputs), Outputs: ports(s.Outputs), MethodName: s.Method}
		}
	}
	return defs
}

func ports(infos []TensorInfo) map[string]*pb.Port {
	byName := map[string]*pb.Port{}
	for _, info := range infos {
		shape := pb.ShapeOf(info.Shape.Dims)
		shape.UnknownRank = info.Shape.UnknownRank
		byName[info.Name] = &pb.Port{Name: info.tensor, Dtype: pb.TypeOf(info.DType), TensorShape: shape}
	}
	return byName
}
