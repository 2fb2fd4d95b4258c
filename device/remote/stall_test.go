//go:build unix

package remote_test

import (
	"syscall"
	"testing"
)

func init() {
	faults["stalled"] = func(t *testing.T) (string, func(), func()) {
		p := spawn(t, anyPort)
		signal := func(s syscall.Signal) func() {
			return func() {
				if err := p.Process.Signal(s); err != nil {
					t.Fatal(err)
				}
			}
		}
		return p.address, signal(syscall.SIGSTOP), signal(syscall.SIGCONT)
	}
}
