// Package isatest helps to test kernels.
package isatest

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/isa"
)

// Each runs test once under every usable instruction set. The choice is global, so no test that
// calls kernels may run in parallel with it.
func Each(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	for _, level := range isa.Usable() {
		t.Run(level.String(), func(t *testing.T) {
			defer isa.Use(level)()
			test(t)
		})
	}
}
