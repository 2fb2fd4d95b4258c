package parse

import (
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/pb"
)

func parseTensor(n *op.Node) op.Resize {
	dtype := n.Outputs[0]
	return op.Dynamic(func(f op.Frame) error {
		if err := op.WantRank("serialized", f.In(0), 0); err != nil {
			return err
		}
		c, err := pb.DecodeTensor(f.In(0).Strings[0], dtype)
		if err != nil {
			return err
		}
		return c.Read(f.Out(0, c.Shape...))
	})
}

func serializeTensor(*op.Node) op.Resize {
	return func(f op.Frame) (op.Run, error) {
		y := f.Out(0)
		return func() (err error) {
			y.Strings[0], err = pb.EncodeTensor(f.In(0), false)
			return err
		}, nil
	}
}
