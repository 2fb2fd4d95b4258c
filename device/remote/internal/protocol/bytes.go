package protocol

import (
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
)

// chunkSize is small enough for a chunk to stay in cache on its way to the socket.
const chunkSize = 64 << 10

// A Stream is either end of a gRPC stream that uses Codec.
type Stream interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// A chunk is a message that is plain bytes. To receive one is to fill it.
type chunk []byte

// SendBytes sends data of any size, and has no use for it after it returns.
func SendBytes(s Stream, data []byte) error {
	for part := range slices.Chunk(data, chunkSize) {
		if err := s.SendMsg(chunk(part)); err != nil {
			return err
		}
	}
	return nil
}

// ReceiveBytes fills data with what SendBytes sent.
func ReceiveBytes(s Stream, data []byte) error {
	for part := range slices.Chunk(data, chunkSize) {
		if err := s.RecvMsg(chunk(part)); err != nil {
			return err
		}
	}
	return nil
}

// receiveGrowing allocates only as bytes arrive, since the size that the sender claims may be a lie.
func receiveGrowing(s Stream, size int) (data []byte, err error) {
	for len(data) < size && err == nil {
		from := len(data)
		data = append(data, make([]byte, min(chunkSize, size-from))...)
		err = s.RecvMsg(chunk(data[from:]))
	}
	return data, err
}

// Codec is gRPC's own for protocol buffers, extended to move a chunk with one copy at each end.
// The sender's is needed because gRPC may hold on to a message after a call has been cancelled.
var Codec encoding.CodecV2 = codec{encoding.GetCodecV2(proto.Name)}

type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if part, ok := v.(chunk); ok {
		return mem.BufferSlice{mem.Copy(part, &chunks)}, nil
	}
	return c.CodecV2.Marshal(v)
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	part, ok := v.(chunk)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	if data.Len() != len(part) {
		return fmt.Errorf("got a chunk of %d bytes, want %d", data.Len(), len(part))
	}
	data.CopyTo(part)
	return nil
}

// A chunkPool stands in for gRPC's pool, which would clear a megabyte for each chunk.
type chunkPool struct{ pool sync.Pool }

var chunks = chunkPool{sync.Pool{New: func() any { return new(make([]byte, chunkSize)) }}}

func (p *chunkPool) Get(length int) *[]byte {
	buffer := p.pool.Get().(*[]byte)
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *chunkPool) Put(buffer *[]byte) { p.pool.Put(buffer) }
