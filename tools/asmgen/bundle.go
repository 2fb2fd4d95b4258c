package main

import (
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/vec"
)

// A bundle is several vectors that go through a formula in step. Interleaving them hides the
// latency of its long chain of instructions, and loads each constant once for all.
type bundle struct {
	k *vec.Kernel
	v []vec.V
}

// A term is a bundle, or something that all its vectors share: a float64 or a vec.Operand.
type term any

var (
	add, sub, mul, div = (*vec.Kernel).Add, (*vec.Kernel).Sub, (*vec.Kernel).Mul, (*vec.Kernel).Div
	fma, fnma          = (*vec.Kernel).FMA, (*vec.Kernel).FNMA
	lesser, greater    = (*vec.Kernel).Min, (*vec.Kernel).Max
	and, or            = (*vec.Kernel).And, (*vec.Kernel).Or
)

// registers returns a register holding t for each vector of b. It may take one.
func (b bundle) registers(t term) []vec.V {
	switch t := t.(type) {
	case bundle:
		return t.v
	case float64:
		return b.registers(vec.Const(float32(t)))
	case vec.V:
		return slices.Repeat([]vec.V{t}, len(b.v))
	}
	return b.registers(b.k.Hold(t.(vec.Operand)))
}

// fresh returns a bundle of new registers.
func (b bundle) fresh() bundle { return bundle{b.k, b.k.Vs(len(b.v))} }

func (b bundle) free() { b.k.Free(b.v) }

// each calls write for every vector, in a Scope of its own.
func (b bundle) each(write func(i int, v vec.V)) bundle {
	for i, v := range b.v {
		b.k.Scope(func() { write(i, v) })
	}
	return b
}

// set makes b the result of x op y.
func (b bundle) set(op instruction, x, y term) bundle {
	b.k.Scope(func() {
		x, y := b.registers(x), b.registers(y)
		b.each(func(i int, v vec.V) { op(b.k, v, x[i], y[i]) })
	})
	return b
}

// copy makes b equal to x.
func (b bundle) copy(x bundle) bundle {
	return b.each(func(i int, v vec.V) { b.k.Load(v, x.v[i]) })
}

// apply makes b the result of b op y.
func (b bundle) apply(op instruction, y term) bundle { return b.set(op, b, y) }

// mulAdd makes b the result of x*y + z.
func (b bundle) mulAdd(x, y, z term) bundle {
	b.k.Scope(func() {
		x, y, z := b.registers(x), b.registers(y), b.registers(z)
		b.each(func(i int, v vec.V) { b.k.MulAdd(v, x[i], y[i], z[i]) })
	})
	return b
}

// atLeast makes b the greater of x and limit, keeping NaNs.
func (b bundle) atLeast(x bundle, limit float64) bundle { return b.set(greater, limit, x) }

// atMost makes b the lesser of x and limit, keeping NaNs.
func (b bundle) atMost(x bundle, limit float64) bundle { return b.set(lesser, limit, x) }

// replace sets b to with, in the lanes where x cond limit.
func (b bundle) replace(x bundle, cond vec.Cond, limit float32, with term) bundle {
	b.k.Scope(func() {
		with := b.registers(with)
		b.each(func(i int, v vec.V) { b.k.Select(v, b.k.Compare(x.v[i], cond, vec.Const(limit)), with[i], v) })
	})
	return b
}

// polynomial returns c[0] + c[1]*b + c[2]*b² ... in new registers.
func (b bundle) polynomial(c ...float64) bundle {
	last := len(c) - 1
	p := b.fresh().mulAdd(c[last], b, c[last-1])
	for _, coefficient := range slices.Backward(c[:last-1]) {
		if b.k.Target != vec.NEON {
			p.mulAdd(p, b, coefficient)
			continue
		}
		// NEON's multiply-add overwrites the addend, so each step moves on to new registers.
		next := p.fresh().each(func(_ int, v vec.V) { b.k.Load(v, vec.Const(float32(coefficient))) }).set(fma, p, b)
		p.free()
		p = next
	}
	return p
}
