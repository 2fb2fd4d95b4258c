package vec

import "math"

// A Target is an instruction set.
type Target struct {
	Name  string // as in package isa, and the suffix of function names
	Lanes int    // floats in a vector
	Bytes int    // bytes in a vector
	Regs  int    // vector registers
	arch  string
}

// The targets.
var (
	AVX2   = Target{"AVX2", 8, 32, 16, "amd64"}
	AVX512 = Target{"AVX512", 16, 64, 32, "amd64"}
	NEON   = Target{"NEON", 4, 16, 32, "arm64"}
)

// An Operand is the last source of a vector instruction: a V, the vector at an Addr, or the result
// of Splat, Const, Bits or V.Lane. AVX-512 takes them all directly. AVX2 borrows a register for a
// Splat, and NEON for whatever is in memory.
type Operand interface{ operand() }

// An Int is the source of an integer instruction: an R, an int, or the Addr of 64 bits.
type Int any

// V is a vector register.
type V struct{ n int }

// R is a general register of 64 bits. There are 14 on x86 and 23 on arm64.
type R struct{ n int }

// A Mask is a truth value for each lane. It takes one of 7 mask registers on AVX-512, and a V elsewhere.
type Mask struct{ n int }

// A Tail is a number of leading lanes. It takes a Mask on x86, and an R on NEON.
type Tail struct{ n int }

// An Addr is a place in memory.
type Addr struct {
	base, index R
	scale       int // 0 if there is no index
	offset      int
	argument    string // if set, offset is from the frame pointer
}

type (
	splat    struct{ Addr }
	constant uint32
	lane     struct {
		v V
		i int
	}
)

func (V) operand()        {}
func (Addr) operand()     {}
func (constant) operand() {}
func (lane) operand()     {}

// At is the address r+offset.
func (r R) At(offset int) Addr { return Addr{base: r, offset: offset} }

// Index is the address r+index*scale, for a scale of 1, 2, 4 or 8.
func (r R) Index(index R, scale int) Addr { return Addr{base: r, index: index, scale: scale} }

// Plus is the address a+offset.
func (a Addr) Plus(offset int) Addr {
	a.offset += offset
	return a
}

// Splat is the float at a, in every lane.
func Splat(a Addr) Operand { return splat{a} }

// Const is x in every lane.
func Const(x float32) Operand { return constant(math.Float32bits(x)) }

// Bits is a bit pattern in every lane.
func Bits(x uint32) Operand { return constant(x) }

// Lane is lane i of v in every lane. It is for NEON only, where Mul, FMA and FNMA take it directly.
func (v V) Lane(i int) Operand { return lane{v, i} }

// A Cond is a comparison. Integers are signed, and a NaN satisfies only NE.
type Cond int

// The comparisons.
const (
	EQ Cond = iota
	NE
	LT
	GE
	GT
	LE
)

func (c Cond) negated() Cond { return c ^ 1 }

// A Label is a place in a kernel's code.
type Label string

// A Cache is a level to prefetch into.
type Cache int

// The levels.
const (
	L1 Cache = iota
	L2
)
