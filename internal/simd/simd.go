// Package simd is arithmetic on float32 slices, in the active instruction set.
//
// Inputs must be at least as long as dst, which may be one of them but must not overlap one otherwise.
// NaNs propagate. An element's result does not depend on its place in the slice.
package simd

import "math"

// Add stores a + b.
func Add(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// AddScalar stores a + s.
func AddScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = a[i] + s
	}
}

// Sub stores a - b.
func Sub(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// SubScalar stores a - s.
func SubScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = a[i] - s
	}
}

// Mul stores a * b.
func Mul(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// MulScalar stores a * s.
func MulScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = a[i] * s
	}
}

// Div stores a / b.
func Div(dst, a, b []float32) {
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// DivScalar stores a / s.
func DivScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = a[i] / s
	}
}

// Max stores max(a, b).
func Max(dst, a, b []float32) {
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// MaxScalar stores max(a, s).
func MaxScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = max(a[i], s)
	}
}

// Min stores min(a, b).
func Min(dst, a, b []float32) {
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// MinScalar stores min(a, s).
func MinScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = min(a[i], s)
	}
}

// SquaredDifference stores (a - b) * (a - b).
func SquaredDifference(dst, a, b []float32) {
	for i := range dst {
		dst[i] = (a[i] - b[i]) * (a[i] - b[i])
	}
}

// SquaredDifferenceScalar stores (a - s) * (a - s).
func SquaredDifferenceScalar(dst, a []float32, s float32) {
	for i := range dst {
		dst[i] = (a[i] - s) * (a[i] - s)
	}
}

// ScalarSub stores s - a.
func ScalarSub(dst []float32, s float32, a []float32) {
	for i := range dst {
		dst[i] = s - a[i]
	}
}

// ScalarDiv stores s / a.
func ScalarDiv(dst []float32, s float32, a []float32) {
	for i := range dst {
		dst[i] = s / a[i]
	}
}

// Neg stores -v for each v in x.
func Neg(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(-v)
	}
}

// Abs stores math.Abs(v) for each v in x.
func Abs(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Abs(v))
	}
}

// Sqrt stores math.Sqrt(v) for each v in x.
func Sqrt(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Sqrt(v))
	}
}

// Rsqrt stores 1 / math.Sqrt(v) for each v in x.
func Rsqrt(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(1 / math.Sqrt(v))
	}
}

// Exp stores math.Exp(v) for each v in x.
func Exp(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Exp(v))
	}
}

// Log stores math.Log(v) for each v in x.
func Log(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Log(v))
	}
}

// Tanh stores math.Tanh(v) for each v in x.
func Tanh(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Tanh(v))
	}
}

// Sigmoid stores 1 / (1 + math.Exp(-v)) for each v in x.
func Sigmoid(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(1 / (1 + math.Exp(-v)))
	}
}

// Erf stores math.Erf(v) for each v in x.
func Erf(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Erf(v))
	}
}

// Erfc stores math.Erfc(v) for each v in x.
func Erfc(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(math.Erfc(v))
	}
}

// Swish stores v / (1 + math.Exp(-v)) for each v in x.
func Swish(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(v / (1 + math.Exp(-v)))
	}
}

// GELU stores v * math.Erfc(-v/math.Sqrt2) / 2 for each v in x.
func GELU(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(v * math.Erfc(-v/math.Sqrt2) / 2)
	}
}

// GELUTanh stores v / (1 + math.Exp(-2*math.Sqrt(2/math.Pi)*(v+0.044715*v*v*v))) for each v in x.
func GELUTanh(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(v / (1 + math.Exp(-2*math.Sqrt(2/math.Pi)*(v+0.044715*v*v*v))))
	}
}

// HardSwish stores v * min(max(v+3, 0), 6) / 6 for each v in x.
func HardSwish(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(v * min(max(v+3, 0), 6) / 6)
	}
}

// HardSigmoid stores min(max(v+3, 0), 6) / 6 for each v in x.
func HardSigmoid(dst, x []float32) {
	for i := range dst {
		v := float64(x[i])
		dst[i] = float32(min(max(v+3, 0), 6) / 6)
	}
}

// Clamp limits x to [lo, hi].
func Clamp(dst, x []float32, lo, hi float32) {
	for i := range dst {
		dst[i] = max(min(x[i], hi), lo)
	}
}

// MulAdd stores x*scale + shift.
func MulAdd(dst, x, scale, shift []float32) {
	for i := range dst {
		dst[i] = x[i]*scale[i] + shift[i]
	}
}

// LeakyRelu stores x where it is positive, and alpha*x elsewhere.
func LeakyRelu(dst, x []float32, alpha float32) {
	for i, v := range x[:len(dst)] {
		if v <= 0 {
			v *= alpha
		}
		dst[i] = v
	}
}

// Sum adds up x.
func Sum(x []float32) float32 {
	var sum float64
	for _, v := range x {
		sum += float64(v)
	}
	return float32(sum)
}

// MaxOf returns the largest element, or -Inf if there is none.
func MaxOf(x []float32) float32 {
	largest := float32(math.Inf(-1))
	for _, v := range x {
		largest = max(largest, v)
	}
	return largest
}

// Dot adds up a*b.
func Dot(a, b []float32) float32 {
	var sum float64
	for i, v := range a {
		sum += float64(v) * float64(b[i])
	}
	return float32(sum)
}

// Transpose sets dst[c*dstStride+r] to src[r*srcStride+c] for a block of rows by cols.
// It moves bits, so it serves any 4-byte type. The slices must not overlap.
func Transpose(dst, src []uint32, rows, cols, dstStride, srcStride int) {
	for r := range rows {
		for c := range cols {
			dst[c*dstStride+r] = src[r*srcStride+c]
		}
	}
}
