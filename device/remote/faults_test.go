package remote_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/device"
	"github.com/runnel-ml/runnel/device/remote"
	"github.com/runnel-ml/runnel/internal/backend"
	"github.com/runnel-ml/runnel/tensor"
)

const mlp = testdata + "api/mlp"

// A fault starts an accelerator, and says how to take it away and bring it back.
type fault func(t *testing.T) (address string, strike, mend func())

var faults = map[string]fault{
	"killed": func(t *testing.T) (string, func(), func()) {
		p := spawn(t, anyPort)
		return p.address, func() { p.kill() }, func() { p = spawn(t, p.address) }
	},
	"cut off": func(t *testing.T) (string, func(), func()) {
		network := newLink(t, spawn(t, anyPort).address)
		return network.address, network.toggle, network.toggle
	},
}

// traffic is a stream of concurrent calls, each checked against the CPU's answer.
type traffic struct {
	answered, unavailable atomic.Int64
	stop                  func()
}

func startTraffic(t *testing.T, model *runnel.Model) *traffic {
	local := load(t, mlp, runnel.WithDevice(must(device.Open(t.Context(), "cpu"))))
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	s := &traffic{stop: func() {
		cancel()
		callers.Wait()
	}}
	t.Cleanup(s.stop)
	for caller := range 3 {
		callers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				s.call(t, model, local, features(1+n%5, float32(caller*n)))
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	return s
}

func features(rows int, seed float32) runnel.Tensors {
	data := make([]float32, rows*8)
	for i := range data {
		data[i] = seed/100 - float32(i)
	}
	return runnel.Tensors{"features": must(tensor.New(data, rows, 8))}
}

func (s *traffic) call(t *testing.T, model, local *runnel.Model, in runnel.Tensors) {
	got, err := model.Run(context.Background(), in)
	switch want := must(local.Run(context.Background(), in)); {
	case errors.Is(err, runnel.ErrUnavailable):
		s.unavailable.Add(1)
	case err != nil:
		t.Error(err)
	case !bytes.Equal(got["logits"].Bytes(), want["logits"].Bytes()) || !bytes.Equal(got["scores"].Bytes(), want["scores"].Bytes()):
		t.Error("got a wrong answer")
	default:
		s.answered.Add(1)
	}
}

// awaitMore waits for a count to grow by several.
func awaitMore(t *testing.T, what string, count func() uint64) {
	t.Helper()
	before := count()
	eventually(t, what, func() bool { return count() >= before+10 })
}

func TestFaultsDuringAStreamOfCalls(t *testing.T) {
	for name, start := range faults {
		for _, fallback := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s/fallback=%t", name, fallback), func(t *testing.T) {
				t.Parallel()
				survive(t, start, fallback)
			})
		}
	}
}

func survive(t *testing.T, start fault, fallback bool) {
	address, strike, mend := start(t)
	// It is optional only so that a machine too busy for so short a timeout can still start.
	d := open(t, fmt.Sprintf("%s?strict=1&timeout=200ms&optional=1&fallback=%t", address, fallback))
	var logs strings.Builder
	calls := startTraffic(t, load(t, mlp, runnel.WithDevice(d), runnel.WithLogger(slog.New(slog.NewTextHandler(&logs, nil)))))
	runs := func() uint64 { return d.Stats().Runs }
	misses, says := func() uint64 { return d.Stats().Failures }, "calls fail"
	if fallback {
		misses, says = func() uint64 { return d.Stats().Fallbacks }, "calls run on the CPU"
	}
	awaitMore(t, "calls on the device", runs)
	for range 2 {
		strike()
		awaitMore(t, "calls to go on without the device", misses)
		if !d.Stats().Away {
			t.Error("the device is not counted as away")
		}
		mend()
		awaitMore(t, "calls on the device again", runs)
	}
	calls.stop()
	if failed := calls.unavailable.Load(); failed > 0 == fallback {
		t.Errorf("%d calls failed", failed)
	}
	if strings.Count(logs.String(), says) < 2 || strings.Count(logs.String(), "the device is back") < 2 {
		t.Errorf("the log does not tell of both outages:\n%s", &logs)
	}
}

func TestARestartBetweenCallsFailsNone(t *testing.T) {
	p := spawn(t, anyPort)
	d, m := open(t, p.address+patient), table{1, 1}
	program := m.load(t, d)
	defer program.Close()
	p.kill()
	spawn(t, p.address)
	eventually(t, "a new connection", func() bool {
		_, err := (*backend.Device)(d).Units(t.Context())
		return err == nil
	})
	if err := m.check(t.Context(), program, 10); err != nil {
		t.Error(err)
	}
}

func TestFallbackBeatsTheDeadline(t *testing.T) {
	address, _ := serve(t, remote.Config{})
	network := newLink(t, address)
	d, m := open(t, network.address+patient+"&fallback=1"), table{1, 1}
	program, before := m.load(t, d), d.Stats().Fallbacks
	defer program.Close()
	network.toggle()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if err := m.check(ctx, program, 10); err != nil || d.Stats().Fallbacks != before+1 {
		t.Errorf("got %v and %+v, want an answer from the CPU", err, d.Stats())
	}
}

func TestUnreachableAtLoad(t *testing.T) {
	p := spawn(t, anyPort)
	early := open(t, p.address+patient+"&fallback=1")
	loaded := load(t, testdata+"api/ops", runnel.WithDevice(early))
	p.kill()
	for _, name := range loaded.Signatures() {
		if _, err := loaded.Signature(name); err != nil {
			t.Errorf("preparing a signature of a model that is in use: %v", err)
		}
	}

	_, err := runnel.Load(t.Context(), mlp, runnel.WithDevice(early))
	wantError(t, err, runnel.ErrUnavailable, p.address)
	_, err = device.Open(t.Context(), "remote://"+p.address)
	wantError(t, err, runnel.ErrUnavailable, "refused")

	d := open(t, p.address+patient+"&fallback=1&optional=1")
	calls := startTraffic(t, load(t, mlp, runnel.WithDevice(d)))
	awaitMore(t, "calls on the CPU", func() uint64 { return d.Stats().Fallbacks })
	spawn(t, p.address)
	awaitMore(t, "calls on the device", func() uint64 { return d.Stats().Runs })
	if calls.stop(); calls.unavailable.Load() > 0 {
		t.Errorf("%d calls failed", calls.unavailable.Load())
	}
}

func TestSeveralAcceleratorsBehindOneName(t *testing.T) {
	first, second := spawn(t, anyPort), spawn(t, anyPort)
	third, drain := serve(t, remote.Config{})
	links := []*link{newLink(t, first.address), newLink(t, second.address), newLink(t, third), newLink(t, spawn(t, anyPort).address)}
	state := func(links []*link) (s resolver.State) {
		for _, l := range links {
			s.Endpoints = append(s.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: l.address}}})
		}
		return s
	}
	names := manual.NewBuilderWithScheme("fleet")
	names.InitialState(state(links[:3]))
	resolver.Register(names)
	d := open(t, "accelerators?resolver=fleet&strict=1&timeout=1s")
	eventually(t, "three accelerators", func() bool { return len(must((*backend.Device)(d).Units(t.Context()))) == 3 })
	calls := startTraffic(t, load(t, mlp, runnel.WithDevice(d)))
	awaitCalls := func(links ...*link) {
		for _, l := range links {
			awaitMore(t, "calls to "+l.address, func() uint64 { return uint64(l.sent.Load() / 1000) })
		}
	}
	awaitCalls(links[:3]...)
	names.UpdateState(state(links))
	awaitCalls(links[3])
	if unitOf(t, open(t, links[3].address+patient)).Used == 0 {
		t.Error("the accelerator that was added did not get the model")
	}
	for _, strike := range []func(){first.kill, links[1].toggle, drain} {
		strike()
		awaitCalls(links[3])
	}
	if calls.stop(); calls.unavailable.Load() > 0 {
		t.Errorf("%d calls failed, of %d", calls.unavailable.Load(), calls.answered.Load())
	}
}
