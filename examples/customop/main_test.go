package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
)

func TestSuppliesTheOp(t *testing.T) {
	if _, err := runnel.LoadFS(t.Context(), embedded, "model.pbtxt"); !errors.Is(err, runnel.ErrUnsupported) {
		t.Errorf("without the op got %v, want it unsupported", err)
	}
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil || out.String() != "[-3 -0.5 0.5 4] gives [4 0 0 9]\n" {
		t.Errorf("got %q and %v", &out, err)
	}
}
