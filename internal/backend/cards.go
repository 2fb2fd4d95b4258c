package backend

import "strings"

// A Card is a GPU in this machine, at one time.
type Card struct {
	Name            string // that opens it, such as "cuda:0"
	UUID, Processor string
	Memory          int64 // bytes

	// These are negative where the card does not report them.
	Used        int64 // bytes, by all processes
	Utilization int   // percent
	Temperature int   // °C

	Fault error // why it cannot be relied on
}

// Cards lists the GPUs that this process can see. It starts their driver, which takes time and
// memory. The package that drives them replaces it as it is initialised.
var Cards = func() ([]Card, error) { return nil, nil }

// NamesCard reports whether a device's name is that of a GPU in this machine.
func NamesCard(name string) bool {
	kind, _, _ := strings.Cut(Redact(name), ":")
	return kind == "cuda"
}
