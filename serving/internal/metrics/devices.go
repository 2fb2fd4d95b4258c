package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnel-ml/runnel/internal/backend"
)

var (
	segments = prometheus.NewDesc("runnel_device_segments_total",
		"Parts of calls that were meant for a device, by where they ran: device, cpu, or nowhere.", []string{"device", "ran_on"}, nil)
	deviceUp = prometheus.NewDesc("runnel_device_up", "Whether a device answered the last time that it was tried.", []string{"device"}, nil)
)

// devices reads the counts that the process's devices keep.
type devices struct{}

func (devices) Describe(to chan<- *prometheus.Desc) {
	to <- segments
	to <- deviceUp
}

func (devices) Collect(to chan<- prometheus.Metric) {
	for name, stats := range backend.AllStats() {
		for place, n := range map[string]uint64{"device": stats.Runs, "cpu": stats.Fallbacks, "nowhere": stats.Failures} {
			to <- prometheus.MustNewConstMetric(segments, prometheus.CounterValue, float64(n), valid(name), place)
		}
		up := 1.0
		if stats.Away {
			up = 0
		}
		to <- prometheus.MustNewConstMetric(deviceUp, prometheus.GaugeValue, up, valid(name))
	}
}
