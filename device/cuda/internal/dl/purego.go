//go:build linux && (amd64 || arm64)

package dl

import "github.com/ebitengine/purego"

// Open loads a library from where the system's loader looks.
func Open(name string) (Library, error) {
	handle, err := purego.Dlopen(name, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	return Library(handle), err
}

// Find looks up a function.
func (l Library) Find(name string) (Func, error) {
	address, err := purego.Dlsym(uintptr(l), name)
	return Func(address), err
}

// Callback lets C call a Go function, for the life of the process.
func Callback(f any) Func { return Func(purego.NewCallback(f)) }

func call(f Func, args []uintptr) uintptr {
	result, _, _ := purego.SyscallN(uintptr(f), args...)
	return result
}
