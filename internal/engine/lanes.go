package engine

import (
	"context"
	"runtime"
	"sync"

	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/mem"
	"github.com/runnel-ml/runnel/internal/plan"
	"github.com/runnel-ml/runnel/internal/value"
)

// A lane is all that one call needs, kept for the next so that calls allocate nothing.
type lane struct {
	instance *plan.Instance
	inputs   []value.Value // the caller's
	outputs  []value.Value // the caller's
	slices   []value.Value // some rows of the inputs
	args     []*value.Value
	shape    dims.Shape

	footprints []footprint
}

func (s *Signature) newLane() (*lane, error) {
	config := &s.model.config
	budget := &mem.Budget{Limit: config.CallMemoryLimit, Name: "a call's memory limit", Parent: &s.model.env.Memory}
	l := &lane{
		instance: s.program.NewInstanceWithin(budget),
		inputs:   make([]value.Value, len(s.Inputs)),
		outputs:  make([]value.Value, len(s.Outputs)),
		slices:   make([]value.Value, len(s.Inputs)),
		args:     make([]*value.Value, len(s.Inputs)),
	}
	if config.Profiling {
		l.instance.Observer = s.model.Recorder.Observer(s.Name)
	}
	if args, known := s.specimens(config.MaxBatch); known && config.MaxBatch > 0 {
		if err := l.instance.Reserve(args); err != nil {
			l.instance.Close()
			return nil, err
		}
	}
	return l, nil
}

// forget lets go of the caller's tensors.
func (l *lane) forget() {
	for _, values := range [...][]value.Value{l.inputs, l.outputs, l.slices} {
		for i := range values {
			values[i].Bytes, values[i].Strings = nil, nil
		}
	}
}

// lanes is a bounded pool. It hands out the lane used last, whose arena is likeliest to be in cache,
// and so has only as many as calls have overlapped.
type lanes struct {
	tickets chan struct{} // holds one for each call that is running
	mu      sync.Mutex
	idle    []*lane
}

// minLanes keeps one slow call from blocking all others on a small machine.
const minLanes = 4

// init allows a call for each CPU. More would add memory and no throughput.
func (p *lanes) init() { p.tickets = make(chan struct{}, max(minLanes, runtime.GOMAXPROCS(0))) }

// take waits for the caller's turn, which it must end with give. The lane is nil if none is idle.
func (p *lanes) take(ctx context.Context) (*lane, error) {
	select {
	case p.tickets <- struct{}{}: // without asking for ctx.Done, which allocates
	default:
		select {
		case p.tickets <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil, nil
	}
	l := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return l, nil
}

// give ends a turn, and keeps l unless it is nil.
func (p *lanes) give(l *lane) {
	if l != nil {
		l.forget()
		p.mu.Lock()
		p.idle = append(p.idle, l)
		p.mu.Unlock()
	}
	<-p.tickets
}
