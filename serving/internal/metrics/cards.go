package metrics

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/runnel-ml/runnel/internal/backend"
)

func cardGauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("runnel_gpu_"+name, help, []string{"device", "uuid"}, nil)
}

var (
	cardHealthy     = cardGauge("healthy", "Whether a card can be relied on.")
	cardMemory      = cardGauge("memory_bytes", "A card's memory.")
	cardUsed        = cardGauge("memory_used_bytes", "The memory that all processes use on a card.")
	cardUtilization = cardGauge("utilization_ratio", "The share of recent time in which a card ran a kernel.")
	cardTemperature = cardGauge("temperature_celsius", "A card's temperature.")
)

// cards reads the machine's GPUs, once the process has opened one. A figure that a card does not report is left out.
type cards struct{}

func (cards) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{cardHealthy, cardMemory, cardUsed, cardUtilization, cardTemperature} {
		to <- desc
	}
}

func (cards) Collect(to chan<- prometheus.Metric) {
	if !slices.ContainsFunc(slices.Collect(maps.Keys(backend.AllStats())), backend.NamesCard) {
		return
	}
	list, _ := backend.Cards() // an optional card with no driver shows in runnel_device_up
	for _, card := range list {
		set := func(desc *prometheus.Desc, x float64) {
			to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, x, card.Name, card.UUID)
		}
		healthy := 0.0
		if card.Fault == nil {
			healthy = 1
		}
		set(cardHealthy, healthy)
		set(cardMemory, float64(card.Memory))
		if card.Used >= 0 {
			set(cardUsed, float64(card.Used))
		}
		if card.Utilization >= 0 {
			set(cardUtilization, float64(card.Utilization)/100)
		}
		if card.Temperature >= 0 {
			set(cardTemperature, float64(card.Temperature))
		}
	}
}
