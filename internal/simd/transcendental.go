package simd

import "math"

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
