// Agreement compares runnel's top class with TensorFlow's, given the same pixels.
//
//	go run ./internal/cmd/agreement MODEL ANSWERS
//
// ANSWERS is a folder that tools/answers.py wrote. It fails if the two differ other than in a tie.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor"
	"github.com/runnel-ml/runnel/tensor/npy"
)

// tie is how close, relative to the higher, two of TensorFlow's scores must be for rounding to swap them.
const tie = 1e-4

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: agreement MODEL ANSWERS")
		os.Exit(2)
	}
	if err := compare(context.Background(), os.Stdout, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "agreement:", err)
		os.Exit(1)
	}
}

func read[T tensor.Element](folder, name string) ([]T, []int, error) {
	file, err := os.Open(filepath.Join(folder, name))
	if err != nil {
		return nil, nil, err
	}
	t, err := npy.Read(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	data, err := tensor.Data[T](t)
	return data, t.Shape(), err
}

func compare(ctx context.Context, w io.Writer, path, answers string) error {
	names, _, errNames := read[string](answers, "names.npy")
	pixels, shape, errPixels := read[uint8](answers, "pixels.npy")
	scores, _, errScores := read[float32](answers, "scores.npy")
	if err := errors.Join(errNames, errPixels, errScores); err != nil {
		return err
	}
	if len(names) == 0 || len(shape) != 4 || shape[0] != len(names) {
		return fmt.Errorf("%s has %d names for pixels of shape %v", answers, len(names), shape)
	}
	model, err := runnel.Load(ctx, path)
	if err != nil {
		return err
	}
	defer model.Close()

	var t tally
	size, classes := len(pixels)/len(names), len(scores)/len(names)
	for i, name := range names {
		got, err := classify(ctx, model, pixels[i*size:][:size], shape[1:])
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if len(got) != classes {
			return fmt.Errorf("%s: got %d scores, and TensorFlow gave %d", name, len(got), classes)
		}
		t.add(name, got, scores[i*classes:][:classes])
	}
	fmt.Fprint(w, t)
	if len(t.differing) > 0 {
		return fmt.Errorf("the top class differs on %s", strings.Join(t.differing, ", "))
	}
	return nil
}

func classify(ctx context.Context, model *runnel.Model, pixels []uint8, shape []int) ([]float32, error) {
	levels := make([]float32, len(pixels))
	for i, level := range pixels {
		levels[i] = float32(level)
	}
	image, err := tensor.New(levels, append([]int{1}, shape...)...)
	if err != nil {
		return nil, err
	}
	out, err := model.Run(ctx, runnel.Tensors{"image": image})
	if err != nil {
		return nil, err
	}
	return tensor.Data[float32](out["probabilities"])
}

type tally struct {
	photos, ties, right, rightInTensorFlow int
	differing                              []string
	largestDifference                      float64
}

func (t *tally) add(name string, got, want []float32) {
	t.photos++
	ours, theirs := slices.Index(got, slices.Max(got)), slices.Index(want, slices.Max(want))
	switch {
	case ours < 0 || theirs < 0 || want[ours] < want[theirs]*(1-tie): // a NaN is nowhere
		t.differing = append(t.differing, name)
	case ours != theirs:
		t.ties++
	}
	prefix, _, _ := strings.Cut(name, "_")
	if label, err := strconv.Atoi(prefix); err == nil {
		if ours == label {
			t.right++
		}
		if theirs == label {
			t.rightInTensorFlow++
		}
	}
	for i := range got {
		t.largestDifference = max(t.largestDifference, math.Abs(float64(got[i]-want[i])))
	}
}

func (t tally) String() string {
	percent := func(n int) float64 { return 100 * float64(n) / float64(t.photos) }
	return fmt.Sprintf("same top class: %d of %d photos (%d more are ties)\n"+
		"top-1: runnel %.1f%%, TensorFlow %.1f%%\nlargest difference in a probability: %.1e\n",
		t.photos-t.ties-len(t.differing), t.photos, t.ties, percent(t.right), percent(t.rightInTensorFlow), t.largestDifference)
}
