package compile_test

import (
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/compile"
	"github.com/runnel-ml/runnel/internal/cases"
	"github.com/runnel-ml/runnel/tensor"
)

func TestInt8QuantisesEachGraphThatTheSamplesFitOnce(t *testing.T) {
	var log strings.Builder
	opts := loading(runnel.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	opts.Precision, opts.Samples = compile.Int8, []runnel.Tensors{must(must(cases.Read(classifier)).Cases[0].Inputs.Tensors())}
	path := compiled(t, classifier, opts)
	replay(t, load(t, path), classifier, 0.05)
	if size(path) >= size(compiled(t, classifier, compile.Options{})) || strings.Count(log.String(), "msg=quantised") != 1 || strings.Contains(log.String(), "WARN") {
		t.Errorf("got %v bytes and the log\n%s", size(path), &log)
	}
}

func TestInt8RefusesBadSamples(t *testing.T) {
	features := func(data []float32, shape ...int) []runnel.Tensors {
		return []runnel.Tensors{{"features": must(tensor.New(data, shape...))}}
	}
	out := filepath.Join(t.TempDir(), "m.runnel")
	for want, samples := range map[string][]runnel.Tensors{
		"needs sample inputs":         nil,
		`input "features" is missing`: {{"x": tensor.Scalar(true)}},
		`has no input "extra"`:        {{"features": tensor.Scalar(true), "extra": tensor.Scalar(true)}},
		"bool[]":                      {{"features": tensor.Scalar(true)}},
		"float32[0,8]":                features(nil, 0, 8),
		"float32[1,7]":                features(make([]float32, 7), 1, 7),
		"NaN":                         features([]float32{7: float32(math.NaN())}, 1, 8),
	} {
		wantError(t, compile.File(t.Context(), mlp, out, compile.Options{Precision: compile.Int8, Samples: samples}), runnel.ErrInvalidInput, want)
	}
	err := compile.File(t.Context(), testdata+"api/affine", out, compile.Options{Precision: compile.Int8, Samples: []runnel.Tensors{{"x": must(tensor.New([]float32{1}))}}})
	wantError(t, err, runnel.ErrUnsupported, "no convolution or product")
}
