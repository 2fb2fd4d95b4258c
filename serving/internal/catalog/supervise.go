package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/pb/servingpb"
	"github.com/runnel-ml/runnel/serving/internal/fault"
)

const (
	// stillness is how long an upgrade's files must stay as they are. A cut-off vocabulary loads without error.
	stillness = 100 * time.Millisecond
	// remembered is how many versions a model's status lists, unless more are loaded.
	remembered = 1000
)

var errCopying = fault.New(codes.Unavailable, "its files changed while it loaded")

type model[T io.Closer] struct {
	name     string
	log      *slog.Logger
	addition bool // to a catalog that was serving
	stop     context.CancelFunc
	wake     chan struct{}
	gone     chan struct{} // closed once it is removed and every version is closed
	closing  sync.WaitGroup

	spec       Spec // zero once removed
	confined   bool
	generation int // counts the settings of spec
	versions   map[int64]*Version[T]
	newest     *Version[T] // of those available
	report     report
}

func (m *model[T]) configured() bool { return m != nil && m.spec.Name != "" }

// A report is the outcome of one pass over a model.
type report struct {
	generation int
	err        error // why something that is wanted is not available
	serving    bool
	hopeful    bool // a later pass may well do better
	superseded chan struct{}
}

// A failure is the last failed load of a version.
type failure struct {
	err      error
	stamp    uint64    // of the files that failed
	attempts int       // on those files
	retry    time.Time // zero for never
}

func (c *Catalog[T]) supervise(ctx context.Context, m *model[T]) {
	defer close(m.gone)
	defer m.closing.Wait()
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-due:
		}
		due = nil
		if wait := c.pass(ctx, m); wait > 0 {
			due = time.After(wait)
		}
	}
}

// pass brings a model in line with its folder, and returns the time until the next pass, or 0 for none.
func (c *Catalog[T]) pass(ctx context.Context, m *model[T]) (wait time.Duration) {
	c.mu.RLock()
	spec, confined, r := m.spec, m.confined, report{generation: m.generation, superseded: make(chan struct{})}
	c.mu.RUnlock()
	found, scanErr := scan(spec.BasePath)
	wanted := c.want(m, spec.choose(found))
	for _, v := range wanted {
		if c.due(v, found[v.Number]) {
			c.load(ctx, m, v, found[v.Number], confined)
		}
	}
	lack := cmp.Or(scanErr, spec.lacking(found))

	c.mu.Lock()
	defer c.mu.Unlock()
	if !m.configured() {
		return 0
	}
	if scanErr == nil { // a folder that cannot be read, as when a mount fails, unloads nothing
		c.retireOthers(m, wanted)
	}
	if lack != nil && (m.report.err == nil || m.report.err.Error() != lack.Error()) {
		m.log.Warn("waiting for a version", "reason", lack)
	}
	wait, r.err, r.serving = c.PollInterval, lack, m.newest != nil
	r.hopeful = len(wanted) == 0 && c.PollInterval > 0
	for _, v := range wanted {
		if r.err == nil && v.failure.err != nil {
			r.err = fmt.Errorf("version %d: %w", v.Number, v.failure.err)
		}
		if !v.failure.retry.IsZero() {
			until := max(time.Until(v.failure.retry), 1)
			wait, r.hopeful = min(cmp.Or(wait, until), until), true
		}
	}
	close(m.report.superseded)
	m.report = r
	return wait
}

// want returns the versions with the given numbers, starting afresh any that were unloaded.
func (c *Catalog[T]) want(m *model[T], numbers []int64) (wanted []*Version[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !m.configured() {
		return nil
	}
	for _, number := range numbers {
		if v := m.versions[number]; v == nil || v.state >= servingpb.State_UNLOADING && v.failure.attempts == 0 {
			m.versions[number] = &Version[T]{Number: number, state: servingpb.State_START}
		}
		wanted = append(wanted, m.versions[number])
	}
	return wanted
}

// due reports whether v is new, or has failed and either its time has come or its files have changed.
func (c *Catalog[T]) due(v *Version[T], path string) bool {
	c.mu.RLock()
	state, last := v.state, v.failure
	c.mu.RUnlock()
	if last.attempts == 0 {
		return state == servingpb.State_START
	}
	return !last.retry.IsZero() && !time.Now().Before(last.retry) || stamp(path) != last.stamp
}

func (c *Catalog[T]) load(ctx context.Context, m *model[T], v *Version[T], path string, confined bool) {
	select {
	case c.loads <- struct{}{}:
		defer func() { <-c.loads }()
	case <-ctx.Done():
		return
	}
	c.mu.Lock()
	upgrade, removed := m.report.serving, !m.configured()
	if !removed {
		v.state = servingpb.State_LOADING
	}
	c.mu.Unlock()
	if removed {
		return
	}
	began, files := time.Now(), stamp(path)
	loaded, err := c.open(ctx, m, v.Number, path, confined)
	took := time.Since(began)
	if err == nil && upgrade && c.PollInterval > 0 {
		time.Sleep(min(stillness, c.PollInterval) - took)
		if stamp(path) != files {
			err = errors.Join(errCopying, loaded.Close())
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		v.Loaded, v.state, v.failure = loaded, servingpb.State_AVAILABLE, failure{}
		m.elect()
		if !m.configured() {
			c.retire(m, v)
			return
		}
		m.log.Info("version available", "version", v.Number, "path", path, "took", took)
	case m.configured():
		c.fail(v, err, files)
		m.log.Error("version failed to load", "version", v.Number, "will_retry", !v.failure.retry.IsZero(), "reason", err)
	}
}

func (c *Catalog[T]) open(ctx context.Context, m *model[T], number int64, path string, confined bool) (none T, err error) {
	if confined {
		if err := confineVersion(path, c.Roots); err != nil {
			return none, err
		}
	}
	return c.Open(ctx, m.name, number, path)
}

// The rest need c.mu held.

func (c *Catalog[T]) fail(v *Version[T], err error, files uint64) {
	if v.failure.stamp != files {
		v.failure.attempts = 0
	}
	v.failure = failure{err: err, stamp: files, attempts: v.failure.attempts + 1}
	if v.failure.attempts > c.Retries || errors.Is(err, errs.ErrUnsupported) {
		v.state = servingpb.State_END
	} else {
		v.failure.retry = time.Now().Add(c.RetryInterval)
	}
}

// retireOthers retires what is not wanted, except the newest available while nothing can take its place.
func (c *Catalog[T]) retireOthers(m *model[T], wanted []*Version[T]) {
	replaced := len(wanted) == 0 || slices.ContainsFunc(wanted, (*Version[T]).available)
	for _, number := range slices.Sorted(maps.Keys(m.versions)) {
		v := m.versions[number]
		if slices.Contains(wanted, v) || v == m.newest && !replaced {
			continue
		}
		if c.retire(m, v); v.state == servingpb.State_END && len(m.versions) > remembered {
			delete(m.versions, number)
		}
	}
}

// retire takes a version out of service at once, and closes it when its calls have ended.
func (c *Catalog[T]) retire(m *model[T], v *Version[T]) {
	v.failure = failure{err: v.failure.err}
	if v.state < servingpb.State_AVAILABLE {
		v.state = servingpb.State_END
	}
	if !v.available() {
		return
	}
	v.state = servingpb.State_UNLOADING
	m.elect()
	m.closing.Go(func() {
		v.calls.Wait()
		if err := v.Loaded.Close(); err != nil {
			m.log.Error("version failed to close", "version", v.Number, "reason", err)
		}
		m.log.Info("version unloaded", "version", v.Number)
		c.mu.Lock()
		defer c.mu.Unlock()
		v.Loaded, v.state = *new(T), servingpb.State_END
	})
}

func (m *model[T]) elect() {
	m.newest = nil
	for _, v := range m.versions {
		if v.available() && (m.newest == nil || v.Number > m.newest.Number) {
			m.newest = v
		}
	}
}
