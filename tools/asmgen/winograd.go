package main

import (
	"fmt"
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/vec"
)

func init() { vec.Family("kernels/internal/micro", "winograd", winograd) }

// A transform multiplies a column of vectors by one of micro.Winograd's matrices. It may destroy
// its inputs, and return them as its outputs.
type transform func(k *vec.Kernel, in []vec.V) []vec.V

func winograd(f *vec.File) {
	for _, form := range []struct {
		m             int
		input, output transform
	}{{2, inputF2, outputF2}, {4, inputF4, outputF4}} {
		name := fmt.Sprint("F", form.m)
		f.Kernel("input"+name, "(p *Patch)", "is TransformInput for "+name+".", func(k *vec.Kernel) {
			transformInput(k, form.m+2, form.input)
		})
		f.Kernel("output"+name, "(p *Patch)", "is TransformOutput for "+name+".", func(k *vec.Kernel) {
			transformOutput(k, form.m, form.output)
		})
	}
}

// A patch is the state of a loop over the channels of a micro.Patch.
type patch struct {
	*vec.Kernel
	args, channel, term, stride, scratch vec.R
}

func eachChannelVector(k *vec.Kernel, body func(p *patch)) {
	p := &patch{k, k.Int("p"), k.Copy(0), k.R(), k.Int("p.Stride"), k.Int("p.Scratch")}
	k.DoWhile(p.channel, vec.LT, k.Field(p.args, "p.Channels"), func() {
		p.Lea(p.term, p.pixel(p.term, "Terms"))
		body(p)
		k.AddInt(p.channel, k.Lanes)
	})
}

// pixel returns the address of the present channel behind a pointer field, using r.
func (p *patch) pixel(r vec.R, format string, args ...any) vec.Addr {
	p.Set(r, p.Field(p.args, "p."+fmt.Sprintf(format, args...)))
	return r.Index(p.channel, 4)
}

func (p *patch) nextTerm() { p.Lea(p.term, p.term.Index(p.stride, 4)) }

// twice applies a transform along both sides of a square, through the scratch. Load is called in
// row-major order, and store gets the result's rows and columns.
func (p *patch) twice(span int, apply transform, load func(v vec.V, i int), store func(v vec.V, row, column int)) {
	side := 0
	for row := range span {
		p.Scope(func() {
			in := p.Vs(span)
			for column, v := range in {
				load(v, row*span+column)
			}
			out := apply(p.Kernel, in)
			for column, v := range out {
				p.Store(p.scratch.At((column*span+row)*p.Bytes), v)
			}
			side = len(out)
		})
	}
	for column := range side {
		p.Scope(func() {
			in := p.Vs(span)
			for row, v := range in {
				p.Load(v, p.scratch.At((column*span+row)*p.Bytes))
			}
			for row, v := range apply(p.Kernel, in) {
				store(v, row, column)
			}
		})
	}
}

func transformInput(k *vec.Kernel, span int, apply transform) {
	eachChannelVector(k, func(p *patch) {
		r, below, rowStride := k.R(), k.R(), k.Copy(p.stride)
		k.MulInt(rowStride, span)
		p.twice(span, apply, func(v vec.V, i int) {
			k.Load(v, p.pixel(r, "Pixels[%d]", i))
		}, func(v vec.V, row, _ int) {
			if row == 0 {
				k.Set(below, p.term)
				p.nextTerm()
			} else {
				k.Lea(below, below.Index(rowStride, 4))
			}
			k.Store(below.At(0), v)
		})
	})
}

func transformOutput(k *vec.Kernel, m int, apply transform) {
	lo, hi, residual := k.Float("p.Lo"), k.Float("p.Hi"), k.Int("p.Residual[0]")
	channels := func(addResidual bool) {
		eachChannelVector(k, func(p *patch) {
			r := k.R()
			bias := k.Hold(p.pixel(r, "Bias"))
			p.twice(m+2, apply, func(v vec.V, _ int) {
				k.Load(v, p.term.At(0))
				p.nextTerm()
			}, func(v vec.V, row, column int) {
				if k.Add(v, v, bias); addResidual {
					k.Add(v, v, p.pixel(r, "Residual[%d]", row*m+column))
				}
				k.Clamp(v, lo, hi)
				k.Store(p.pixel(r, "Pixels[%d]", row*m+column), v)
			})
		})
	}
	k.IfElse(residual, vec.EQ, 0, func() { channels(false) }, func() { channels(true) })
}

// butterfly returns a+b in a new register, and a-b in a's.
func butterfly(k *vec.Kernel, a, b vec.V) (sum, difference vec.V) {
	sum = k.V()
	k.Add(sum, a, b)
	k.Sub(a, a, b)
	return sum, a
}

func inputF2(k *vec.Kernel, d []vec.V) []vec.V {
	k.Sub(d[0], d[0], d[2])
	k.Sub(d[3], d[3], d[1])
	sum, difference := butterfly(k, d[2], d[1])
	return []vec.V{d[0], sum, difference, d[3]}
}

func outputF2(k *vec.Kernel, m []vec.V) []vec.V {
	sum, difference := butterfly(k, m[1], m[2])
	k.Add(sum, sum, m[0])
	k.Add(difference, difference, m[3])
	return []vec.V{sum, difference}
}

// F4's points are ±nearPoint and ±farPoint.
const nearPoint, farPoint = math.Sqrt2 / 2, math.Sqrt2

func inputF4(k *vec.Kernel, d []vec.V) []vec.V {
	k.Add(d[0], d[0], d[4])
	k.FMA(d[0], d[2], vec.Const(-2.5))
	k.Add(d[5], d[5], d[1])
	k.FMA(d[5], d[3], vec.Const(-2.5))
	// The rows for a point and its negative share an even part and an odd one.
	pair := func(even, odd vec.V, otherSquared, point float32) (plus, minus vec.V) {
		k.FNMA(even, d[2], vec.Const(otherSquared))
		k.FNMA(odd, d[1], vec.Const(otherSquared))
		plus = k.Hold(even)
		k.FMA(plus, odd, vec.Const(point))
		k.FNMA(even, odd, vec.Const(point))
		return plus, even
	}
	r1, r2 := pair(k.Hold(d[4]), k.Hold(d[3]), 2, nearPoint)
	r3, r4 := pair(d[4], d[3], 0.5, farPoint)
	return []vec.V{d[0], r1, r2, r3, r4, d[5]}
}

func outputF4(k *vec.Kernel, m []vec.V) []vec.V {
	nearEven, nearOdd := butterfly(k, m[1], m[2])
	farEven, farOdd := butterfly(k, m[3], m[4])
	k.Add(m[0], m[0], nearEven)
	k.Add(m[0], m[0], farEven)
	k.Mul(m[2], nearOdd, vec.Const(nearPoint))
	k.FMA(m[2], farOdd, vec.Const(farPoint))
	k.Mul(m[4], nearEven, vec.Const(0.5))
	k.FMA(m[4], farEven, vec.Const(2))
	k.FMA(m[5], nearOdd, vec.Const(nearPoint/2))
	k.FMA(m[5], farOdd, vec.Const(2*farPoint))
	return []vec.V{m[0], m[2], m[4], m[5]}
}
