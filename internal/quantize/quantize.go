// Package quantize rewrites a lowered float32 graph so that its layers can run in 8-bit integers.
package quantize

import (
	"context"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// ErrNoSamples is the ErrInvalidInput for a graph that has neither samples nor ranges of its own.
var ErrNoSamples = errs.Inputf("int8 needs sample inputs, since the model was not trained with ranges of its own")

// Options say what to calibrate on.
type Options struct {
	Env      *op.Env
	Inputs   []Input          // one for each of the graph's params
	Samples  [][]*value.Value // each is the arguments of one call
	Progress func(done, total int)
}

// An Input is what a signature declares of one param.
type Input struct {
	Name  string
	Shape graph.PartialShape
}

// A Report lists the layers that were considered, in the order that they run.
type Report struct{ Layers []Layer }

// A Layer is a convolution or a product with constant weights.
type Layer struct {
	Name, Op string
	Float    bool
	Reason   string // why it stays in float32
}

// Integer counts the layers that were quantised.
func (r *Report) Integer() (n int) {
	for _, l := range r.Layers {
		if !l.Float {
			n++
		}
	}
	return n
}

// Apply quantises g in place.
func Apply(context.Context, *graph.Graph, Options) (*Report, error) {
	return nil, errs.Unsupportedf("int8 calibration is not available")
}
