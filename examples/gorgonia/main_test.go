package main

import (
	"strings"
	"testing"
)

func TestOneFlowerOfEachSpecies(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, "../service/model"); err != nil || !strings.HasSuffix(out.String(), "species [0 1 2]\n") {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
