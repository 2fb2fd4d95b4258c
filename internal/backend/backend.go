// Package backend is the contract between the engine and devices other than the CPU.
//
// A device sees a lowered graph before the CPU's fusions, so only TensorFlow's own ops. The nodes
// that it supports are gathered into segments, and each segment becomes one node of the CPU's plan.
package backend

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/value"
)

// A Backend is an open device. Its methods may be called concurrently.
type Backend interface {
	// Supports reports whether the device can run a node. It is asked of each node in a subgraph
	// too, and never of constants, or of nodes that touch the model's state.
	Supports(n *graph.Node) bool
	// Worth reports whether a segment repays moving its inputs and outputs.
	Worth(segment *graph.Graph) bool
	// Compile readies a segment, which holds its own constants and is the backend's to rewrite.
	Compile(ctx context.Context, segment *graph.Graph) (Executable, error)
	Close() error
}

// An Executable is a compiled segment.
type Executable interface {
	// Run gets the memory for each result from out, and fills it. It may be called concurrently,
	// and must not use args or results after it returns.
	Run(ctx context.Context, args []*value.Value, out func(i int, shape ...int) *value.Value) error
	Close()
}

// A Driver opens devices of one kind. It gets "cuda:0" with the Opaque "0", and
// "remote://host:port" with that Host.
type Driver func(ctx context.Context, name *url.URL) (Backend, error)

const cpu = "cpu"

var (
	driversMu sync.Mutex
	drivers   = map[string]Driver{cpu: func(context.Context, *url.URL) (Backend, error) { return nil, nil }}
)

// Register makes Open use a driver for the names that begin with kind.
func Register(kind string, driver Driver) {
	driversMu.Lock()
	defer driversMu.Unlock()
	drivers[kind] = driver
}

func driverFor(kind string) (Driver, error) {
	driversMu.Lock()
	defer driversMu.Unlock()
	if driver := drivers[kind]; driver != nil {
		return driver, nil
	}
	return nil, errs.Unavailablef("this program has no driver for %q, only for %s; a driver is added by importing its package",
		kind, strings.Join(slices.Sorted(maps.Keys(drivers)), ", "))
}

// A Device is a Backend and the choices made in its name. It has no exported field, because
// device.Device is defined as one. The zero Device is the CPU.
type Device struct {
	name    string
	backend Backend // nil for the CPU, which claims nothing and is left with everything
	strict  bool
	closing sync.Once
}

// Open opens a device by name.
func Open(ctx context.Context, name string) (*Device, error) {
	d := new(Device)
	d.name, _, _ = strings.Cut(name, "?") // parameters may hold secrets, so they are never shown
	if err := d.open(ctx, name); err != nil {
		return nil, fmt.Errorf("device %q: %w", d.name, err)
	}
	return d, nil
}

func (d *Device) open(ctx context.Context, name string) error {
	kind, rest, _ := strings.Cut(d.name, ":")
	parsed, err := url.Parse(name)
	if err != nil || kind == "" || kind == cpu && rest != "" {
		return errs.Inputf("want a name such as cpu, cuda:0 or remote://host:port")
	}
	if query := parsed.Query(); query.Has("strict") {
		if d.strict, err = strconv.ParseBool(query.Get("strict")); err != nil {
			return errs.Inputf("got strict=%s, want 0 or 1", query.Get("strict"))
		}
	}
	driver, err := driverFor(kind)
	if err != nil {
		return err
	}
	d.backend, err = driver(ctx, parsed)
	return err
}

// Name returns the name that d was opened by, without its parameters.
func (d *Device) Name() string {
	if d.backend == nil {
		return cpu
	}
	return d.name
}

// Close closes the backend, once.
func (d *Device) Close() (err error) {
	if d.backend != nil {
		d.closing.Do(func() { err = d.backend.Close() })
	}
	return err
}
