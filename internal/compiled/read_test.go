package compiled

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

func TestLargeConstantIsCheckedWheneverItIsRead(t *testing.T) {
	large := value.New(tensor.Uint8, keptBytes+1)
	large.Bytes[keptBytes] = 7
	ports := []Port{{Name: "a", Default: graph.ConstantOf(large)}, {Name: "b", Default: graph.ConstantOf(large)}}
	dir := t.TempDir()
	out, err := os.Create(filepath.Join(dir, "m"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close() //nolint:errcheck // the reads below show what it wrote
	if err := Write(out, &Model{Signatures: []Signature{{Inputs: ports}}}, func(int, int) error { return nil }); err != nil {
		t.Fatal(err)
	}
	f, err := Open(os.DirFS(dir), "m")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close() //nolint:errcheck // it was only read
	if err := f.Verify(); err != nil || len(f.blobs) != 1 {
		t.Fatalf("got %d blobs and %v, want equal constants to share one", len(f.blobs), err)
	}
	c := f.Signatures[0].Inputs[1].Default
	if got, err := c.Load(); err != nil || !got.Equal(large) {
		t.Errorf("got other elements, or %v", err)
	}

	wantError := func(changeErr error, text string) {
		t.Helper()
		_, err := c.Load()
		for _, err := range []error{err, f.Verify()} {
			if changeErr != nil || !errors.Is(err, errs.ErrInvalidModel) || !strings.Contains(err.Error(), text) {
				t.Errorf("got %v after %v, want it to say %q", err, changeErr, text)
			}
		}
	}
	_, err = out.WriteAt([]byte{1}, headerSize+chunk)
	wantError(err, "has changed since it was opened")
	wantError(out.Truncate(chunk), "truncated since it was opened")
}
