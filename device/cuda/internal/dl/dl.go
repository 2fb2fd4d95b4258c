// Package dl calls functions in shared libraries, with or without cgo. Arguments and results are
// integers or pointers, which is all that NVIDIA's libraries need.
package dl

import (
	"sync"
	"unsafe"
)

// A Library stays loaded for the life of the process.
type Library uintptr

// A Func is the address of a C function.
type Func uintptr

// Call calls f. A Go pointer must be converted to uintptr in the call expression itself.
//
//go:uintptrescapes
func (f Func) Call(args ...uintptr) uintptr { return f.CallPlain(args...) }

const mostArgs = 11

var frames = sync.Pool{New: func() any { return new([mostArgs]uintptr) }}

// CallPlain is Call for arguments that hold no Go pointer, and allocates nothing.
func (f Func) CallPlain(args ...uintptr) uintptr {
	frame := frames.Get().(*[mostArgs]uintptr)
	defer frames.Put(frame)
	return call(f, append(frame[:0], args...))
}

// CString returns s with a zero byte after it.
func CString(s string) unsafe.Pointer { return unsafe.Pointer(unsafe.StringData(s + "\x00")) }

// GoString copies the C string at p, which may be nil.
func GoString(p *byte) string {
	n := 0
	for p != nil && *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
