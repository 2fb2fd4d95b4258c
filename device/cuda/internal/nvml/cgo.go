//go:build cgo && linux && (amd64 || arm64)

package nvml

import "github.com/NVIDIA/go-nvml/pkg/nvml"

type card struct{ nvml.Device }

func initialize() result { return result(nvml.Init()) }

func find(uuid string) (card, result) {
	device, r := nvml.DeviceGetHandleByUUID(uuid)
	return card{device}, result(r)
}

func (c card) memory() (used, free uint64, _ result) {
	memory, r := c.GetMemoryInfo()
	return memory.Used, memory.Free, result(r)
}

func (c card) utilization() (uint32, result) {
	rates, r := c.GetUtilizationRates()
	return rates.Gpu, result(r)
}

func (c card) temperature() (uint32, result) {
	degrees, r := c.GetTemperature(nvml.TEMPERATURE_GPU)
	return degrees, result(r)
}

func (c card) uncorrectedErrors() (uint64, result) {
	n, r := c.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	return n, result(r)
}
