package isatest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// Random returns n normally distributed floats, the same for the same seed.
func Random(seed uint64, n int) []float32 {
	random := rand.New(rand.NewPCG(seed, uint64(n)))
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(random.NormFloat64())
	}
	return x
}

// Fenced returns n NaNs between guards, and fails the test at its end if a guard has changed.
// The guards are NaNs too, so a kernel that computes with what it reads there spoils its answer.
func Fenced(t testing.TB, n int) []float32 {
	t.Helper()
	const width, guard = 67, 0x7fc0fe2c // an odd width, so that nothing is aligned
	all := slices.Repeat([]float32{math.Float32frombits(guard)}, n+2*width)
	t.Cleanup(func() {
		for i, v := range all {
			if (i < width || i >= width+n) && math.Float32bits(v) != guard {
				t.Errorf("wrote element %d of a slice of %d", i-width, n)
				return
			}
		}
	})
	return all[width:][:n:n]
}

// FencedCopy is Fenced with the elements of x.
func FencedCopy(t testing.TB, x []float32) []float32 {
	t.Helper()
	return append(Fenced(t, len(x))[:0], x...)
}
