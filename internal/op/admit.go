package op

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/mem"
)

// A Limited Frame runs under a model's memory limit.
type Limited interface{ Budget() *mem.Budget }

// Admit ends the call if so many bytes would alone pass the model's limit, or if the system lacks them.
// It goes before an op takes memory from the heap that may be many times its inputs and outputs.
func Admit(f Frame, bytes float64) {
	if w, ok := f.(*Work); ok {
		f = w.Frame
	}
	var err error
	if limited, ok := f.(Limited); ok {
		err = limited.Budget().Admit(bytes)
	} else {
		err = mem.Afford(bytes)
	}
	if err != nil {
		panic(err)
	}
}

// Make is make after Admit.
func Make[T any](f Frame, n int) []T {
	Admit(f, float64(uint(n))*float64(unsafe.Sizeof(*new(T))))
	return make([]T, n)
}
