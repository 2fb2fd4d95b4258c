package main

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
)

// The stand-in for ResNet-50, from tools/fixtures/vision.py, has its signature and tells colours apart.
func TestPrintsTheTopFive(t *testing.T) {
	folder, photo := "../../testdata/vision/colours", "../../tensor/images/testdata/rgb.jpg"
	var out strings.Builder
	if err := run(t.Context(), &out, folder, []string{photo}); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	if len(lines) != 6 || lines[0] != photo || !strings.HasSuffix(lines[1], "%  orange") || !strings.HasSuffix(lines[2], "%  red") {
		t.Errorf("got\n%s\nwant the photo's name, orange, red and three more", &out)
	}
	if err := run(t.Context(), io.Discard, folder, []string{"main.go"}); err == nil || !strings.Contains(err.Error(), "main.go: images") {
		t.Errorf("got error %v, want one that names the file", err)
	}
}

func TestSaysHowToGetTheModel(t *testing.T) {
	err := run(t.Context(), io.Discard, filepath.Join(t.TempDir(), "missing"), nil)
	if err == nil || !strings.Contains(err.Error(), "make resnet50") {
		t.Errorf("got error %v, want advice", err)
	}
}
