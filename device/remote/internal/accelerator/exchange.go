package accelerator

import (
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/runnel-ml/runnel/device/remote/internal/protocol"
)

// minPulse keeps a client from making the accelerator spin.
const minPulse = 5 * time.Millisecond

// An exchange is one stream from a client.
type exchange struct {
	grpc.ServerStream
	client  *client
	address string

	mu    sync.Mutex // keeps pulses apart from replies
	pulse *time.Timer
}

func (x *exchange) reply(r *protocol.Reply) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.SendMsg(r)
}

// startPulse sends empty replies, by which the client tells a long computation from a stall.
func (x *exchange) startPulse(nanos int64) {
	every := max(time.Duration(nanos), minPulse)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.pulse = time.AfterFunc(every, func() {
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.pulse != nil && x.SendMsg(new(protocol.Reply)) == nil {
			x.pulse.Reset(every)
		}
	})
}

// stopPulse leaves the stream free for bytes.
func (x *exchange) stopPulse() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.pulse != nil {
		x.pulse.Stop()
		x.pulse = nil
	}
}

// conclude tells the client of err, and returns the stream's status.
func (x *exchange) conclude(err error) error {
	x.stopPulse()
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	if cancelled := x.Context().Err(); cancelled != nil {
		return status.FromContextError(cancelled).Err()
	}
	return x.reply(&protocol.Reply{Kind: &protocol.Reply_Failure{Failure: protocol.FailureOf(err)}})
}
