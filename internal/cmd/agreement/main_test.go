package main

import (
	"math"
	"slices"
	"testing"
)

func TestTally(t *testing.T) {
	var got tally
	got.add("001_same.jpg", []float32{0.25, 0.75}, []float32{0.25, 0.75})
	got.add("000_tied.jpg", []float32{0.49999, 0.50001}, []float32{0.50001, 0.49999})
	got.add("000_other.jpg", []float32{0.25, 0.75}, []float32{0.75, 0.25})
	want := "same top class: 1 of 3 photos (1 more are ties)\n" +
		"top-1: runnel 33.3%, TensorFlow 100.0%\nlargest difference in a probability: 5.0e-01\n"
	if got.String() != want {
		t.Errorf("got %q, want %q", got, want)
	}
	got.add("000_nan.jpg", []float32{float32(math.NaN()), 0}, []float32{1, 0})
	if want := []string{"000_other.jpg", "000_nan.jpg"}; !slices.Equal(got.differing, want) {
		t.Errorf("differing: got %v, want %v", got.differing, want)
	}
}
