package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAdditionsPass(t *testing.T) {
	folder := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write("go.mod", "module example.com/m\ngo 1.26")
	for _, step := range []struct{ source, refusal string }{
		{"func A(int) {}", ""},
		{"func A(int) {}; func B() {}", ""},
		{"func A(int) {}", "B: removed"},
		{"func A(int64) {}; func B() {}", "A: changed"},
	} {
		write("m.go", "package m\n"+step.source)
		err := check(folder, filepath.Join(folder, "record"))
		if (err == nil) != (step.refusal == "") || err != nil && !strings.Contains(err.Error(), step.refusal) {
			t.Errorf("%s: got %v, want the refusal %q", step.source, err, step.refusal)
		}
	}
}
