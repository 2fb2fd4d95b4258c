package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/literal"
	"github.com/runnel-ml/runnel/internal/pool"
	"github.com/runnel-ml/runnel/tensor"
)

type bench struct {
	model    modelFlags
	inputs   inputFlags
	batch    uint16
	shapes   []string
	duration time.Duration
	calls    uint
	profile  bool
	trace    string
}

func benchCommand() *cobra.Command {
	var b bench
	cmd := &cobra.Command{
		Use:   "bench MODEL [FILE]...",
		Short: "Time a model's loading and its calls",
		Long: `Time a model's loading and its calls, one after another.

Inputs come from files, as for run. Any that are left out are made up: floats
from 0 to 1, zeros for integers, and empty strings.`,
		Example: `  runnel bench resnet50 --batch 8 --threads 2
  runnel bench encoder --shape ids=1,128 --profile --trace trace.json`,
		Args: cobra.MinimumNArgs(1),
		RunE: b.run,
	}
	b.model.register(cmd)
	b.inputs.register(cmd)
	flags := cmd.Flags()
	flags.Uint16Var(&b.batch, "batch", 1, "give made-up inputs `N` rows")
	flags.StringArrayVar(&b.shapes, "shape", nil, "`NAME=D1,D2,...` for a made-up input; may be repeated")
	flags.DurationVar(&b.duration, "duration", 3*time.Second, "keep calling for this `TIME`")
	flags.UintVar(&b.calls, "calls", 0, "make exactly `N` timed calls instead")
	flags.BoolVar(&b.profile, "profile", false, "print each step's time, GFLOP/s and kernel")
	flags.StringVar(&b.trace, "trace", "", "write a Chrome trace of the steps to `FILE`")
	return cmd
}

func (b *bench) run(cmd *cobra.Command, args []string) error {
	if b.batch == 0 {
		return usagef("--batch: got 0, want at least 1")
	}
	shapes, err := parseShapes(b.shapes)
	if err != nil {
		return err
	}
	files, err := b.inputs.read(cmd, args[1:])
	if err != nil {
		return err
	}
	var options []runnel.Option
	if b.profile || b.trace != "" {
		options = append(options, runnel.WithProfiling())
	}
	start := time.Now()
	return b.model.with(cmd, args[0], files.signature(), options, func(model *runnel.Model, s *runnel.Signature) error {
		var t table
		t.linef("signature\t%s", s.Name())
		t.linef("load\t%s", short(time.Since(start)))
		files.inherit(cmd, model.Preprocessing())
		in, err := files.tensors(s.Inputs())
		if err != nil {
			return err
		}
		if err := b.makeUp(&t, in, s.Inputs(), shapes); err != nil {
			return err
		}
		if err := b.measure(cmd.Context(), &t, model, s, in); err != nil {
			return err
		}
		if err := t.print(cmd.OutOrStdout()); err != nil {
			return err
		}
		return b.report(cmd, model.Profile())
	})
}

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

// makeUp adds the inputs that the files did not give.
func (b *bench) makeUp(t *table, in runnel.Tensors, specs []runnel.TensorSpec, shapes map[string][]int) (err error) {
	for name := range shapes {
		if !slices.ContainsFunc(specs, func(spec runnel.TensorSpec) bool { return spec.Name == name }) {
			return usagef("--shape: no input %q; the signature has %v", name, specs)
		}
	}
	for _, spec := range specs {
		shape, given := shapes[spec.Name]
		switch {
		case in[spec.Name] != nil:
			t.linef("input\t%s %v", spec.Name, in[spec.Name])
			continue
		case given:
		case spec.Optional:
			continue
		case spec.Shape == nil || slices.Contains(spec.Shape[min(1, len(spec.Shape)):], -1):
			return usagef("input %v has no fixed shape; give one with --shape %s=D1,D2,... or pass a file", spec, spec.Name)
		default:
			if shape = spec.Shape; len(shape) > 0 && shape[0] < 0 {
				shape[0] = int(b.batch)
			}
		}
		if in[spec.Name], err = madeUp(spec.DType, shape); err != nil {
			return fmt.Errorf("input %q: %w", spec.Name, err)
		}
		t.linef("input\t%s %v, made up", spec.Name, in[spec.Name])
	}
	return nil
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

// maxCalls bounds the memory for timings, which is set aside first so as not to count among the allocations.
const maxCalls = 1 << 22

func (b *bench) measure(ctx context.Context, t *table, model *runnel.Model, s *runnel.Signature, in runnel.Tensors) error {
	out, start := runnel.Tensors{}, time.Now()
	if err := s.RunInto(ctx, in, out); err != nil {
		return err
	}
	t.linef("first call\t%s", short(time.Since(start)))
	model.Profile() // drops the first call, which also plans

	times := make([]time.Duration, 0, min(cmp.Or(b.calls, maxCalls), maxCalls))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var total time.Duration
	for len(times) < cap(times) && (b.calls > 0 || len(times) == 0 || total < b.duration) {
		start := time.Now()
		if err := s.RunInto(ctx, in, out); err != nil {
			return err
		}
		times = append(times, time.Since(start))
		total += times[len(times)-1]
	}
	runtime.ReadMemStats(&after)

	slices.Sort(times)
	n := len(times)
	percentile := func(p int) time.Duration { return short(times[(n-1)*p/100]) }
	t.linef("threads\t%d", pool.Threads(int(b.model.threads)))
	t.linef("calls\t%d, %.4g a second", n, float64(n)/total.Seconds())
	t.linef("latency\tmedian %v, least %v, 90%% %v, 99%% %v", percentile(50), percentile(0), percentile(90), percentile(99))
	t.linef("allocations\t%d a call", (after.Mallocs-before.Mallocs)/uint64(n))
	return nil
}

func (b *bench) report(cmd *cobra.Command, profile *runnel.Profile) error {
	if b.profile {
		if _, err := fmt.Fprint(cmd.OutOrStdout(), "\n", profile); err != nil {
			return err
		}
	}
	if b.trace == "" {
		return nil
	}
	var trace bytes.Buffer
	if err := profile.WriteTrace(&trace); err != nil {
		return err
	}
	return os.WriteFile(b.trace, trace.Bytes(), 0o666)
}

// short rounds a duration to three or four digits.
func short(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 10_000 {
		unit *= 10
	}
	return d.Round(unit)
}
