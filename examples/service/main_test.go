package main

import (
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
)

func TestRequestsShareACall(t *testing.T) {
	model, err := runnel.LoadFS(t.Context(), embedded, "model", runnel.WithMaxBatch(maxBatch), runnel.WithProfiling())
	if err != nil {
		t.Fatal(err)
	}
	defer model.Close()
	calls := newBatcher(model)
	var clients sync.WaitGroup
	for body, want := range map[string]string{
		"[5.1, 3.5, 1.4, 0.2]": "setosa", "[5.7, 2.8, 4.1, 1.3]": "versicolor", "[7.1, 3.0, 5.9, 2.1]": "virginica",
		"[1, 2]": "four lengths", "[1, 2, 3, 3e38]": "four lengths",
	} {
		clients.Go(func() {
			response := httptest.NewRecorder()
			routes(calls).ServeHTTP(response, httptest.NewRequest("POST", "/species", strings.NewReader(body)))
			if !strings.Contains(response.Body.String(), want) {
				t.Errorf("%s: got %s, want %s", body, response.Body, want)
			}
		})
	}
	for len(calls.queue) < 3 {
		runtime.Gosched()
	}
	go calls.serve(t.Context())
	clients.Wait()
	if got := model.Profile().Ops[0].Calls; got != 1 {
		t.Errorf("got %d calls, want 1", got)
	}
}
