package remote_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor"
)

var benchModel = flag.String("model", "../../build/resnet50", "the model for BenchmarkLoopback, which takes one float32 input")

// BenchmarkLoopback compares a model's median latency through an accelerator in a second process
// with its latency here. The two alternate, and the ratio is taken turn by turn, so that drift in the
// machine's speed affects both alike.
// On Linux it also reports this process's memory after it has loaded the remote one.
func BenchmarkLoopback(b *testing.B) {
	if _, err := os.Stat(*benchModel); err != nil {
		b.Skip("run `make resnet50`, or give a -model")
	}
	far := caller(b, runnel.WithDevice(open(b, spawn(b, anyPort).address+"?fallback=0")))
	resident, known := residentBytes()
	near := caller(b)
	var remote, local, ratios []float64
	for b.Loop() {
		there, here := far(), near()
		remote, local, ratios = append(remote, there), append(local, here), append(ratios, there/here)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(local), "local-ms")
	b.ReportMetric(median(remote), "remote-ms")
	b.ReportMetric(median(ratios), "remote/local")
	if known {
		b.ReportMetric(resident/1e6, "client-MB")
	}
}

// caller loads the model, and returns a function that gives the median milliseconds of a few calls.
func caller(b *testing.B, options ...runnel.Option) func() float64 {
	signature := must(load(b, *benchModel, options...).Signature(""))
	spec := signature.Inputs()[0]
	x := must(tensor.Zeros(tensor.Float32, append([]int{1}, spec.Shape[1:]...)...))
	for pixels, i := must(tensor.Data[float32](x)), 0; i < len(pixels); i++ {
		pixels[i] = rand.Float32()
	}
	in, out := runnel.Tensors{spec.Name: x}, runnel.Tensors{}
	return func() float64 {
		var times []float64
		for range 4 {
			start := time.Now()
			if err := signature.RunInto(b.Context(), in, out); err != nil {
				b.Fatal(err)
			}
			times = append(times, 1000*time.Since(start).Seconds())
		}
		return median(times[1:]) // the first finds the other's weights in the caches
	}
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }

func residentBytes() (bytes float64, known bool) {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "VmRSS:")
	_, err := fmt.Sscan(rest, &bytes)
	return bytes * 1024, err == nil
}
