package accelerator

import (
	"context"
	"testing"
	"testing/synctest"
)

func TestTurnsAreFair(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, shares := &turns{slots: 3}, map[rune]*share{'a': new(share), 'b': new(share), 'c': new(share)}
		ctx, cancel := context.WithCancel(t.Context())
		var order string
		var ends []func()
		for _, client := range "aaaaaabbbc" {
			go func() {
				if end, err := turns.take(ctx, shares[client]); err == nil {
					order, ends = order+string(client), append(ends, end)
				}
			}()
			synctest.Wait()
		}
		if order != "aaabc" {
			t.Fatalf("got %s, want three slots for a, and no wait for a client without any", order)
		}
		for _, i := range []int{0, 4, 3, 1} { // of a, c, b and a
			ends[i]()
			synctest.Wait()
		}
		if order != "aaabcba" {
			t.Fatalf("got %s, want b to pass a, which queued first and had more", order)
		}
		cancel()
		synctest.Wait()
		for _, end := range ends {
			end()
		}
		if turns.running != 0 || len(turns.queue) != 0 || *shares['a'] != 0 {
			t.Errorf("%d turns are left, and %d waiters", turns.running, len(turns.queue))
		}
	})
}
