package kernels

import (
	"math"

	"github.com/runnel-ml/runnel/internal/simd"
	"github.com/runnel-ml/runnel/kernels/internal/micro"
)

// An Activation is applied to each output before it leaves the cache. All map zero to zero.
type Activation uint8

// The activations.
const (
	Linear Activation = iota
	ReLU
	ReLU6
	Swish     // x·sigmoid(x)
	HardSwish // x·relu6(x+3)/6
	GELU      // with the error function
	GELUTanh  // with the tanh approximation
	numActivations
)

var infinity = float32(math.Inf(1))

// bounds returns the part of the activation that micro-kernels apply themselves.
func (a Activation) bounds() (lo, hi float32) {
	switch a {
	case ReLU:
		return 0, infinity
	case ReLU6:
		return 0, 6
	}
	return -infinity, infinity
}

func (a Activation) clamp(t *micro.Tile) {
	switch t.Lo, t.Hi = a.bounds(); a {
	case ReLU:
		t.Bounds = 1
	case ReLU6:
		t.Bounds = 2
	}
}

var curves = [numActivations]func(dst, x []float32){
	Swish: simd.Swish, HardSwish: simd.HardSwish, GELU: simd.GELU, GELUTanh: simd.GELUTanh,
}

// Apply replaces each element of x with its activation.
func (a Activation) Apply(x []float32) {
	if curve := curves[a]; curve != nil {
		curve(x, x)
	} else if lo, hi := a.bounds(); a != Linear {
		simd.Clamp(x, x, lo, hi)
	}
}

// curve applies the rest of the activation to some columns of the given rows, joining those that adjoin.
func (a Activation) curve(out []float32, rows []micro.Row, columns int) {
	apply := curves[a]
	if apply == nil {
		return
	}
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && int(rows[n].Out-rows[0].Out) == n*columns {
			n++
		}
		run := out[rows[0].Out:][:n*columns]
		apply(run, run)
		rows = rows[n:]
	}
}
