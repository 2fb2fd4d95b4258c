package integer

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/isa"
	"github.com/runnel-ml/runnel/internal/mem"
	"github.com/runnel-ml/runnel/internal/pool"
)

// Operands are the memory of one run. Dst and Scratch must overlap nothing else.
type Operands struct{ Dst, Src, Residual, Scratch []byte }

// A Plan is a Conv fitted to one input shape. It runs one call at a time.
//
// A task computes some panels for a band, which is some lines of one image. If the input needs a
// border or widening, the thread first stages the band's input in a buffer of its own.
type Plan struct {
	conv *Conv
	Shape
	bands, panels split
	stream        bool // the weights come from memory, so fetch them ahead

	width  int // pixels in a line of the input, as the kernel reads it
	buffer int // bytes for each thread, or 0 if the input is read where it is
	staged []stagedBand
	rows   []row // of the tallest band
	taps   []int

	job      *pool.Job
	operands Operands
}

// A stagedBand is what a thread's buffer holds.
type stagedBand struct {
	index int
	_     [mem.Align]byte
}

// Plan fits c to a shape that is not empty.
func (c *Conv) Plan(s Shape) (*Plan, error) {
	if min(s.Batch, s.In[0], s.In[1], s.Out[0], s.Out[1]) < 1 || min(s.Before[0], s.Before[1]) < 0 {
		return nil, errs.Inputf("integer: got shape %+v, want positive sizes", s)
	}
	if err := checkSize(dims.Shape{s.Batch, s.In[0], s.In[1], c.In}, dims.Shape{s.Batch, s.Out[0], s.Out[1], c.Out},
		dims.Shape{c.reach(0, s.Out[0]), c.reach(1, s.Out[1]), c.In}); err != nil {
		return nil, err
	}
	if one := [2]int{1, 1}; c.Window == one && c.Strides == one && s.Before == [2]int{} && s.In == s.Out {
		s.In = [2]int{s.Batch * s.In[0] * s.In[1], 1} // so that a band may end anywhere
		s.Batch, s.Out = 1, s.In
	}
	s.Threads = pool.Threads(s.Threads)
	p := &Plan{conv: c, Shape: s, width: s.In[1]}
	p.divide()
	size := c.inputSize()
	if s.Before != [2]int{} || c.reach(0, s.Out[0]) > s.In[0] || c.reach(1, s.Out[1]) > s.In[1] || size > 1 || c.overreads() {
		p.width = c.reach(1, s.Out[1])
		p.buffer = dims.RoundUp(c.reach(0, p.bands.largest())*p.width*c.In*size, mem.Align) + mem.Align
	}
	pixel := func(y, x int) int { return (y*p.width + x) * c.In * size }
	p.rows = make([]row, 0, p.bands.largest()*s.Out[1])
	for y := range p.bands.largest() {
		for x := range s.Out[1] {
			p.rows = append(p.rows, row{int32(pixel(y*c.Strides[0], x*c.Strides[1])), int32(len(p.rows) * c.Out)})
		}
	}
	for tap := range c.taps {
		element := tap * c.tapPixels
		p.taps = append(p.taps, pixel(element/c.Window[1]*c.Dilations[0], element%c.Window[1]*c.Dilations[1]))
	}
	p.job = pool.NewJob(s.Threads, s.Batch*p.bands.parts*p.panels.parts, p.task)
	p.staged = make([]stagedBand, p.job.Threads())
	return p, nil
}

// reach returns the inputs that so many outputs cover along a dimension.
func (c *Conv) reach(d, outputs int) int {
	return (outputs-1)*c.Strides[d] + (c.Window[d]-1)*c.Dilations[d] + 1
}

// overreads reports whether the kernel looks beyond a pixel's last input.
func (c *Conv) overreads() bool {
	if c.depthwise() {
		return c.In%c.set.lanes != 0
	}
	return c.tapInputs%stepBytes != 0
}

// taskSteps is the work, in steps on one vector, that repays a task's overhead many times.
const taskSteps = 16 << 10

// divide cuts the work into tasks. Weights that stay in the second-level cache are passed over by
// short bands. Larger ones are streamed past as much of the input as that cache can hold.
func (p *Plan) divide() {
	c, lines, unit := p.conv, p.Out[0], 1
	if p.Out[1] == 1 {
		unit = c.set.height
	}
	pixels := lines * p.Out[1]
	pixelSteps := (c.steps() + 8) * dims.CeilDiv(c.Out, c.set.lanes) // a sum takes about 8 to finish
	if c.Size() <= isa.L2()/4 && p.Batch*pixels >= 32*c.set.height*p.Threads || c.depthwise() {
		band := max(8*c.set.height, taskSteps/pixelSteps)
		p.bands = splitInto(lines, dims.RoundUp(dims.CeilDiv(pixels, band), dims.CeilDiv(p.Threads, p.Batch)), unit)
		p.panels = splitInto(len(c.panels), 1, 1)
		return
	}
	p.stream = true
	lineBytes := p.In[1] * c.Strides[0] * c.In * c.inputSize()
	p.bands = splitInto(lines, dims.CeilDiv(lines, max(1, isa.L2()/2/lineBytes)), unit)
	// Two threads should not write one cache line.
	together := max(1, mem.Align/c.Output.Size()/c.set.width)
	p.panels = splitInto(len(c.panels), max(pixels/p.bands.parts, c.set.height)*(pixelSteps/64)/(taskSteps/64), together)
	if tasks := p.Batch * p.panels.parts; tasks*p.bands.parts < 2*p.Threads {
		p.bands = splitInto(lines, max(p.bands.parts, min(dims.CeilDiv(2*p.Threads, tasks), pixels/(4*c.set.height))), unit)
	}
}

// Scratch returns how many bytes Operands.Scratch must have.
func (p *Plan) Scratch() int { return p.buffer * len(p.staged) }

// Operations returns the multiplications and additions of a run.
func (p *Plan) Operations() int64 {
	return 2 * int64(p.Batch*p.Out[0]*p.Out[1]*p.conv.Out) * int64(p.conv.depth())
}

// Run computes o.Dst. It panics if an operand is too short.
func (p *Plan) Run(o Operands) {
	c := p.conv
	outputs := p.Batch * p.Out[0] * p.Out[1] * c.Out
	_, _ = o.Dst[outputs*c.Output.Size()-1], o.Src[p.Batch*p.In[0]*p.In[1]*c.In-1]
	if c.Residual != nil {
		_ = o.Residual[outputs*c.Residual.Size()-1]
	}
	for i := range p.staged {
		p.staged[i].index = -1
	}
	p.operands = o
	p.job.Run()
	p.operands = Operands{}
}

func (p *Plan) task(task, thread int) {
	c, o, band := p.conv, &p.operands, task/p.panels.parts
	image := band / p.bands.parts
	lo, hi := p.bands.part(band % p.bands.parts)
	line, top := p.In[1]*c.In, lo*c.Strides[0]-p.Before[0]
	in := o.Src[image*p.In[0]*line:][:p.In[0]*line]
	if p.buffer == 0 {
		in = in[top*line:]
	} else {
		buffer := o.Scratch[thread*p.buffer:][:p.buffer]
		if p.staged[thread].index != band {
			p.staged[thread].index = band
			p.stage(buffer, in, top, c.reach(0, hi-lo))
		}
		in = buffer
	}
	rows, start := p.rows[:(hi-lo)*p.Out[1]], (image*p.Out[0]+lo)*p.Out[1]*c.Out
	t := c.template
	t.taps = &p.taps[0]
	t.tapsEnd = uintptr(unsafe.Pointer(t.taps)) + uintptr(len(p.taps))*unsafe.Sizeof(*t.taps)
	first, end := p.panels.part(task % p.panels.parts)
	for i := first; i < end; i++ {
		panel := &c.panels[i]
		t.in, t.weights = &in[panel.channel*c.inputSize()], &panel.weights[0]
		t.offsets, t.scales, t.biases = &c.offsets[panel.first], &c.scales[panel.first], &c.biases[panel.first]
		t.vectors = int(uint32(panel.columns+c.set.lanes-1) / uint32(c.set.lanes))
		t.tail = panel.columns - (t.vectors-1)*c.set.lanes
		if t.out = &o.Dst[(start+panel.first)*c.Output.Size()]; c.Residual != nil {
			t.residual = &o.Residual[(start+panel.first)*c.Residual.Size()]
		}
		t.ahead, t.aheadStep = uintptr(unsafe.Pointer(t.weights)), 0
		if p.stream && i+1 < len(c.panels) {
			t.ahead += uintptr(len(panel.weights))
			t.aheadStep = min(mem.Align, dims.CeilDiv(len(panel.weights)/c.steps(), dims.CeilDiv(len(rows), c.set.height)))
		}
		c.set.run(&t, rows)
	}
	if c.Curve != nil {
		from, to := c.panels[first].first, c.panels[end-1].first+c.panels[end-1].columns
		for _, r := range rows {
			c.Curve(mem.Cast[float32](o.Dst)[start+int(r.out):][from:to])
		}
	}
}

// stage copies so many lines of an image, from top, with the code for zero around them.
func (p *Plan) stage(buffer, image []byte, top, lines int) {
	if p.conv.inputSize() == 1 {
		stageAs(p, buffer, image, top, lines, func(dst, src []uint8) { copy(dst, src) })
		return
	}
	stageAs(p, mem.Cast[uint16](buffer), image, top, lines, func(dst []uint16, src []uint8) {
		if len(dst) >= 2*block {
			widen(dst, src[:len(dst)])
		} else {
			widenGo(dst, src)
		}
	})
}

func stageAs[T uint8 | uint16](p *Plan, dst []T, image []uint8, top, lines int, move func(dst []T, src []uint8)) {
	channels, zero := p.conv.In, T(p.conv.Input.Zero)
	line, left := p.width*channels, min(p.Before[1], p.width)*channels
	used, stride := min(line-left, p.In[1]*channels), p.In[1]*channels
	first, end := max(top, 0), min(top+lines, p.In[0])
	if used == line && line == stride && first < end { // the lines are one run
		left, used, end = 0, (end-first)*line, first+1
	}
	filled := 0
	for y := first; y < end; y++ {
		at := (y-top)*line + left
		fill(dst[filled:at], zero)
		move(dst[at:at+used], image[y*stride:])
		filled = at + used
	}
	fill(dst[filled:lines*line], zero)
}

func fill[T uint8 | uint16](dst []T, x T) {
	if x == 0 || len(dst) == 0 {
		clear(dst)
		return
	}
	dst[0] = x
	for n := 1; n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}
