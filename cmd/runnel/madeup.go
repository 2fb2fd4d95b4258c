package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/literal"
	"github.com/runnel-ml/runnel/tensor"
)

func parseShapes(pairs []string) (map[string][]int, error) {
	shapes := map[string][]int{}
	for _, pair := range pairs {
		name, list, ok := strings.Cut(pair, "=")
		shapes[name] = []int{}
		for size := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == 'x' }) {
			n, err := strconv.Atoi(size)
			ok, shapes[name] = ok && err == nil && n >= 0, append(shapes[name], n)
		}
		if !ok {
			return nil, usagef("--shape: got %q, want a name and sizes, such as image=1,224,224,3", pair)
		}
	}
	return shapes, nil
}

// makeUp adds the inputs that the files did not give, and returns their names.
func makeUp(in runnel.Tensors, specs []runnel.TensorSpec, shapes map[string][]int, batch int) (names []string, err error) {
	for name := range shapes {
		if !slices.ContainsFunc(specs, func(spec runnel.TensorSpec) bool { return spec.Name == name }) {
			return nil, usagef("--shape: no input %q; the signature has %v", name, specs)
		}
	}
	for _, spec := range specs {
		shape, given := shapes[spec.Name]
		switch {
		case in[spec.Name] != nil:
			continue
		case given:
		case spec.Optional:
			continue
		case spec.Shape == nil || slices.Contains(spec.Shape[min(1, len(spec.Shape)):], -1):
			return nil, usagef("input %v has no fixed shape; give one with --shape %s=D1,D2,... or pass a file", spec, spec.Name)
		default:
			if shape = spec.Shape; len(shape) > 0 && shape[0] < 0 {
				shape[0] = batch
			}
		}
		if in[spec.Name], err = madeUp(spec.DType, shape); err != nil {
			return nil, fmt.Errorf("input %q: %w", spec.Name, err)
		}
		names = append(names, spec.Name)
	}
	return names, nil
}

func madeUp(dtype tensor.DType, shape []int) (*tensor.Tensor, error) {
	zeros, err := tensor.Zeros(dtype, shape...)
	if err != nil || !literal.IsFloat(dtype) {
		return zeros, err
	}
	floats, seeded := literal.Builder{DType: dtype}, rand.New(rand.NewPCG(1, 2))
	for range zeros.Len() {
		floats.Number(seeded.Float64())
	}
	return floats.Tensor(shape...)
}
