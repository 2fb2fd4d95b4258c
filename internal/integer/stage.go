package integer

import "github.com/runnel-ml/runnel/internal/mem"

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
