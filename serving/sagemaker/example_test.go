package sagemaker_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/runnel-ml/runnel/serving/sagemaker"
)

func Example() {
	// This is what SageMaker leaves in /opt/ml/model, the default Path.
	unpacked, err := os.MkdirTemp("", "model")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(unpacked) }()
	if err := os.CopyFS(filepath.Join(unpacked, "1"), os.DirFS("../../testdata/formats/tagged")); err != nil { // y = 4x
		log.Fatal(err)
	}

	server, err := sagemaker.New(sagemaker.Config{Path: unpacked})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()
	if err := server.Start(context.Background()); err != nil {
		log.Fatal(err)
	}

	// A program would pass the server to http.ListenAndServe.
	request, response := httptest.NewRequest(http.MethodPost, "/invocations", strings.NewReader("1\n2.5\n")), httptest.NewRecorder()
	request.Header.Set("Content-Type", "text/csv")
	server.ServeHTTP(response, request)
	fmt.Println(response.Body)
	// Output:
	// {
	//     "predictions": [4.0, 10.0
	//     ]
	// }
}
