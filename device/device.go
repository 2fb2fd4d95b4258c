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

// Open opens a device by name, such as "cpu". Ending the name in "?strict=1" sends the device every
// node that it supports, even where the CPU would be faster. If no imported package provides the
// device, or it cannot be reached, the error matches runnel.ErrUnavailable.
func Open(ctx context.Context, name string) (*Device, error) {
	d, err := backend.Open(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("runnel: %w", err)
	}
	return (*Device)(d), nil
}

// String returns the name that d was opened by, without its parameters.
func (d *Device) String() string { return (*backend.Device)(d).Name() }

// Close releases the device. Close the models that use it first.
func (d *Device) Close() error { return (*backend.Device)(d).Close() }
