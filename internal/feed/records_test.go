package feed

import (
	"bytes"
	"errors"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/tensor"
)

func TestRecordsAreCountedBeforeTheyAreRead(t *testing.T) {
	_, err := Records(bytes.Repeat([]byte("1\n"), maxRecords+1), []runnel.TensorSpec{spec("x", tensor.Float32, -1)})
	if !errors.Is(err, errs.ErrLimit) {
		t.Errorf("got %v, want a limit", err)
	}
}

func FuzzCSV(f *testing.F) {
	for _, seed := range []string{"1,2,3,4\r\n5,6,7,8", "\xef\xbb\xbfa;b\n1;\"x;\"\"y\"", "\xff\xfe1\x00", "title\n,a\n0,NaN,\n", "a\tb\r1\t2"} {
		f.Add([]byte(seed))
	}
	signatures := [][]runnel.TensorSpec{
		{spec("a", tensor.Float32, -1, 2, 2)},
		{spec("b", tensor.String, -1)},
		{spec("a", tensor.Int8, -1, 1), spec("b", tensor.String, -1)},
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, inputs := range signatures {
			check := func(tensors runnel.Tensors, err error) {
				if err != nil && !errors.Is(err, errs.ErrInvalidInput) {
					t.Fatalf("%v is not the input's fault", err)
				}
				for _, in := range inputs {
					if got := tensors[in.Name]; err == nil && (got == nil || got.DType() != in.DType || got.Dim(0) == 0) {
						t.Fatalf("got %v for %v", got, in)
					}
				}
			}
			check(Records(body, inputs))
			check(CSV(body, inputs, CSVOptions{}))
		}
	})
}
