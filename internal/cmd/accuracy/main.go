// Accuracy checks what int8 costs an image classifier.
//
//	go run ./internal/cmd/accuracy MODEL PHOTOS
//
// PHOTOS is a folder of JPEG files whose names start with their class, as in 008_hen.jpg. It calibrates on
// every fifth and scores the others. It fails if int8 loses more than a point of top-1, or if its
// file is not under a third of float32's.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/compile"
	"github.com/runnel-ml/runnel/tensor"
	"github.com/runnel-ml/runnel/tensor/images"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: accuracy MODEL PHOTOS")
		os.Exit(2)
	}
	if err := check(context.Background(), os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, "accuracy:", err)
		os.Exit(1)
	}
}

type photo struct {
	class int
	input runnel.Tensors
}

func check(ctx context.Context, model, folder string) (err error) {
	photos, err := readPhotos(folder)
	if err != nil {
		return err
	}
	var samples []runnel.Tensors
	var scored []photo
	for five := range slices.Chunk(photos, 5) {
		samples, scored = append(samples, five[0].input), append(scored, five[1:]...)
	}
	if len(scored) == 0 {
		return fmt.Errorf("%s has %d photos named like 008_hen.jpg, want more", folder, len(photos))
	}
	scratch, err := os.MkdirTemp("", "accuracy")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()

	fmt.Printf("calibrating on %d photos, scoring %d\n", len(samples), len(scored))
	var scores []score
	for _, options := range []compile.Options{{Precision: compile.Float32}, {Precision: compile.Int8, Samples: samples}} {
		file := filepath.Join(scratch, string(options.Precision)+".runnel")
		if err := compile.File(ctx, model, file, options); err != nil {
			return err
		}
		s, err := measure(ctx, file, scored)
		if err != nil {
			return err
		}
		fmt.Printf("%-8s top-1 %.2f%% (%d), %.1f MB\n", options.Precision, 100*float64(s.right)/float64(len(scored)), s.right, float64(s.bytes)/1e6)
		scores = append(scores, s)
	}
	switch float, integer := scores[0], scores[1]; {
	case 100*(float.right-integer.right) > len(scored):
		return errors.New("int8 loses more than a point of top-1")
	case 3*integer.bytes >= float.bytes:
		return errors.New("int8's file is not under a third of float32's")
	}
	return nil
}

func readPhotos(folder string) (photos []photo, err error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		prefix, _, _ := strings.Cut(entry.Name(), "_")
		class, err := strconv.Atoi(prefix)
		if err != nil {
			continue
		}
		pixels, err := readPixels(filepath.Join(folder, entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name(), err)
		}
		photos = append(photos, photo{class, runnel.Tensors{"image": pixels}})
	}
	return photos, nil
}

func readPixels(path string) (*tensor.Tensor, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	image, err := images.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return images.ToTensor(images.Options{Height: 224, Width: 224}, image)
}

type score struct {
	right int
	bytes int64
}

func measure(ctx context.Context, file string, photos []photo) (s score, err error) {
	info, err := os.Stat(file)
	if err != nil {
		return s, err
	}
	model, err := runnel.Load(ctx, file)
	if err != nil {
		return s, err
	}
	defer model.Close()
	s.bytes = info.Size()
	for _, p := range photos {
		out, err := model.Run(ctx, p.input)
		if err != nil {
			return s, err
		}
		probabilities, err := tensor.Data[float32](out["probabilities"])
		if err != nil {
			return s, err
		}
		if slices.Index(probabilities, slices.Max(probabilities)) == p.class {
			s.right++
		}
	}
	return s, nil
}
