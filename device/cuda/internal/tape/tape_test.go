package tape

import (
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/device/cuda/internal/driver"
	"github.com/runnel-ml/runnel/device/cuda/internal/kernels"
)

func TestBuffersShareMemoryOnlyWhenTheirLivesDoNotMeet(t *testing.T) {
	tape := new(Tape)
	arg, a, b, result, unused := tape.Buffer(10), tape.Buffer(10), tape.Buffer(10), tape.Buffer(10), tape.Buffer(1<<20)
	for _, step := range [][2]driver.Ptr{{a, arg}, {b, a}, {result, b}} {
		Add(tape, "", kernels.CopyWords, 1, 1, kernels.Copy{Out: step[0], X: step[1]})
	}
	tape.ReadAfter(result)
	if !tape.WriteBefore(arg) || tape.WriteBefore(unused) {
		t.Error("want only the argument that is read to be sent")
	}
	if size := tape.LayOut(); size != 2*Alignment {
		t.Errorf("got an arena of %d, want room for two buffers", size)
	}
	at := Bases{Tape: tape}.Resolve
	if at(arg) == at(a) || at(a) == at(b) || at(b) == at(result) {
		t.Errorf("got %d, %d, %d and %d, want no launch to write what it reads", at(arg), at(a), at(b), at(result))
	}
}

func TestParamsGetRealAddresses(t *testing.T) {
	tape := new(Tape)
	tape.Constant([]byte{1})
	const weights = 0x7000_0000
	args := kernels.Gather{Out: tape.Buffer(64) + 8, Table: weights, Indices: kernels.Operand{Data: tape.Constant([]byte{2, 3}) + 1}, Count: 5}
	Add(tape, "", kernels.GatherWords, 1, 1, args)
	tape.LayOut()
	for _, arena := range []driver.Ptr{0x1000, 0x2000} {
		got := *(*kernels.Gather)(unsafe.Pointer(&Bases{tape, arena, 0x9000}.Params(tape.Launches[0])[0]))
		want := kernels.Gather{Out: arena + 8, Table: weights, Indices: kernels.Operand{Data: 0x9000 + Alignment + 1}, Count: 5}
		if got != want || tape.Constants[Alignment+1] != 3 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
