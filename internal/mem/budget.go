package mem

import (
	"cmp"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/errs"
)

// A Budget counts the bytes that one model holds. It is safe for concurrent use.
type Budget struct {
	Limit  int64   // 0 for none
	Name   string  // of the limit, in errors
	Parent *Budget // if set, counts the same bytes along with those of its other children
	used   atomic.Int64
}

// Reserve counts n more bytes, unless they would pass the limit.
func (b *Budget) Reserve(n int) error {
	if used := b.used.Add(int64(n)); b.Limit > 0 && used > b.Limit {
		b.used.Add(-int64(n))
		return errs.Limitf("%d bytes on top of %d in use would pass %s of %d", n, used-int64(n), cmp.Or(b.Name, "the memory limit"), b.Limit)
	}
	if b.Parent == nil {
		return nil
	}
	err := b.Parent.Reserve(n)
	if err != nil {
		b.used.Add(-int64(n))
	}
	return err
}

// Admit refuses something that alone would pass the limit, or that the system cannot Afford.
// It counts nothing, and so suits what the collector owns and what will be reserved later.
func (b *Budget) Admit(bytes float64) error {
	if b.Limit > 0 && bytes > float64(b.Limit) {
		return errs.Limitf("%.0f bytes would pass %s of %d", bytes, cmp.Or(b.Name, "the memory limit"), b.Limit)
	}
	return Afford(bytes)
}

// Release undoes Reserve.
func (b *Budget) Release(n int) {
	for ; b != nil; b = b.Parent {
		b.used.Add(-int64(n))
	}
}

// Used returns the bytes counted.
func (b *Budget) Used() int64 { return b.used.Load() }

// Alloc returns a Block that counts against b.
func (b *Budget) Alloc(n int) (Block, error) {
	if err := b.Reserve(n); err != nil {
		return Block{}, err
	}
	block, err := Alloc(n)
	if err != nil {
		b.Release(n)
	}
	return block, err
}

// Free frees a Block that b allocated.
func (b *Budget) Free(block *Block) {
	b.Release(len(block.Bytes))
	block.Free()
}
