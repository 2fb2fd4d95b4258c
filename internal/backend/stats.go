package backend

import (
	"sync"
	"sync/atomic"
)

// Stats count the runs of segments, for all the devices that this process has opened by one name.
type Stats struct {
	Runs      uint64 // that reached the device
	Fallbacks uint64 // on the CPU in its place
	Failures  uint64 // that failed with ErrUnavailable, since fallback is off
	Away      bool   // the last one did not reach the device
}

type counters struct {
	runs, fallbacks, failures atomic.Uint64
	away                      atomic.Bool
}

var countersByName sync.Map

func countersOf(name string) *counters {
	c, _ := countersByName.LoadOrStore(name, new(counters))
	return c.(*counters)
}

// AllStats returns the Stats of each device name, other than the CPU's.
func AllStats() map[string]Stats {
	all := map[string]Stats{}
	for name, found := range countersByName.Range {
		c := found.(*counters)
		all[name.(string)] = Stats{c.runs.Load(), c.fallbacks.Load(), c.failures.Load(), c.away.Load()}
	}
	return all
}
