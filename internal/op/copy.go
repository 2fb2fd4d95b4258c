package op

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/value"
)

// A Region places the elements of some shape in a Value. Strides may be zero or negative.
type Region struct {
	Value   *value.Value
	Offset  int
	Strides []int
}

// Whole returns the Region that is all of v, in row-major order.
func Whole(v *value.Value) Region { return Region{Value: v, Strides: v.Shape.Strides()} }

// A Copier moves the elements of a shape between two regions, for any dtype. It sees the shape
// as a stack of planes, which it cuts into tiles that fit the cache and shares among threads.
type Copier struct {
	// Dst and Src may have their Offset changed between runs.
	Dst, Src Region

	planes       *dims.Walker
	plane        value.Grid
	rows, cols   int // of a tile
	down, across int // tiles in a plane
	parallel     Run // nil if the copy is too small to share
}

// transposeTile is the side of a tile that is read by columns. Its cache lines stay in L1.
const transposeTile = 64

// NewCopier plans a copy. No element of dst may be named twice, or be in src.
func NewCopier(f Frame, shape dims.Shape, dst, src Region) *Copier {
	c := &Copier{Dst: dst, Src: src}
	if shape.Len() == 0 {
		return c
	}
	row := dims.NewWalker(shape, dst.Strides, src.Strides)
	outer := len(shape)
	for n := 1; n < row.RowLen; n *= shape[outer] {
		outer--
	}
	shape, to, from := shape[:outer], dst.Strides, src.Strides
	transposing := row.Step[1] > 1 && slices.Contains(from[:outer], 1)
	if transposing {
		shape, to, from = inSourceOrder(shape, to, from)
	}
	c.planes = dims.NewWalker(shape, to, from)
	c.plane = value.Grid{
		Rows: c.planes.RowLen, DstRow: c.planes.Step[0], SrcRow: c.planes.Step[1],
		Cols: row.RowLen, DstCol: row.Step[0], SrcCol: row.Step[1],
	}

	c.cols = min(c.plane.Cols, taskCost)
	if transposing {
		c.cols = min(c.cols, max(transposeTile, transposeTile*transposeTile/c.plane.Rows))
	}
	c.rows = min(c.plane.Rows, dims.CeilDiv(taskCost/4, c.cols))
	c.down, c.across = dims.CeilDiv(c.plane.Rows, c.rows), dims.CeilDiv(c.plane.Cols, c.cols)
	if c.planes.Rows*c.plane.Rows*c.plane.Cols > taskCost {
		c.parallel = Parallel(f, c.tiles(), c.rows*c.cols, c.copyTiles)
	}
	return c
}

// inSourceOrder sorts dimensions so that the source's densest is last, and so joins the plane.
func inSourceOrder(shape dims.Shape, dst, src []int) (dims.Shape, []int, []int) {
	order := make([]int, len(shape))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(src[b], src[a]) })
	return Permuted(shape, order), Permuted(dst, order), Permuted(src, order)
}

// Run copies.
func (c *Copier) Run() error {
	if c.parallel != nil {
		return c.parallel()
	}
	if c.planes != nil {
		c.copyTiles(0, c.tiles())
	}
	return nil
}

func (c *Copier) tiles() int { return c.planes.Rows * c.down * c.across }

func (c *Copier) copyTiles(lo, hi int) {
	perPlane := c.down * c.across
	tile := lo % perPlane
	c.planes.Walk(lo/perPlane, dims.CeilDiv(hi, perPlane), func(to, from, _ int) {
		for ; tile < perPlane && lo < hi; tile, lo = tile+1, lo+1 {
			g, row, col := c.plane, 0, 0
			if tile > 0 {
				row, col = tile/c.across*c.rows, tile%c.across*c.cols
			}
			g.Rows, g.Cols = min(c.rows, g.Rows-row), min(c.cols, g.Cols-col)
			value.CopyGrid(
				c.Dst.Value, c.Dst.Offset+to+row*g.DstRow+col*g.DstCol,
				c.Src.Value, c.Src.Offset+from+row*g.SrcRow+col*g.SrcCol, g)
		}
		tile = 0
	})
}

// Sequence returns a Run that calls each of runs in turn, skipping those that are nil.
func Sequence(runs ...Run) Run {
	return func() error {
		for _, run := range runs {
			if run == nil {
				continue
			}
			if err := run(); err != nil {
				return err
			}
		}
		return nil
	}
}
