package rest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/serving/internal/fault"
)

var (
	errTooLarge = errs.Limitf("the body is too large")
	errTooSlow  = errors.New("the body arrives too slowly")
)

// DefaultLimit bounds a request unless the config says otherwise.
const DefaultLimit = 256 << 20

const (
	shortestPause = time.Second
	longestPause  = 10 * time.Second
	slowestRate   = 16 << 10 // bytes a second

	// trustedLength is the most memory that a header alone can make the server reserve.
	trustedLength = 4 << 20
)

// A Decoder reads the body of a predict call that is not TensorFlow Serving's JSON.
type Decoder = func(body []byte, inputs []runnel.TensorSpec) (runnel.Tensors, error)

// DecoderKey is where a front end leaves a Decoder in a request's context.
type DecoderKey struct{}

// Undecodable marks a limit that was met in decoding a body as the body's size, so that the client does not try again.
func Undecodable(err error) error {
	if errors.Is(err, errs.ErrLimit) {
		return fmt.Errorf("%w: %w", errTooLarge, err)
	}
	return err
}

// allowance is the time that n bytes may take.
func allowance(n int64) time.Duration { return time.Duration(n) * (time.Second / slowestRate) }

// ReadBody returns a request's body, inflated if need be. It refuses more than limit bytes, and a client
// that trickles, or that pauses for longer than patience, taken as 1 to 10 seconds, or 10 if it is zero.
func ReadBody(w http.ResponseWriter, r *http.Request, limit int64, patience time.Duration) ([]byte, error) {
	if patience <= 0 {
		patience = longestPause
	}
	paced := &pacedReader{body: r.Body, connection: *http.NewResponseController(w), pause: min(max(patience, shortestPause), longestPause)}
	body, err := read(r, http.MaxBytesReader(w, paced, limit), limit)
	if err == nil {
		_ = paced.connection.SetReadDeadline(time.Time{})
		return body, nil
	}
	w.Header().Set("Connection", "close") // or net/http would wait for the rest
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return nil, fault.New(codes.ResourceExhausted, "%w; want at most %d bytes", errTooLarge, limit)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fault.New(codes.DeadlineExceeded, "%w: got %d bytes in %v", errTooSlow, paced.count, time.Since(paced.began).Round(time.Second))
	}
	return nil, fault.New(codes.InvalidArgument, "cannot read the body: %w", err)
}

func read(r *http.Request, source io.Reader, limit int64) ([]byte, error) {
	if r.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	if strings.Contains(r.Header.Get("Content-Encoding"), "gzip") {
		inflated, err := gzip.NewReader(source)
		if err != nil {
			return nil, err
		}
		return io.ReadAll(http.MaxBytesReader(nil, inflated, limit))
	}
	if r.ContentLength < 0 || r.ContentLength > trustedLength {
		return io.ReadAll(source)
	}
	body := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead))
	_, err := body.ReadFrom(source)
	return body.Bytes(), err
}

// A pacedReader gives each read a deadline, where the connection can have one.
type pacedReader struct {
	body       io.ReadCloser
	connection http.ResponseController
	pause      time.Duration
	began      time.Time
	count      int64
}

func (p *pacedReader) Read(into []byte) (int, error) {
	now := time.Now()
	if p.began.IsZero() {
		p.began = now
	}
	behind := max(now.Sub(p.began)-allowance(p.count), 0)
	_ = p.connection.SetReadDeadline(now.Add(p.pause - behind))
	n, err := p.body.Read(into)
	p.count += int64(n)
	return n, err
}

func (p *pacedReader) Close() error { return p.body.Close() }
