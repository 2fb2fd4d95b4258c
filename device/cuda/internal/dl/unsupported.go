//go:build !(linux && (amd64 || arm64))

package dl

import "errors"

var errPlatform = errors.New("runnel uses NVIDIA's libraries only on Linux, on amd64 or arm64")

// Open fails on this platform.
func Open(string) (Library, error) { return 0, errPlatform }

// Find fails on this platform.
func (Library) Find(string) (Func, error) { return 0, errPlatform }

// Callback is never reached on this platform, where no library opens.
func Callback(any) Func { panic(errPlatform) }

func call(Func, []uintptr) uintptr { panic(errPlatform) }
