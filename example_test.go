package runnel_test

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/tensor"
)

func Example() {
	ctx := context.Background()
	model, err := runnel.Load(ctx, "testdata/api/affine") // y = x/2 + 3
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	x, err := tensor.New([]float32{1, 2, 5})
	if err != nil {
		log.Fatal(err)
	}
	out, err := model.Run(ctx, runnel.Tensors{"x": x})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[float32](out["y"]))
	// Output: [3.5 4 5.5] <nil>
}

func ExampleModel_Signature() {
	model, err := runnel.Load(context.Background(), "testdata/api/mlp")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	for _, name := range model.Signatures() {
		signature, err := model.Signature(name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(name, signature.Inputs(), signature.Outputs())
	}
	// Output: serving_default [features float32[?,8]] [logits float32[?,3] scores float32[?,3]]
}

// A loop that keeps its tensors allocates nothing after its first turn.
func ExampleSignature_RunInto() {
	ctx := context.Background()
	model, err := runnel.Load(ctx, "testdata/api/affine", runnel.WithMaxBatch(2))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	line, err := model.Signature("line")
	if err != nil {
		log.Fatal(err)
	}

	batch := make([]float32, 2)
	x, err := tensor.New(batch) // shares batch's memory
	if err != nil {
		log.Fatal(err)
	}
	in, out := runnel.Tensors{"x": x}, runnel.Tensors{}
	for i := range 3 {
		batch[0] = float32(2 * i)
		if err := line.RunInto(ctx, in, out); err != nil {
			log.Fatal(err)
		}
		y, _ := tensor.Data[float32](out["y"])
		fmt.Println(y)
	}
	// Output:
	// [3 3]
	// [4 3]
	// [5 3]
}

func ExampleWithOp() {
	// On a single machine, TensorFlow's collective ops have nothing to do.
	alone := func(_ context.Context, _ ops.Attrs, inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
		return inputs[:1], nil
	}
	ctx := context.Background()
	_, err := runnel.Load(ctx, "testdata/api/custom")
	fmt.Println(errors.Is(err, runnel.ErrUnsupported))

	model, err := runnel.Load(ctx, "testdata/api/custom",
		runnel.WithOp("CollectivePermute", alone), runnel.WithOp("NcclReduce", alone))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	out, err := model.Run(ctx, runnel.Tensors{"x": tensor.Scalar[float32](20)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[float32](out["y"]))
	// Output:
	// true
	// [42] <nil>
}

//go:embed testdata/api/affine
var embedded embed.FS

// A model that is compiled into the program needs no files beside it.
func ExampleLoadFS() {
	model, err := runnel.LoadFS(context.Background(), embedded, "testdata/api/affine")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	fmt.Println(model.Signatures())
	// Output: [line]
}

// An error's kind tells a caller's mistake from a fault of the service.
func ExampleModel_Run_errors() {
	ctx := context.Background()
	model, err := runnel.Load(ctx, "testdata/api/affine")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	_, err = model.Run(ctx, runnel.Tensors{"x": tensor.Scalar("two")})
	fmt.Println(errors.Is(err, runnel.ErrInvalidInput))
	fmt.Println(err)
	// Output:
	// true
	// runnel: signature "line": input "x": got string[], want float32[?]
}

func ExampleModel_Profile() {
	ctx := context.Background()
	model, err := runnel.Load(ctx, "testdata/api/mlp", runnel.WithProfiling())
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()

	features, err := tensor.Zeros(tensor.Float32, 1, 8)
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		if _, err := model.Run(ctx, runnel.Tensors{"features": features}); err != nil {
			log.Fatal(err)
		}
	}
	slowest := model.Profile().Ops[0] // or print the whole profile, for a table
	fmt.Println(slowest.Signature, slowest.Calls)
	// Output: serving_default 10
}
