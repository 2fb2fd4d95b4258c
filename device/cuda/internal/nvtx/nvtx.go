// Package nvtx names spans of time for NVIDIA's profilers.
//
// NVTX has no library to load. A profiler names one of its own in NVTX_INJECTION64_PATH, and the
// program hands that library a table of empty slots, which it fills with its functions. NVIDIA's
// headers do this for C; this package does it for Go.
package nvtx

import (
	"os"
	"strconv"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/device/cuda/internal/dl"
)

// Values from nvtxTypes.h.
const (
	apiVersion = 3

	tableOfCallbacks = 1
	tableOfVersion   = 3

	moduleCore  = 1
	moduleCore2 = 5
	moduleSync  = 6

	coreRangeStartA = 5
	coreRangeEnd    = 7
	mostSlots       = 16
)

// slotCounts has the length of each module's list of functions, with its unused first entry.
var slotCounts = [...]uint32{moduleCore: 16, 2: 9, 3: 15, 4: 7, moduleCore2: 16, moduleSync: 7}

// The profiler keeps pointers to these, which is safe because they are not on the heap.
var (
	slots     [len(slotCounts)][mostSlots]dl.Func
	slotLists [len(slotCounts)][mostSlots + 1]*dl.Func

	callbacks struct {
		size                   uintptr
		getModuleFunctionTable dl.Func
	}
	versionInfo struct {
		size                    uintptr
		version, _              uint32
		setInjectionNvtxVersion dl.Func
	}
)

// Enabled reports whether a profiler is attached, and neither RUNNEL_DISABLE_NVTX_RANGES nor
// TF_DISABLE_NVTX_RANGES is true. The answer never changes.
func Enabled() bool { return enabled() }

var enabled = sync.OnceValue(func() bool {
	for _, name := range []string{"RUNNEL_DISABLE_NVTX_RANGES", "TF_DISABLE_NVTX_RANGES"} {
		if off, _ := strconv.ParseBool(os.Getenv(name)); off {
			return false
		}
	}
	path := os.Getenv("NVTX_INJECTION64_PATH")
	return path != "" && attach(path)
})

// attach is silent about a profiler that does not load, as NVTX is.
func attach(path string) bool {
	library, err := dl.Open(path)
	if err != nil {
		return false
	}
	initialize, err := library.Find("InitializeInjectionNvtx2")
	if err != nil {
		return false
	}
	callbacks.size, callbacks.getModuleFunctionTable = unsafe.Sizeof(callbacks), dl.Callback(getModuleFunctionTable)
	versionInfo.size, versionInfo.version = unsafe.Sizeof(versionInfo), apiVersion
	versionInfo.setInjectionNvtxVersion = dl.Callback(func(uint32) {})
	accepted := int32(initialize.Call(uintptr(dl.Callback(getExportTable)))) != 0
	return accepted && slots[moduleCore][coreRangeStartA] != 0 && slots[moduleCore][coreRangeEnd] != 0
}

func getExportTable(id uint32) unsafe.Pointer {
	switch id {
	case tableOfCallbacks:
		return unsafe.Pointer(&callbacks)
	case tableOfVersion:
		return unsafe.Pointer(&versionInfo)
	}
	return nil
}

func getModuleFunctionTable(module uint32, list *uintptr, length *uint32) (found int32) {
	if module < moduleCore || module > moduleSync {
		return 0
	}
	for i := uint32(1); i < slotCounts[module]; i++ {
		slotLists[module][i] = &slots[module][i]
	}
	if list != nil {
		*list = uintptr(unsafe.Pointer(&slotLists[module]))
	}
	if length != nil {
		*length = slotCounts[module]
	}
	return 1
}

// A Range may end on another thread than it started on.
type Range uintptr

// Start opens a range, if Enabled.
func Start(label string) Range {
	if !Enabled() {
		return 0
	}
	return Range(slots[moduleCore][coreRangeStartA].Call(uintptr(dl.CString(label))))
}

// End closes r.
func (r Range) End() {
	if Enabled() {
		slots[moduleCore][coreRangeEnd].CallPlain(uintptr(r))
	}
}
