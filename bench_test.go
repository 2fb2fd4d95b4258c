package runnel_test

import (
	"archive/zip"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor"
)

// BenchmarkModels times RunInto on whole Keras exports, whose weights it generates.
//
//	go test -run '^$' -bench Models/ResNet50/batch=1$ .
func BenchmarkModels(b *testing.B) {
	for _, name := range []string{"ResNet50", "InceptionV3", "MobileNetV2", "EfficientNetB0", "Encoder", "LSTM", "MLP"} {
		b.Run(name, func(b *testing.B) {
			model := unpackModel(b, name)
			for _, batch := range []int{1, 16} {
				b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) {
					flops := float64(batch) * model.countFLOPs(b)
					_, call := model.start(b, batch)
					b.ReportAllocs()
					for b.Loop() {
						call()
					}
					b.ReportMetric(flops*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
				})
			}
		})
	}
}

// TestBenchmarkModels keeps the benchmarks working, on the two that are quick.
func TestBenchmarkModels(t *testing.T) {
	for _, name := range []string{"LSTM", "MLP"} {
		if flops := unpackModel(t, name).countFLOPs(t); flops <= 0 {
			t.Errorf("%s: counted %v operations", name, flops)
		}
	}
}

// noise is seeded numbers, uniform within Spread of Centre, as tools/bench_models.py makes them.
type noise struct {
	Seed           uint32
	Count          int
	Centre, Spread float32
}

func (n noise) at(i int) float32 {
	x := uint32(i) + n.Seed*0x9e3779b9
	for range 2 {
		x = (x ^ x>>16) * 0x45d9f3b
	}
	return n.Centre + float32(n.Spread*(float32(x>>8)/(1<<23)-1))
}

// A seededModel is a SavedModel in memory, and the recipe that its weights came from.
type seededModel struct {
	files fstest.MapFS
	Data  []struct {
		Bytes []byte // what precedes the noise in the checkpoint
		noise
	}
	Input struct {
		DType string
		Shape []int
		noise
	}
	Output []float32 // the start of TensorFlow's
}

func unpackModel(t testing.TB, name string) *seededModel {
	archive := must(zip.OpenReader("testdata/bench/" + name + ".zip"))
	defer func() { _ = archive.Close() }()
	m := &seededModel{files: fstest.MapFS{}}
	if err := json.Unmarshal(must(fs.ReadFile(archive, "recipe.json")), m); err != nil {
		t.Fatal(err)
	}
	size := 0
	for _, part := range m.Data {
		size += len(part.Bytes) + 4*part.Count
	}
	data := make([]byte, 0, size)
	for _, part := range m.Data {
		data = append(data, part.Bytes...)
		for i := range part.Count {
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(part.at(i)))
		}
	}
	m.files["variables/variables.data-00000-of-00001"] = &fstest.MapFile{Data: data}
	for _, path := range []string{"saved_model.pb", "variables/variables.index"} {
		m.files[path] = &fstest.MapFile{Data: must(fs.ReadFile(archive, path))}
	}
	return m
}

func (m *seededModel) input(batch int) *tensor.Tensor {
	shape := slices.Concat([]int{batch}, m.Input.Shape[1:])
	floats, ints := make([]float32, batch*m.Input.Count), make([]int32, batch*m.Input.Count)
	for i := range floats {
		floats[i] = m.Input.at(i)
		ints[i] = int32(floats[i])
	}
	if m.Input.DType == "int32" {
		return must(tensor.New(ints, shape...))
	}
	return must(tensor.New(floats, shape...))
}

// start loads the model, checks one call against TensorFlow's answer, and returns a function that repeats it.
func (m *seededModel) start(t testing.TB, batch int, options ...runnel.Option) (*runnel.Model, func()) {
	model := must(runnel.LoadFS(t.Context(), m.files, ".", options...))
	t.Cleanup(func() { model.Close() })
	ctx, signature := t.Context(), must(model.Signature("serving_default"))
	in, out := runnel.Tensors{"x": m.input(batch)}, runnel.Tensors{}
	call := func() {
		if err := signature.RunInto(ctx, in, out); err != nil {
			t.Fatal(err)
		}
	}
	call()
	got := must(tensor.Data[float32](out["output_0"]))[:len(m.Output)]
	within := 1e-3 * max(slices.Max(m.Output), -slices.Min(m.Output))
	if !slices.EqualFunc(got, m.Output, func(a, b float32) bool { return a-b <= within && b-a <= within }) {
		t.Fatalf("got %v, want TensorFlow's %v", got, m.Output)
	}
	return model, call
}

// countFLOPs returns the floating-point operations for one row.
func (m *seededModel) countFLOPs(t testing.TB) (flops float64) {
	model, _ := m.start(t, 1, runnel.WithProfiling(), runnel.WithWarmup(false))
	defer model.Close()
	for _, op := range model.Profile().Ops {
		flops += float64(op.FLOPs)
	}
	return flops
}
