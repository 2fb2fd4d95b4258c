package serving_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/tensor"
)

func TestREST(t *testing.T) {
	model := line(t, "0000123")
	model.Labels = map[string]int64{"a b": 123, "next": 124}
	server := start(t, serving.Config{AllowEarlyLabels: true}, model)
	const one, malformed = ` {"instances": [2]}`, `400 {"error": "Malformed request:`
	for _, tt := range [][2]string{
		{`POST m:predict {"instances": [1.0, 2.0, 5.0]}`, `200 {"predictions": [3.5, 4.0, 5.5]}`},
		{`POST m/versions/123:predict {"inputs": {"x": [1]}}`, `200 {"outputs": [3.5]}`},
		{"POST /V1/Models/m/LABELS/a%20b:predict?trace=1" + one, `200 [4.0]`},
		{"POST m:predict \xef\xbb\xbf" + one + "\r\n", `200 [4.0]`},
		{`POST m:predict {"signature_name": "embed", "inputs": {"ids": [[1, 2]], "scale": 2}}`, `200 {"outputs": {"total": [28.0], "words": [["1", "2"]]}}`},
		{`POST m:classify {"signature_name": "classify", "examples": [{"x": 1.0}, {"x": [2.0]}]}`, `200 {"results": [[["up", 3.5], ["down", -3.5]], [["up", 4.0], ["down", -4.0]]]}`},
		{`POST m:regress {"signature_name": "regress", "context": {"shift": 10}, "examples": [{"x": 1.0}, {"x": 2e0}]}`, `200 {"results": [13.5, 14.0]}`},
		{"GET m", `200 {"model_version_status": [{"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}]}`},
		{"GET m/labels/unknown", `200 "AVAILABLE"`},
		{"GET m/metadata", `200 {"model_spec": {"name": "m", "signature_name": "", "version": "123"}, "metadata": {"signature_def": {"signature_def": {"__saved_model_init_op"`},
		{"GET m/versions/123/metadata", `200 "x": {"name": "serving_default_x:0", "dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": "-1", "name": ""}], "unknown_rank": false}}`},
		{"GET /ready", "200"},

		{"POST other:predict" + one, `404 {"error": "Servable not found for request: Latest(other)"}`},
		{"POST m/versions/0:predict" + one, `404 Servable not found for request: Specific(m, 0)`},
		{"POST m/labels/next:predict" + one, `404 Specific(m, 124)`},
		{"POST other/labels/none:predict" + one, `400 Unrecognized servable version label: none`},
		{"GET other", "404 Could not find any versions of model other"},
		{"GET m/versions/7", "404 Could not find version 7"},
		{"GET other/metadata", "404"},
		{"GET /other", "404"},
		{"GET /v1/models", malformed},
		{"GET m/", malformed},
		{"GET m:predict", malformed},
		{"HEAD m", "400"},
		{"POST m" + one, malformed},
		{"POST m:PREDICT" + one, malformed},
		{"POST m/versions/-1:predict" + one, malformed},
		{"POST m/versions/99999999999999999999:predict" + one, malformed},
		{"POST m/metadata:predict" + one, malformed},

		{"POST other:predict {", "400 the JSON ends"},
		{"POST m:predict", "400 the JSON ends"},
		{"POST m:predict" + one + one, "400 bytes follow the JSON object"},
		{`POST m:predict {"inputs": ` + strings.Repeat("[", 1e6), "400 nested more than"},
		{`POST m:predict {"signature_name": "none", "inputs": 1}`, `400 signature key \"none\" not found`},
		{`POST m:predict {"signature_name": "embed", "inputs": {"ids": [[10]], "scale": 2}}`, `400 signature \"embed\"`},
		{`POST m:regress {"signature_name": "none", "examples": [{}]}`, "400 not found"},
		{`POST m:regress {"examples": [{"x": 1.0}]}`, `400 Regress wants one that takes only the strings`},
		{`POST m:regress {"signature_name": "classify", "examples": [{"x": 1.0}]}`, `400 to regress, want only`},
		{`POST m:classify {"signature_name": "regress", "examples": [{"x": 1.0}]}`, `400 to classify, want`},
		{`POST m:regress {"signature_name": "regress", "examples": [{"x": 1}]}`, `400 int64`},
		{`POST other:regress {"examples": []}`, "400 no examples"},
	} {
		expect(t, server, tt[0], tt[1])
	}
}

func zipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(io.WriteString(w, text))
	check(w.Close())
	return packed.String()
}

func TestLimits(t *testing.T) {
	server := start(t, serving.Config{MaxRequestBytes: 1000}, line(t))
	const gzip = "Content-Encoding: gzip"
	large := `{"instances": [2]}` + strings.Repeat(" ", 1000)
	expect(t, server, "POST m:predict "+large[:1000], "200 [4.0]")
	expect(t, server, "POST m:predict "+large, "413 want at most 1000 bytes")
	expect(t, server, "POST m:predict "+zipped(large[:1000]), "200 [4.0]", gzip)
	expect(t, server, "POST m:predict "+zipped(large), "413", gzip)
	expect(t, server, "POST m:predict "+large[:1000], "400 gzip: invalid header", gzip)
	expect(t, server, `POST m:regress {"context": {"a": "`+strings.Repeat("a", 400)+`"}, "examples": [{}, {}, {}]}`, "413 a context of")

	hasty := start(t, serving.Config{Timeout: 10 * time.Millisecond}, line(t))
	expect(t, hasty, `POST m:predict {"signature_name": "spin", "inputs": 9000000000000000000}`, "504 deadline exceeded")
}

func TestSlowAndHugeBodiesAreNotWaitedFor(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(start(t, serving.Config{Timeout: time.Second}, line(t)))
	t.Cleanup(web.Close)
	for name, tt := range map[string]struct {
		length  int64
		trickle bool
		want    int
	}{
		"stalled":   {100, false, http.StatusRequestTimeout},
		"trickling": {1e5, true, http.StatusRequestTimeout},
		"huge":      {1e11, false, http.StatusRequestEntityTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			conn := must(net.Dial("tcp", web.Listener.Addr().String()))
			defer func() { _ = conn.Close() }()
			fmt.Fprintf(conn, "POST /v1/models/m:predict HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n{", tt.length)
			go func() {
				for err := error(nil); tt.trickle && err == nil; time.Sleep(300 * time.Millisecond) {
					_, err = io.WriteString(conn, " ")
				}
			}()
			if got := must(http.ReadResponse(bufio.NewReader(conn), nil)).StatusCode; got != tt.want {
				t.Errorf("got %d, want %d", got, tt.want)
			}
		})
	}
}

func TestTokenAndCORS(t *testing.T) {
	server := start(t, serving.Config{Token: "secret", CORS: true}, line(t))
	expect(t, server, "GET m", "401")
	expect(t, server, "GET m", "401", "Authorization: Bearer secre")
	expect(t, server, "GET m", "200", "Authorization: bearer secret")
	expect(t, server, "GET /ready", "200")
	expect(t, server, "OPTIONS m:predict", "200", "Origin: https://example.com")
	expect(t, server, "OPTIONS m:predict", "400")
	w := httptest.NewRecorder()
	server.ServeHTTP(w, httptest.NewRequest("GET", "/v1/models/m", nil))
	if h := w.Header(); h.Get("Access-Control-Allow-Origin") != "*" || h.Get("Access-Control-Allow-Headers") != "Content-Type, Authorization" {
		t.Errorf("got the headers %v", h)
	}
}

func TestHandlers(t *testing.T) {
	lengths := func(_ context.Context, _ serving.Target, in runnel.Tensors) (runnel.Tensors, error) {
		var x []float32
		for _, word := range must(tensor.Data[string](in["word"])) {
			switch word {
			case "":
				return nil, fmt.Errorf("%w: an empty word", runnel.ErrInvalidInput)
			case "fail":
				return nil, errors.New("the dictionary is away")
			case "panic":
				panic(word)
			}
			x = append(x, float32(len(word)))
		}
		return runnel.Tensors{"x": must(tensor.New(x))}, nil
	}
	words, raw := line(t), line(t)
	words.Name, raw.Name = "words", "raw"
	server := start(t, serving.Config{Handlers: map[string]serving.Handler{
		"words": {
			Inputs: []runnel.TensorSpec{{Name: "word", DType: tensor.String}}, Before: lengths,
			After: func(_ context.Context, target serving.Target, out runnel.Tensors) (runnel.Tensors, error) {
				return runnel.Tensors{"y": out["y"], "by": tensor.Scalar(fmt.Sprint(target.Signature, *target.Version))}, nil
			},
		},
		"raw": {
			Decode: func(r *http.Request) (runnel.Tensors, error) {
				var x float32
				_, err := fmt.Fscan(r.Body, &x)
				return runnel.Tensors{"x": tensor.Scalar(x)}, err
			},
			Encode: func(w http.ResponseWriter, _ *http.Request, out runnel.Tensors) error {
				_, err := fmt.Fprint(w, "y=", must(tensor.Data[float32](out["y"]))[0])
				return err
			},
		},
	}}, words, raw, line(t))
	expect(t, server, `POST words:predict {"inputs": ["four"]}`, `200 {"outputs": {"by": "serving_default1", "y": [5.0]}}`)
	expect(t, server, `POST words:predict {"inputs": [""]}`, "400 an empty word")
	expect(t, server, `POST words:predict {"inputs": ["fail"]}`, "500 the dictionary is away")
	expect(t, server, `POST words:predict {"inputs": ["panic"]}`, "500 handler panicked")
	expect(t, server, "POST raw:predict "+zipped("5"), "200 y=5.5", "Content-Encoding: gzip")
	expect(t, server, `POST m:predict {"inputs": [1]}`, `200 {"outputs": [3.5]}`)
}

func TestMetrics(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	server := start(t, serving.Config{Registerer: registry, Batching: new(serving.Batching)}, line(t))
	expect(t, server, `POST m:predict {"inputs": [1, 2, 3]}`, "200")
	expect(t, server, `POST m:predict {`, "400")
	for i := range 150 {
		expect(t, server, fmt.Sprintf("GET %%ff%%1b%%0d%d", i), "404")
	}
	for _, series := range []string{
		`:tensorflow:serving:request_count{model_name="m",status="OK"} 1`,
		`:tensorflow:serving:request_count{model_name="m",status="INVALID_ARGUMENT"} 1`,
		`:tensorflow:serving:request_count{model_name="",status="NOT_FOUND"} 50`,
		`:tensorflow:serving:request_latency_count{API="predict",entrypoint="REST",model_name="m"} 1`,
		`:tensorflow:serving:runtime_latency_count{API="Predict",model_name="m",runtime="TF1"} 1`,
		`:tensorflow:serving:batching_session:processed_batch_size_sum 3`,
		`:tensorflow:serving:batching_session:input_batch_size_sum 3`,
		`status="success"} 1`,
		"{model_name=\"\uFFFD\uFFFD\uFFFD7\",status=\"NOT_FOUND\"} 1",
	} {
		expect(t, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "GET /", "200 "+series)
	}
}

func FuzzREST(f *testing.F) {
	f.Add("predict", `{"signature_name": "embed", "instances": [{"ids": [1, 2], "scale": 2}]}`)
	f.Add("predict", `{"inputs": {"x": [[1.5e3], [NaN]]}}`)
	f.Add("classify", `{"signature_name": "classify", "context": {"shift": [1], "s": {"b64": "aGk="}}, "examples": [{"x": 1.0}]}`)
	f.Add("regress", `{"signature_name": "regress", "examples": [{"x": [2.0], "on": true}]}`)
	server := start(f, serving.Config{Timeout: 50 * time.Millisecond, Batching: new(serving.Batching)}, line(f))
	f.Fuzz(func(t *testing.T, verb, body string) {
		if got := ask(server, "POST m:"+url.PathEscape(verb)+" "+body); !slices.Contains([]string{"200", "400", "504"}, got[:3]) {
			t.Errorf("got %s", got)
		}
	})
}
