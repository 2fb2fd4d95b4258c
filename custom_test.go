package runnel_test

import (
	"context"
	"errors"
	"reflect"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/tensor"
)

func identity(_ context.Context, _ ops.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
	return in[:1], nil
}

// loadCustom loads a model that computes 2 × f(x + 1).
func loadCustom(t *testing.T, f func(context.Context, *tensor.Tensor) (*tensor.Tensor, error)) *runnel.Model {
	t.Helper()
	return load(t, custom, runnel.WithOp("CollectivePermute", identity), runnel.WithOp("NcclReduce",
		func(ctx context.Context, _ ops.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
			y, err := f(ctx, in[0])
			return []*tensor.Tensor{y}, err
		}))
}

func TestCustomOpGetsContextAttributesAndItsOwnInputs(t *testing.T) {
	type key struct{}
	var kept []*tensor.Tensor
	reduce := func(ctx context.Context, attrs ops.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		want := ops.Attrs{"reduction": "sum", "T": tensor.Float32, "num_devices": int64(1)}
		if !reflect.DeepEqual(attrs, want) || ctx.Value(key{}) != "call" {
			t.Errorf("got attributes %#v and the context %v", attrs, ctx)
		}
		kept = append(kept, in[0])
		return []*tensor.Tensor{vector[float32](5, 6, 7)}, nil
	}
	model := load(t, custom, runnel.WithOp("CollectivePermute", identity), runnel.WithOp("NcclReduce", reduce))
	for _, x := range []float32{1, 2} {
		out := must(model.Run(context.WithValue(t.Context(), key{}, "call"), runnel.Tensors{"x": vector(x)}))
		wantElements[float32](t, out["y"], 10, 12, 14)
	}
	wantElements[float32](t, kept[0], 2)
	wantElements[float32](t, kept[1], 3)

	_, err := runnel.Load(t.Context(), custom, runnel.WithOp("NcclReduce", reduce))
	wantError(t, err, runnel.ErrUnsupported, "1 unsupported op: CollectivePermute")
}

func TestCustomOpReplacesABuiltInOne(t *testing.T) {
	// Relu would otherwise be fused into the product before it.
	fail := func(_ context.Context, _ ops.Attrs, _ []*tensor.Tensor) ([]*tensor.Tensor, error) {
		return nil, errors.ErrUnsupported
	}
	_, err := load(t, mlp, runnel.WithOp("Relu", fail)).Run(t.Context(), runnel.Tensors{"features": zeros(1, 8)})
	wantError(t, err, errors.ErrUnsupported, "(custom Relu)")
	wantMLP(t, load(t, mlp))
}

func TestCustomOpFaults(t *testing.T) {
	for says, f := range map[string]func() *tensor.Tensor{
		"returned int32[1], want a float32 tensor": func() *tensor.Tensor { return vector[int32](1) },
		"returned <nil>, want a float32 tensor":    func() *tensor.Tensor { return nil },
		"out of tune":                              func() *tensor.Tensor { panic("out of tune") },
	} {
		model := loadCustom(t, func(context.Context, *tensor.Tensor) (*tensor.Tensor, error) { return f(), nil })
		_, err := model.Run(t.Context(), runnel.Tensors{"x": zeros(1)})
		if err == nil {
			t.Fatalf("got no error, want %q", says)
		}
		wantError(t, err, err, `node "reduce"`, says)
	}
	for _, option := range []runnel.Option{runnel.WithOp("Relu", nil), runnel.WithOp("Const", identity)} {
		_, err := runnel.Load(t.Context(), mlp, option)
		wantError(t, err, runnel.ErrInvalidInput, "WithOp")
	}
}

func TestProfilingLabelsOps(t *testing.T) {
	var goroutines strings.Builder
	look := func(_ context.Context, _ ops.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		return in, pprof.Lookup("goroutine").WriteTo(&goroutines, 1)
	}
	must(load(t, mlp, runnel.WithOp("Relu", look), runnel.WithProfiling()).Run(t.Context(), runnel.Tensors{"features": zeros(1, 8)}))
	if want := `"op":"custom Relu"`; !strings.Contains(goroutines.String(), want) {
		t.Errorf("no goroutine has the label %s:\n%s", want, &goroutines)
	}
}
