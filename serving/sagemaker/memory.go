package sagemaker

import (
	"io/fs"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/errs"
)

// checkRoom refuses a model that is unlikely to fit. The platform then unloads others, whereas a process
// that runs out of memory takes every model with it.
func checkRoom(folder string, free int64) error {
	var size int64
	_ = fs.WalkDir(os.DirFS(folder), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // loading will say what cannot be read
	})
	// Weights may grow when packed, and calls need arenas.
	if need := 3*size + 128<<20; need > free {
		return errs.Limitf("the model may need %d MiB of memory, and %d MiB is free", need>>20, free>>20)
	}
	return nil
}

// freeMemory returns what Linux can still give this process, counting file caches as free. Elsewhere there is no bound.
func freeMemory(system fs.FS) int64 {
	number := func(file, key string) (int64, bool) {
		text, _ := fs.ReadFile(system, file)
		_, after, found := strings.Cut("\n"+string(text), "\n"+key)
		if fields := strings.Fields(after); found && len(fields) > 0 {
			n, err := strconv.ParseInt(fields[0], 10, 64)
			return n, err == nil
		}
		return 0, false
	}
	free := int64(math.MaxInt64)
	if kilobytes, ok := number("proc/meminfo", "MemAvailable:"); ok {
		free = kilobytes << 10
	}
	for _, cgroup := range []struct{ limit, stat, used string }{
		{"memory.max", "memory.stat", "anon "},
		{"memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss "},
	} {
		if limit, ok := number("sys/fs/cgroup/"+cgroup.limit, ""); ok {
			used, _ := number("sys/fs/cgroup/"+cgroup.stat, cgroup.used)
			free = min(free, limit-used)
		}
	}
	return free
}
