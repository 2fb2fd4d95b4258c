package remote_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/device"
	"github.com/runnel-ml/runnel/device/remote"
	"github.com/runnel-ml/runnel/internal/backend"
)

const (
	anyPort = "127.0.0.1:0"
	// patient is for tests in which no accelerator stalls, since a busy machine may.
	patient = "?strict=1&timeout=1m"
	// listenAt makes the test binary an accelerator.
	listenAt = "RUNNEL_TEST_LISTEN"
)

func TestMain(m *testing.M) {
	address := os.Getenv(listenAt)
	if address == "" {
		os.Exit(m.Run())
	}
	listener := must(net.Listen("tcp", address))
	fmt.Println(listener.Addr())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the test has gone, however it went
		os.Exit(0)
	}()
	log.Fatal(remote.Serve(context.Background(), listener, remote.Config{}))
}

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// A process is an accelerator in a process of its own.
type process struct {
	*exec.Cmd
	address string
}

func spawn(t testing.TB, address string) *process {
	p := &process{Cmd: exec.Command(must(os.Executable()))}
	p.Env, p.Stderr = append(os.Environ(), listenAt+"="+address), os.Stderr
	must(p.StdinPipe())
	out := must(p.StdoutPipe())
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.kill)
	p.address = strings.TrimSpace(must(bufio.NewReader(out).ReadString('\n')))
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill() // it may be dead already
	_ = p.Wait()
}

// serve starts an accelerator in this process.
func serve(t testing.TB, config remote.Config) (address string, stop func()) {
	listener := must(net.Listen("tcp", anyPort))
	ctx, cancel := context.WithCancel(context.Background())
	var served sync.WaitGroup
	served.Go(func() {
		if err := remote.Serve(ctx, listener, config); err != nil {
			t.Error(err)
		}
	})
	stop = func() {
		cancel()
		served.Wait()
	}
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

// open takes a name without its scheme.
func open(t testing.TB, name string) *device.Device {
	t.Helper()
	d, err := device.Open(t.Context(), "remote://"+name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func load(t testing.TB, path string, options ...runnel.Option) *runnel.Model {
	t.Helper()
	model, err := runnel.Load(t.Context(), path, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { model.Close() })
	return model
}

func unitOf(t *testing.T, d *device.Device) backend.Unit {
	return must((*backend.Device)(d).Units(t.Context()))[0]
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

// A link is the network to an accelerator, which can be cut without either end being told.
type link struct {
	address string
	sent    atomic.Int64 // bytes towards the accelerator
	cuts    atomic.Int64 // odd while it is cut
}

func newLink(t *testing.T, accelerator string) *link {
	listener := must(net.Listen("tcp", anyPort))
	l := &link{address: listener.Addr().String()}
	ended := t.Context()
	context.AfterFunc(ended, func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", accelerator)
			if err != nil {
				_ = near.Close()
				continue
			}
			context.AfterFunc(ended, func() { _, _ = near.Close(), far.Close() })
			era := l.cuts.Load()
			go l.carry(far, near, era, &l.sent)
			go l.carry(near, far, era, new(atomic.Int64))
		}
	}()
	return l
}

// toggle cuts or mends the link. Connections from before stay dead, as behind a NAT that forgot them.
func (l *link) toggle() { l.cuts.Add(1) }

func (l *link) carry(to, from net.Conn, era int64, count *atomic.Int64) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if era%2 == 1 || l.cuts.Load() != era {
			return
		}
		count.Add(int64(n))
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			_ = to.Close()
			return
		}
	}
}
