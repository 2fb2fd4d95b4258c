package mem

import "slices"

// A Tenant needs some bytes of an arena from one step to another, both included.
type Tenant struct {
	Size, First, Last int
	Offset            int // set by LayOut
}

// LayOut gives each tenant, largest first, the lowest offset that is free throughout its life.
// It reorders the list, and returns the bytes spanned.
func LayOut(tenants []*Tenant) (size int) {
	slices.SortStableFunc(tenants, func(a, b *Tenant) int { return b.Size - a.Size })
	byOffset := make([]*Tenant, 0, len(tenants))
	for _, t := range tenants {
		t.Offset = 0
		for _, other := range byOffset {
			if other.Offset >= t.Offset+t.Size {
				break
			}
			if other.First <= t.Last && t.First <= other.Last {
				t.Offset = max(t.Offset, other.Offset+other.Size)
			}
		}
		at, _ := slices.BinarySearchFunc(byOffset, t, func(a, b *Tenant) int { return a.Offset - b.Offset })
		byOffset = slices.Insert(byOffset, at, t)
		size = max(size, t.Offset+t.Size)
	}
	return size
}
