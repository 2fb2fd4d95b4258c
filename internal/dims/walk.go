package dims

// A Walker visits the rows of a shape in up to three strided operands at once. It is the loop
// behind broadcasting, transposing, slicing and reducing. Dimensions that are contiguous in every
// operand are merged, so rows are as long as they can be.
type Walker struct {
	Rows   int    // how many there are; 0 if the shape is empty
	RowLen int    // elements in each
	Step   [3]int // each operand's stride within a row
	outer  []walkDim
}

type walkDim struct {
	size   int
	stride [3]int
}

// NewWalker takes one list of strides for each operand. They may be zero or negative.
func NewWalker(shape Shape, strides ...[]int) *Walker {
	if shape.Len() == 0 {
		return &Walker{}
	}
	var merged []walkDim // innermost first
	for axis := len(shape) - 1; axis >= 0; axis-- {
		d := walkDim{size: shape[axis]}
		for i, s := range strides {
			d.stride[i] = s[axis]
		}
		switch last := len(merged) - 1; {
		case d.size == 1:
		case last >= 0 && d.stride == merged[last].span():
			merged[last].size *= d.size
		default:
			merged = append(merged, d)
		}
	}
	if len(merged) == 0 {
		return &Walker{Rows: 1, RowLen: 1, Step: [3]int{1, 1, 1}}
	}
	return &Walker{Rows: shape.Len() / merged[0].size, RowLen: merged[0].size, Step: merged[0].stride, outer: merged[1:]}
}

func (d walkDim) span() [3]int {
	return [3]int{d.size * d.stride[0], d.size * d.stride[1], d.size * d.stride[2]}
}

// Walk calls visit with each operand's offset to the start of rows lo to hi, in row-major order.
// It allocates nothing, and may be called from several threads at once.
func (w *Walker) Walk(lo, hi int, visit func(a, b, c int)) {
	if len(w.outer) == 0 {
		if lo < hi {
			visit(0, 0, 0)
		}
		return
	}
	inner := w.outer[0]
	for lo < hi {
		var a, b, c int
		rest := lo
		for _, d := range w.outer {
			i := rest % d.size
			rest /= d.size
			a, b, c = a+i*d.stride[0], b+i*d.stride[1], c+i*d.stride[2]
		}
		for end := min(hi, lo-lo%inner.size+inner.size); lo < end; lo++ {
			visit(a, b, c)
			a, b, c = a+inner.stride[0], b+inner.stride[1], c+inner.stride[2]
		}
	}
}
