package serving_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnel-ml/runnel/serving"
)

func Example() {
	// A base path holds numbered versions.
	base, err := os.MkdirTemp("", "line")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(base) }()
	if err := os.CopyFS(filepath.Join(base, "1"), os.DirFS("../testdata/formats/tagged")); err != nil { // y = 4x
		log.Fatal(err)
	}

	server, err := serving.New(serving.Config{Batching: &serving.Batching{MaxRows: 32}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	if err := server.Load(context.Background(), serving.Model{Name: "line", BasePath: base}); err != nil {
		log.Fatal(err)
	}

	// A program would pass the server to http.ListenAndServe.
	response := httptest.NewRecorder()
	server.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/v1/models/line:predict", strings.NewReader(`{"instances": [1, 2.5]}`)))
	fmt.Println(response.Body)
	// Output:
	// {
	//     "predictions": [4.0, 10.0
	//     ]
	// }
}
