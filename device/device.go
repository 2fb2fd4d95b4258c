// Package device opens the processors that models run on.
//
// The CPU is built in. Other devices open by name once their package is imported, as the drivers of
// database/sql do.
package device

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel/internal/backend"
)

// A Device runs the parts of a model that it supports; the CPU runs the rest.
// It is safe for concurrent use, and models may share one.
type Device backend.Device

// Open opens a device by name, such as "cpu". If no imported package provides the device, or it
// cannot be reached, the error matches runnel.ErrUnavailable.
//
// Parameters follow the name as in a URL, and these three suit every device:
//
//   - strict=1 sends it every node that it supports, even where the CPU would be faster, and turns fallback off.
//   - fallback=0 makes calls fail with runnel.ErrUnavailable while it is away, rather than run on the CPU.
//   - optional=1 lets it be opened, and models be loaded, while it is away.
func Open(ctx context.Context, name string) (*Device, error) {
	d, err := backend.Open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("runnel: %w", err)
	}
	return (*Device)(d), nil
}

// String returns the name that d was opened by, without its parameters.
func (d *Device) String() string { return (*backend.Device)(d).Name() }

// Stats count how segments, the parts of models that a device took, have run.
type Stats struct {
	Runs      uint64 // on the device
	Fallbacks uint64 // on the CPU, because the device was away
	Failures  uint64 // not at all, because the device was away and fallback is off
	Away      bool   // the last one found the device away
}

// Stats returns the counts for every device that this process has opened by d's name.
func (d *Device) Stats() Stats { return Stats(backend.AllStats()[d.String()]) }

// Close releases the device. Close the models that use it first.
func (d *Device) Close() error { return (*backend.Device)(d).Close() }
