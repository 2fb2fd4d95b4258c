package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/pb/servingpb"
	"github.com/runnel-ml/runnel/serving/internal/fault"
)

var errClosed = fault.New(codes.Unavailable, "the server is closed")

// A Spec is serving.Model.
type Spec struct {
	Name, BasePath string
	Latest         int
	All            bool
	Versions       []int64
	Labels         map[string]int64
}

func (s *Spec) check() error {
	switch {
	case s.Name == "":
		return errs.Inputf("the model at %q has no name", s.BasePath)
	case strings.Contains(s.BasePath, "://"):
		return errs.Inputf("model %q: got the base path %q, want a local folder; mount or copy the bucket", s.Name, s.BasePath)
	case !filepath.IsAbs(s.BasePath):
		return errs.Inputf("model %q: got the base path %q, want an absolute one", s.Name, s.BasePath)
	case s.Latest < 0, s.Latest > 0 && (s.All || len(s.Versions) > 0), s.All && len(s.Versions) > 0:
		return errs.Inputf("model %q: want at most one version policy: a positive Latest, All or Versions", s.Name)
	}
	return nil
}

// Replace makes specs the whole set of models. It waits until each has been looked at, and until each
// new one has a version available or has failed for good. An error from that leaves the change in force.
// Specs that are confined may name only folders below the roots, and those that they had.
func (c *Catalog[T]) Replace(ctx context.Context, specs []Spec, confined bool) error {
	changes, err := c.replace(specs, confined)
	if err != nil {
		return err
	}
	var faults []error
	for _, change := range changes {
		isNew := change.generation == 1
		r, err := c.await(ctx, change, func(r report) bool { return !isNew || r.serving || !r.hopeful })
		if err != nil {
			return err
		}
		if isNew && !r.serving {
			faults = append(faults, fault.New(codes.Unknown, "model %q did not become available: %w", change.model.name, r.err))
		}
	}
	return errors.Join(faults...)
}

// A change is one setting of a model's spec.
type change[T io.Closer] struct {
	model      *model[T]
	generation int
}

func (c *Catalog[T]) replace(specs []Spec, confined bool) (changes []change[T], err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	named := map[string]bool{}
	for _, spec := range specs {
		if named[spec.Name] {
			return nil, errs.Inputf("model %q is listed twice", spec.Name)
		}
		named[spec.Name] = true
		if err := cmp.Or(c.admit(spec, confined), c.checkLabels(spec)); err != nil {
			return nil, err
		}
	}
	for name, m := range c.models {
		if !named[name] {
			c.remove(m)
		}
	}
	for _, spec := range specs {
		changes = append(changes, c.set(spec, confined))
	}
	return changes, nil
}

// Add waits until all of a new model's wanted versions are available, and otherwise forgets the model.
func (c *Catalog[T]) Add(ctx context.Context, spec Spec, confined bool) error {
	added, err := c.add(spec, confined)
	if err != nil {
		return err
	}
	r, err := c.await(ctx, added, func(report) bool { return true })
	if err = cmp.Or(err, r.err); err != nil {
		_ = c.forget(ctx, added.model)
		return fmt.Errorf("model %q: %w", spec.Name, err)
	}
	return nil
}

func (c *Catalog[T]) add(spec Spec, confined bool) (change[T], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.models[spec.Name].configured() {
		return change[T]{}, fault.New(codes.AlreadyExists, "model %q: %w", spec.Name, fs.ErrExist)
	}
	if err := c.admit(spec, confined); err != nil {
		return change[T]{}, err
	}
	return c.set(spec, confined), nil
}

// Delete unloads a model and forgets it. It waits until the memory is free.
func (c *Catalog[T]) Delete(ctx context.Context, name string) error {
	c.mu.RLock()
	m := c.models[name]
	configured := m.configured()
	c.mu.RUnlock()
	if !configured {
		return fault.New(codes.NotFound, "model %q: %w", name, fs.ErrNotExist)
	}
	return c.forget(ctx, m)
}

func (c *Catalog[T]) forget(ctx context.Context, m *model[T]) error {
	c.mu.Lock()
	c.remove(m)
	if c.models[m.name] == m {
		delete(c.models, m.name)
	}
	c.mu.Unlock()
	select {
	case <-m.gone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await returns the first report that follows a change and is enough.
func (c *Catalog[T]) await(ctx context.Context, after change[T], enough func(report) bool) (report, error) {
	for m := after.model; ; {
		c.mu.RLock()
		r := m.report
		c.mu.RUnlock()
		if r.generation >= after.generation && enough(r) {
			return r, nil
		}
		select {
		case <-r.superseded:
		case <-m.gone:
			return report{}, fault.New(codes.Aborted, "model %q was removed while it loaded", m.name)
		case <-ctx.Done():
			return report{}, ctx.Err()
		}
	}
}

// The rest need c.mu held.

func (c *Catalog[T]) admit(spec Spec, confined bool) error {
	if c.closed {
		return errClosed
	}
	if err := spec.check(); err != nil || !confined {
		return err
	}
	base := filepath.Clean(spec.BasePath)
	if m := c.models[spec.Name]; m.configured() && m.spec.BasePath == base {
		return nil
	}
	return Confine(base, c.Roots)
}

// checkLabels keeps a label from sending traffic to a version that cannot take it.
func (c *Catalog[T]) checkLabels(spec Spec) error {
	m := c.models[spec.Name]
	if !m.configured() {
		m = new(model[T])
	}
	for label, number := range spec.Labels {
		before, existed := m.spec.Labels[label]
		moved := existed && before != number
		if !m.versions[number].available() && (moved || !c.EarlyLabels) {
			return fault.New(codes.FailedPrecondition, "model %q: label %q names version %d, which is not available; load it first, "+
				"or for a new label use --allow_version_labels_for_unavailable_models", spec.Name, label, number)
		}
	}
	return nil
}

func (c *Catalog[T]) set(spec Spec, confined bool) change[T] {
	spec.BasePath, spec.Versions, spec.Labels = filepath.Clean(spec.BasePath), slices.Clone(spec.Versions), maps.Clone(spec.Labels)
	m := c.models[spec.Name]
	if !m.configured() {
		m = c.start(spec.Name)
	}
	if spec.BasePath != m.spec.BasePath {
		m.confined = confined
	}
	m.spec = spec
	m.generation++
	select {
	case m.wake <- struct{}{}:
	default:
	}
	return change[T]{m, m.generation}
}

// start gives a name a new model, which inherits the record of its past versions.
func (c *Catalog[T]) start(name string) *model[T] {
	ctx, stop := context.WithCancel(context.Background())
	m := &model[T]{
		name: name, log: c.Logger.With("model", name), stop: stop,
		wake: make(chan struct{}, 1), gone: make(chan struct{}),
		versions: map[int64]*Version[T]{}, report: report{superseded: make(chan struct{})},
	}
	for _, other := range c.models {
		m.addition = m.addition || other.newest != nil
	}
	if past := c.models[name]; past != nil {
		for number := range past.versions {
			m.versions[number] = &Version[T]{Number: number, state: servingpb.State_END}
		}
	}
	c.models[name] = m
	c.tasks.Go(func() { c.supervise(ctx, m) })
	return m
}

func (c *Catalog[T]) remove(m *model[T]) {
	m.spec = Spec{}
	for _, v := range m.versions {
		c.retire(m, v)
	}
	m.stop() // last, so that the supervisor waits for those
}
