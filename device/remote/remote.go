// Package remote attaches an accelerator over the network, and makes any machine into one.
//
// Import it, set RUNNEL_DEVICE=remote://host:port, and change nothing else:
//
//	import _ "github.com/runnel-ml/runnel/device/remote"
//
// The parts of a model that repay the trip then run there, and on the local CPU whenever the
// accelerator is away. Besides the parameters of [device.Open], the name takes these:
//
//	token_file=FILE     the token to present; token=TEXT gives it in place
//	ca=FILE             the authority behind the accelerator's certificate, if not one of the system's
//	cert=FILE&key=FILE  a client certificate
//	tls=0|1             by default 1 with ca or cert, or with a token for a host other than loopback
//	timeout=3s          how long an accelerator may be silent before it counts as away
//	resolver=dns        the scheme of the gRPC resolver that finds the accelerators
//
// If the host has several addresses, calls go round the healthy ones.
package remote

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"

	"github.com/runnel-ml/runnel/device"
	"github.com/runnel-ml/runnel/device/remote/internal/accelerator"
	"github.com/runnel-ml/runnel/device/remote/internal/client"
	"github.com/runnel-ml/runnel/internal/backend"
)

func init() { backend.Register("remote", client.Open) }

// A Config describes an accelerator. The zero Config serves the CPU to this machine only.
type Config struct {
	// Device runs the segments. The default is the CPU. The caller closes it after Serve returns.
	Device *device.Device
	// Threads is the most that one call uses. The default is GOMAXPROCS.
	Threads int

	// Memory bounds the bytes in all clients' weights, arguments and working memory. The default is
	// three quarters of the machine's, or of the container's.
	Memory int64
	// ClientMemory is each client's quota. The default is half of Memory. A client is a certificate's
	// key, or else a token, or else a connection.
	ClientMemory int64
	// Cache bounds the bytes of weights that are kept, on top of Memory, when no client is using them.
	// The default is an eighth of Memory.
	Cache int64

	// TLS encrypts connections. If it has ClientCAs, clients need a certificate from one of them.
	TLS *tls.Config
	// Tokens, if there are any, are the secrets of which a client must present one.
	Tokens []string
	// Insecure allows a listener that other machines can reach, even without TLS and either kind of credential.
	Insecure bool

	// Logger reports segments loaded and clients refused. By default nothing is logged.
	Logger *slog.Logger
}

// Serve runs an accelerator, with gRPC's health service, until ctx ends. It then gives calls in
// flight ten seconds to finish, frees its memory and returns nil. It always closes the listener.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	err := accelerator.Serve(ctx, listener, accelerator.Config{
		Device: (*backend.Device)(config.Device), Threads: config.Threads,
		Memory: config.Memory, ClientMemory: config.ClientMemory, Cache: config.Cache,
		TLS: config.TLS, Tokens: config.Tokens, Insecure: config.Insecure, Logger: config.Logger,
	})
	if err != nil {
		return fmt.Errorf("runnel: accelerator: %w", err)
	}
	return nil
}
