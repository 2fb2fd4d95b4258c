package graph

import (
	"github.com/runnel-ml/runnel/internal/mem"
	"github.com/runnel-ml/runnel/internal/value"
)

// Lend shows a numeric constant's elements to use, and then frees them. Unlike Load it leaves
// no garbage, which for a model's weights would swell the host's heap.
func (c *Constant) Lend(use func(*value.Value) error) error {
	block, err := mem.Alloc(c.Shape.Len() * c.DType.Size())
	if err != nil {
		return err
	}
	defer block.Free()
	v := &value.Value{DType: c.DType, Shape: c.Shape, Bytes: block.Bytes}
	if err := c.Read(v); err != nil {
		return err
	}
	return use(v)
}
