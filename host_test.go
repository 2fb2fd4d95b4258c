package runnel_test

import (
	"math"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
)

// These benchmarks show how a model shares a process. Each compares within one run.

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func BenchmarkTwoThreads(b *testing.B) {
	model := unpackModel(b, "ResNet50")
	_, one := model.start(b, 1, runnel.WithThreads(1))
	_, two := model.start(b, 1, runnel.WithThreads(2))
	var ratios []float64
	for b.Loop() {
		ratios = append(ratios, float64(timed(one))/float64(timed(two)))
	}
	slices.Sort(ratios)
	b.ReportMetric(ratios[len(ratios)/2], "speedup")
}

func BenchmarkManyCallers(b *testing.B) {
	for name, calls := range map[string]int{"ResNet50": 1, "MobileNetV2": 4, "MLP": 2000} {
		b.Run(name, func(b *testing.B) {
			const callers = 16
			seeded := unpackModel(b, name)
			model, _ := seeded.start(b, 1)
			signature, in := must(model.Signature("serving_default")), runnel.Tensors{"x": seeded.input(1)}
			caller := func() {
				out := runnel.Tensors{}
				for range calls {
					if err := signature.RunInto(b.Context(), in, out); err != nil {
						b.Error(err)
					}
				}
			}
			var inTurn, atOnce time.Duration
			for b.Loop() {
				var group sync.WaitGroup
				for range callers {
					inTurn += timed(caller)
				}
				atOnce += timed(func() {
					for range callers {
						group.Go(caller)
					}
					group.Wait()
				})
			}
			b.ReportMetric(float64(inTurn)/float64(atOnce), "throughput/one-caller's")
		})
	}
}

// BenchmarkBusyHost reports, while ResNet-50 runs on every thread, the 99th percentiles of the
// collector's pauses and of how late a goroutine wakes from a sleep.
func BenchmarkBusyHost(b *testing.B) {
	_, call := unpackModel(b, "ResNet50").start(b, 1)
	stop := make(chan struct{})
	var group sync.WaitGroup
	defer group.Wait()
	defer close(stop)
	group.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				call()
			}
		}
	})
	before := gcPauses()
	var late []time.Duration
	for b.Loop() {
		late = append(late, timed(func() { time.Sleep(time.Millisecond) })-time.Millisecond)
		if len(late)%10 == 0 {
			runtime.GC()
		}
	}
	slices.Sort(late)
	b.ReportMetric(float64(late[len(late)*99/100].Microseconds()), "µs-late")
	b.ReportMetric(1e6*percentileSince(before, gcPauses(), 0.99), "µs-paused")
}

func gcPauses() *metrics.Float64Histogram {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64Histogram()
}

func percentileSince(before, after *metrics.Float64Histogram, share float64) float64 {
	var total, seen uint64
	for i, count := range after.Counts {
		total += count - before.Counts[i]
	}
	for i, count := range after.Counts {
		if seen += count - before.Counts[i]; total > 0 && float64(seen) >= share*float64(total) {
			return after.Buckets[i+1]
		}
	}
	return math.NaN()
}
