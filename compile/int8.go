package compile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/engine"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/quantize"
	"github.com/runnel-ml/runnel/internal/savedmodel"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

var errNoLayers = errs.Unsupportedf("no convolution or product with constant weights can run in int8; compile to float32 or float16")

// quantize replaces the graphs that the samples fit. The required signatures must be among them.
func (c *compiler) quantize(ctx context.Context, l *engine.Lowered) error {
	names := slices.Sorted(maps.Keys(l.Graphs))
	names = slices.DeleteFunc(names, func(name string) bool { return l.Failures[name] != nil || slices.Contains(l.Required, name) })
	names = slices.Concat(l.Required, names)
	done, failures := map[*graph.Graph]*graph.Graph{}, map[string]error{}
	for _, name := range names {
		if g := l.Graphs[name]; done[g] == nil {
			var err error
			done[g], err = c.quantized(ctx, l, name)
			refused := errors.Is(err, errs.ErrInvalidInput) || errors.Is(err, errNoLayers)
			if err != nil && (!refused || slices.Contains(l.Required, name)) {
				return fmt.Errorf("signature %q: %w", name, err)
			}
			failures[name] = err
		}
	}
	var floats []string
	for _, name := range names {
		if g := done[l.Graphs[name]]; g != nil {
			l.Graphs[name] = g
		} else {
			floats = append(floats, name)
		}
	}
	for _, name := range floats {
		if len(floats) == len(names) {
			return fmt.Errorf("signature %q: %w", name, failures[name])
		}
		c.log.Warn("this signature stays in float32", "signature", name, "reason", failures[name])
	}
	return nil
}

func (c *compiler) quantized(ctx context.Context, l *engine.Lowered, signature string) (*graph.Graph, error) {
	g, inputs := l.Graphs[signature].Clone(), l.Saved.Signatures[signature].Inputs
	options := quantize.Options{Env: l.Env, Progress: func(done, total int) { c.report("calibrating", done, total) }}
	for _, in := range inputs {
		options.Inputs = append(options.Inputs, quantize.Input{Name: in.Name, Shape: in.Shape})
	}
	for i, sample := range c.Samples {
		args, err := arguments(sample, inputs)
		if err != nil {
			return nil, fmt.Errorf("sample %d: %w", i, err)
		}
		options.Samples = append(options.Samples, args)
	}
	report, err := quantize.Apply(ctx, g, options)
	if err != nil {
		return nil, err
	}
	if report.Integer() == 0 {
		return nil, errNoLayers
	}
	c.log.Info("quantised", "signature", signature, "int8_layers", report.Integer(), "layers", len(report.Layers))
	for _, layer := range report.Layers {
		if layer.Float {
			c.log.Info("this layer stays in float32", "node", layer.Name, "op", layer.Op, "reason", layer.Reason)
		}
	}
	return g, nil
}

// arguments puts a sample in the order of the inputs, and fills in their defaults.
func arguments(sample map[string]*tensor.Tensor, inputs []savedmodel.TensorInfo) (args []*value.Value, err error) {
	given := slices.Sorted(maps.Keys(sample))
	args = make([]*value.Value, len(inputs))
	for i, in := range inputs {
		switch t := sample[in.Name]; {
		case t != nil:
			args[i] = new(value.Value)
			engine.Lend(args[i], t)
		case in.Default == nil:
			return nil, errs.Inputf("input %q is missing; got %q", in.Name, given)
		default:
			if args[i], err = in.Default.Load(); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range given {
		if !slices.ContainsFunc(inputs, func(in savedmodel.TensorInfo) bool { return in.Name == name }) {
			return nil, errs.Inputf("the signature has no input %q", name)
		}
	}
	return args, nil
}
