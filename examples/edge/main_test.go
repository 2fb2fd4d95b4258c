package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/loader"
)

func TestClassifiesFrames(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS("../digits/samples")); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(folder, "1-unfinished.png"), []byte("\x89PNG"), 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := run(t.Context(), &out, folder); err != nil || !strings.Contains(out.String(), "1-unfinished.png: images: ") {
		t.Fatalf("got %v and\n%s", err, &out)
	}
	for digit := range 10 {
		if want := fmt.Sprintf("%d.png: class %[1]d,", digit); !strings.Contains(out.String(), want) {
			t.Errorf("got\n%swant %s", &out, want)
		}
	}
	if model, err := loader.Describe(embedded, "model.runnel"); err != nil || model.Precision != "int8" {
		t.Errorf("got %+v and %v, want an int8 model", model, err)
	}
}
