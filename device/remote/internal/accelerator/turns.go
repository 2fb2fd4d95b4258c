package accelerator

import (
	"context"
	"slices"
	"sync"
)

// turns shares the processor between clients. A free slot goes to the waiting client that has the
// fewest, and a client with none never waits, so that not even endless loops can shut one out.
type turns struct {
	slots int

	mu      sync.Mutex
	running int
	queue   []*waiter // oldest first
}

// A share is the number of turns that one client has now. It is guarded by turns.mu.
type share int

type waiter struct {
	share   *share
	granted chan struct{}
}

// take waits for a turn, and returns the function that ends it, which may be called many times.
func (t *turns) take(ctx context.Context, s *share) (end func(), err error) {
	w := &waiter{s, make(chan struct{})}
	t.change(func() { t.queue = append(t.queue, w) })
	end = sync.OnceFunc(func() {
		t.change(func() {
			if i := slices.Index(t.queue, w); i >= 0 {
				t.queue = slices.Delete(t.queue, i, i+1)
			} else {
				t.running--
				*s--
			}
		})
	})
	select {
	case <-w.granted:
		return end, nil
	case <-ctx.Done():
		end()
		return nil, ctx.Err()
	}
}

// change applies f, and then grants the turns that have become due.
func (t *turns) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for f(); len(t.queue) > 0; {
		next := slices.MinFunc(t.queue, func(a, b *waiter) int { return int(*a.share - *b.share) })
		if t.running >= t.slots && *next.share > 0 {
			return
		}
		t.queue = slices.DeleteFunc(t.queue, func(w *waiter) bool { return w == next })
		t.running++
		*next.share++
		close(next.granted)
	}
}
