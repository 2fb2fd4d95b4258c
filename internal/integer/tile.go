package integer

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/isa"
)

// A row is where one pixel is read, in bytes from tile.in, and written, in elements from tile.out.
type row struct{ in, out int32 }

// A method is how a tile multiplies. Each has its own layout of the weights.
type method int

const (
	// dotBytes takes four inputs at a step, and has the four weights of each column together.
	dotBytes method = iota
	// dotShorts takes two inputs, which have been widened to 16 bits. Unlike x86's instruction for
	// pairs of bytes, it cannot saturate.
	dotShorts
	// perChannel takes an input for each column, and reads whole vectors. Weights are int32s.
	perChannel
	perChannelVNNI
)

// stepBytes is the input that a product takes from a row at each step.
const stepBytes = 4

// A kind is the type of an operand's elements.
type kind int

const (
	absent kind = iota
	codes
	floats
)

func (c Coding) kind() kind {
	if c == Float {
		return floats
	}
	return codes
}

// A tile describes the work on one panel of columns, which is to store
//
//	scale·(offset + in·weights) + bias + residualScale·residual
//
// for each row. The kernels check no bounds.
type tile struct {
	method  method
	in      *byte
	taps    *int // offsets from a row's start, each followed by depth bytes; like the rows, not on a stack
	tapsEnd uintptr
	depth   int

	// These are padded to whole vectors.
	weights        *byte
	offsets        *int32
	scales, biases *float32
	vectors, tail  int // in a row, and lanes in the last

	out, residual         *byte
	outKind, residualKind kind
	raise, lower          int // 1 to apply lo, and hi. Unless lowered, a code must fit an int32
	lo, hi, residualScale float32

	// ahead is prefetched into the second-level cache, aheadStep bytes for each step,
	// so that the next weights arrive from memory while these are at work.
	ahead     uintptr
	aheadStep int

	rows    *row
	rowsEnd uintptr
	height  int // of each group of rows
}

// A set is the kernels of one instruction set.
type set struct {
	isa             isa.ISA
	lanes           int // columns in a vector
	width, height   int // most columns and rows in registers at once
	dots, depthwise method
}

// activeSet may be told to do without the instructions that multiply bytes.
func activeSet(dotsBytes bool) set {
	s := set{isa.Active(), plainLanes, 16, 4, dotBytes, perChannel}
	switch {
	case s.isa >= isa.AVX512:
		s.lanes, s.width, s.height = 16, 64, 6
	case s.isa == isa.AVX2:
		s.lanes, s.height = 8, 6
	case s.isa == isa.NEON:
		s.height = 5
	default:
		return s
	}
	if !dotsBytes {
		s.dots = dotShorts
	} else if s.isa == isa.AVX512VNNI {
		s.depthwise = perChannelVNNI
	}
	return s
}

// run divides the rows into groups whose heights differ by one at most.
func (s *set) run(t *tile, rows []row) {
	for groups := int(uint32(len(rows)+s.height-1) / uint32(s.height)); groups > 0; {
		t.height = int(uint32(len(rows)+groups-1) / uint32(groups))
		count := len(rows) - (t.height-1)*groups
		t.rows = &rows[0]
		t.rowsEnd = uintptr(unsafe.Pointer(t.rows)) + uintptr(count*t.height)*unsafe.Sizeof(*t.rows)
		runTile(t)
		rows, groups = rows[count*t.height:], groups-count
	}
}

const plainLanes = 4

// runTileGo defines what the assembly computes.
func runTileGo(t *tile) {
	taps, width := until(t.taps, t.tapsEnd), t.vectors*plainLanes
	for _, r := range until(t.rows, t.rowsEnd) {
		var sums [16]int32
		copy(sums[:], unsafe.Slice(t.offsets, width))
		for i, tap := range taps {
			if t.method == perChannel {
				weights := elements[int32](t.weights, i*width, width)
				for c, x := range elements[uint8](t.in, int(r.in)+tap, width) {
					sums[c] += int32(x) * weights[c]
				}
			} else {
				dot(sums[:width], elements[uint8](t.in, int(r.in)+tap, t.depth), elements[[4]int8](t.weights, i*t.depth/4*width, t.depth/4*width))
			}
		}
		t.finish(sums[:width-plainLanes+t.tail], int(r.out))
	}
}

func dot(sums []int32, in []uint8, weights [][4]int8) {
	for ; len(in) >= 4; in, weights = in[4:], weights[len(sums):] {
		a, b, c, d := int32(in[0]), int32(in[1]), int32(in[2]), int32(in[3])
		for i := range weights[:len(sums)] {
			w := &weights[i]
			sums[i] += a*int32(w[0]) + b*int32(w[1]) + c*int32(w[2]) + d*int32(w[3])
		}
	}
}

func (t *tile) finish(sums []int32, at int) {
	scales, biases := unsafe.Slice(t.scales, len(sums)), unsafe.Slice(t.biases, len(sums))
	for c, sum := range sums {
		y := fma(float32(sum), scales[c], biases[c])
		if t.residualKind == codes {
			y = fma(float32(elements[uint8](t.residual, at+c, 1)[0]), t.residualScale, y)
		} else if t.residualKind == floats {
			y = fma(elements[float32](t.residual, at+c, 1)[0], t.residualScale, y)
		}
		if y = min(max(y, t.lo), t.hi); t.outKind == codes {
			elements[uint8](t.out, at+c, 1)[0] = nearest(y)
		} else {
			elements[float32](t.out, at+c, 1)[0] = y
		}
	}
}

func elements[T any](base *byte, first, n int) []T {
	return unsafe.Slice((*T)(unsafe.Add(unsafe.Pointer(base), first*int(unsafe.Sizeof(*new(T))))), n)
}

func until[T any](first *T, end uintptr) []T {
	return unsafe.Slice(first, (end-uintptr(unsafe.Pointer(first)))/unsafe.Sizeof(*first))
}
