package kernels

import "github.com/runnel-ml/runnel/internal/dims"

// A split divides n items into parts whose sizes differ by one unit at most.
type split struct{ n, parts, unit int }

// splitBy makes as few parts as will keep each to about limit items, in multiples of unit.
func splitBy(n, limit, unit int) split {
	return split{n, dims.CeilDiv(dims.CeilDiv(n, unit), max(1, limit/unit)), unit}
}

// atLeast adds parts, if there are enough units, until there are so many.
func (s split) atLeast(parts int) split {
	s.parts = min(max(s.parts, parts), dims.CeilDiv(s.n, s.unit))
	return s
}

func (s split) part(i int) (lo, hi int) {
	units := int64(dims.CeilDiv(s.n, s.unit))
	return int(int64(i)*units/int64(s.parts)) * s.unit, min(s.n, int(int64(i+1)*units/int64(s.parts))*s.unit)
}

func (s split) largest() int {
	return min(s.n, dims.CeilDiv(dims.CeilDiv(s.n, s.unit), max(1, s.parts))*s.unit)
}

// A slice is one of some equal parts of a task.
type slice struct{ index, of int }

// within returns the slice's items among those from lo to hi, in multiples of unit.
func (s slice) within(lo, hi, unit int) (first, end int) {
	if s.of == 1 {
		return lo, hi
	}
	first, end = split{hi - lo, s.of, unit}.part(s.index)
	return lo + first, lo + end
}

// balanced is parallel for equal tasks that can be sliced. Those left over after every thread has had
// the same number are sliced so that no thread waits for a whole one.
func (p *Plan) balanced(tasks int, work func(task int, s slice, thread int)) {
	whole, left := tasks/p.threads, tasks%p.threads
	if whole == 0 || left == 0 || 2*left > p.threads {
		p.parallel(tasks, func(task, thread int) { work(task, slice{0, 1}, thread) })
		return
	}
	slices := min(p.threads/left, 4)
	p.parallel(p.threads*(whole+1), func(i, thread int) {
		if share, nth := i/(whole+1), i%(whole+1); nth < whole {
			work(share*whole+nth, slice{0, 1}, thread)
		} else if share < left*slices {
			work(p.threads*whole+share/slices, slice{share % slices, slices}, thread)
		}
	})
}
