package micro

import "math"

// A Winograd is the algorithm F(m×m, 3×3), which computes m×m outputs from (m+2)² products:
// Y = Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, in the notation of Lavin and Gray.
type Winograd struct {
	M, Span   int // outputs and inputs along one side of a patch
	G, BT, AT [][]float64
}

// F2 interpolates at 0, ±1 and ∞.
var F2 = &Winograd{
	M: 2, Span: 4,
	G:  [][]float64{{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
	BT: [][]float64{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
	AT: [][]float64{{1, 1, 1, 0}, {0, 1, -1, 1}},
}

const near, far = math.Sqrt2 / 2, math.Sqrt2

// F4 interpolates at 0, ±1/√2, ±√2 and ∞, which keeps the coefficients, and so the rounding
// errors, smaller than ±1 and ±2 do.
var F4 = &Winograd{
	M: 4, Span: 6,
	G: [][]float64{
		{1, 0, 0},
		{-2. / 3, -2 * near / 3, -1. / 3}, {-2. / 3, 2 * near / 3, -1. / 3},
		{1. / 6, far / 6, 1. / 3}, {1. / 6, -far / 6, 1. / 3},
		{0, 0, 1},
	},
	BT: [][]float64{
		{1, 0, -2.5, 0, 1, 0},
		{0, -far, -2, near, 1, 0}, {0, far, -2, -near, 1, 0},
		{0, -near, -.5, far, 1, 0}, {0, near, -.5, -far, 1, 0},
		{0, 1, 0, -2.5, 0, 1},
	},
	AT: [][]float64{
		{1, 1, 1, 1, 1, 0},
		{0, near, -near, far, -far, 0},
		{0, .5, .5, 2, 2, 0},
		{0, near / 2, -near / 2, 2 * far, -2 * far, 1},
	},
}

// PatchScratch is the floats that Patch.Scratch must have.
const PatchScratch = 36 * 16

// A Patch is one square of pixels and its place in the transformed domain.
type Patch struct {
	Pixels   [36]*float32 // row by row: Span² to read, or M² to write
	Channels int          // a multiple of 16
	Terms    *float32     // Span² rows of Channels floats
	Stride   int          // floats between those rows
	Scratch  *float32

	// The rest is for TransformOutput.
	Bias     *float32
	Residual [16]*float32 // all nil for none
	Lo, Hi   float32
}

// TransformInput stores Bᵀ·pixels·B in the terms.
func (w *Winograd) TransformInput(p *Patch) {
	if w == F2 {
		inputF2(p)
	} else {
		inputF4(p)
	}
}

// TransformOutput stores clamp(Aᵀ·terms·A + bias + residual) in the pixels.
func (w *Winograd) TransformOutput(p *Patch) {
	if w == F2 {
		outputF2(p)
	} else {
		outputF4(p)
	}
}

func inputF2Go(p *Patch)  { F2.plainInput(p) }
func inputF4Go(p *Patch)  { F4.plainInput(p) }
func outputF2Go(p *Patch) { F2.plainOutput(p) }
func outputF4Go(p *Patch) { F4.plainOutput(p) }

func (w *Winograd) plainInput(p *Patch) {
	for c := range p.Channels {
		var square [36]float32
		for i, pixel := range p.Pixels[:w.Span*w.Span] {
			square[i] = floats(pixel, c, 1)[0]
		}
		sandwich(&square, w.BT)
		for i, term := range square[:w.Span*w.Span] {
			floats(p.Terms, i*p.Stride+c, 1)[0] = term
		}
	}
}

func (w *Winograd) plainOutput(p *Patch) {
	for c := range p.Channels {
		var square [36]float32
		for i := range w.Span * w.Span {
			square[i] = floats(p.Terms, i*p.Stride+c, 1)[0]
		}
		sandwich(&square, w.AT)
		for i, y := range square[:w.M*w.M] {
			if y += floats(p.Bias, c, 1)[0]; p.Residual[0] != nil {
				y += floats(p.Residual[i], c, 1)[0]
			}
			floats(p.Pixels[i], c, 1)[0] = min(max(y, p.Lo), p.Hi)
		}
	}
}

// sandwich replaces a square x with m·x·mᵀ, by twice replacing it with (m·x)ᵀ.
func sandwich(x *[36]float32, m [][]float64) {
	for _, columns := range [2]int{len(m[0]), len(m)} {
		var y [36]float32
		for i, coefficients := range m {
			for k, coefficient := range coefficients {
				for j := 0; j < columns && coefficient != 0; j++ {
					y[j*len(m)+i] += float32(coefficient) * x[k*columns+j]
				}
			}
		}
		*x = y
	}
}
