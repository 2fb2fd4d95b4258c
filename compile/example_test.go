package compile_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/compile"
	"github.com/runnel-ml/runnel/loader"
	"github.com/runnel-ml/runnel/tensor"
)

func ExampleFile() {
	folder, err := os.MkdirTemp("", "compiled")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(folder) }()

	typical, err := tensor.New([]float32{5.1, 3.5, 1.4, 0.2, 7.1, 3, 5.9, 2.1}, 2, 4) // in earnest, a hundred or so
	if err != nil {
		log.Fatal(err)
	}
	err = compile.File(context.Background(), "../examples/service/model", filepath.Join(folder, "iris.runnel"),
		compile.Options{Precision: compile.Int8, Samples: []runnel.Tensors{{"lengths": typical}}})
	if err != nil {
		log.Fatal(err)
	}
	compiled, err := loader.Describe(os.DirFS(folder), "iris.runnel")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(compiled.Precision, compiled.Signatures[0].Name)
	// Output: int8 serving_default
}
