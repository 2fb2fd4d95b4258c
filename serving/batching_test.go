package serving_test

import (
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runnel-ml/runnel/serving"
)

func TestOnlyIndependentRowsAreBatched(t *testing.T) {
	var log logBuffer
	model := line(t, "1", "2")
	model.All = true
	check(os.WriteFile(model.BasePath+"/2/batching_params.pbtxt", []byte("max_batch_size { value: 2 }"), 0o600))
	server := start(t, serving.Config{Batching: &serving.Batching{PerModel: true}, Logger: slog.New(slog.NewTextHandler(&log, nil))}, model)
	expect(t, server, `POST m:predict {"inputs": [1, 2]}`, "200 [3.5, 4.0]")
	expect(t, server, `POST m:predict {"inputs": [1, 2, 3]}`, "400 max_batch_size is 2")
	expect(t, server, `POST m/versions/1:predict {"inputs": [1, 2, 3]}`, "200")
	expect(t, server, `POST m:predict {"signature_name": "centre", "inputs": [1, 2, 3]}`, "200 [-1.0, 0.0, 1.0]")
	if text := log.String(); strings.Count(text, "runs unbatched") != 1 || !strings.Contains(text, `independent" model=m version=2 signature=centre`) {
		t.Errorf("got the log\n%s", text)
	}
}

func TestWhichCallsAreJoined(t *testing.T) {
	const anyRank, vector, image = "unknown_rank: true", "dim { size: 2 }", "dim { size: -1 } dim { size: 1 } dim { size: 1 } dim { size: 1 }"
	graph := func(shape, nodes string, c ...float32) serving.Model {
		model := serving.Model{Name: "m", BasePath: t.TempDir()}
		publish(model.BasePath, 1, savedModel(shape, nodes, map[string][]float32{"c": c}))
		return model
	}
	add := node("y", "AddV2", "x", "c")
	deconvolve := constant("c", strings.Repeat("dim { size: 1 } ", 4)) + node("sizes", "Shape", "x") +
		strings.Replace(node("y", "Conv2DBackpropInput", "sizes", "c", "x"), "attr",
			`attr { key: "strides" value { list { i: [1, 1, 1, 1] } } } attr { key: "padding" value { s: "SAME" } } attr`, 1)
	prices := serving.Model{Name: "m", BasePath: t.TempDir()}
	check(os.CopyFS(prices.BasePath+"/1", os.DirFS("../testdata/formats/text_format")))

	for name, tt := range map[string]struct {
		model  serving.Model
		inputs []string // of calls, which fill a batch if they can be joined
		joined bool
	}{
		"pointwise, of any rank":     {graph(anyRank, constant("c", "")+add, 3), []string{"[[1]]", "[[2], [3], [4]]"}, true},
		"pointwise, not as declared": {graph(vector, constant("c", "")+add, 3), []string{"[1]", "[2, 3, 4]"}, true},
		"a scalar":                   {graph(anyRank, constant("c", "")+add, 3), []string{"1", "2"}, false},
		"broadcast along the rows":   {graph(anyRank, constant("c", vector)+add, 3, 4), []string{"[1]", "[2]"}, false},
		"an output that is constant": {graph(anyRank, constant("c", "")+node("y", "Neg", "c"), 3), []string{"[1]", "[2]"}, false},
		"a transposed convolution":   {graph(image, deconvolve, 3), []string{"[[[[1]]]]", "[[[[2]]], [[[3]]], [[[4]]]]"}, true},
		"a vocabulary": {prices, []string{
			`{"colour": ["blue", "mauve"], "size": [[1], [2]]}`, `{"colour": ["red", "blue"], "size": [[3], [4]]}`,
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			plain, registry := start(t, serving.Config{}, tt.model), prometheus.NewRegistry()
			onlyWhenFull := &serving.Batching{MaxRows: 4, Timeout: time.Hour}
			batched := start(t, serving.Config{Timeout: time.Minute, Batching: onlyWhenFull, Registerer: registry}, tt.model)
			var calls sync.WaitGroup
			for _, inputs := range tt.inputs {
				request := `POST m:predict {"inputs": ` + inputs + "}"
				calls.Go(func() { expect(t, batched, request, "200"+ask(plain, request)[3:]) })
			}
			calls.Wait()
			if got := ask(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "GET /"); matches(got, "200 wrapped_run_count 1") != tt.joined {
				t.Errorf("want joined to be %v", tt.joined)
			}
		})
	}
}
