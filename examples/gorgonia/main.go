// Gorgonia passes gorgonia.org/tensor's arrays into a model and gets them out, copying neither.
//
//	go run ./examples/gorgonia
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	gt "gorgonia.org/tensor"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor/gorgonia"
)

func main() {
	if err := run(context.Background(), os.Stdout, "examples/service/model"); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, path string) error {
	model, err := runnel.Load(ctx, path)
	if err != nil {
		return err
	}
	defer model.Close()

	millimetres := gt.New(gt.WithShape(3, 4), gt.WithBacking([]float32{51, 35, 14, 2, 57, 28, 41, 13, 71, 30, 59, 21}))
	centimetres, err := millimetres.DivScalar(float32(10), true)
	if err != nil {
		return err
	}
	lengths, err := gorgonia.FromDense(centimetres)
	if err != nil {
		return err
	}
	out, err := model.Run(ctx, runnel.Tensors{"lengths": lengths})
	if err != nil {
		return err
	}
	probabilities, err := gorgonia.ToDense(out["probabilities"])
	if err != nil {
		return err
	}
	species, err := probabilities.Argmax(1)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "%.2f\nspecies %v\n", probabilities, species.Data())
	return nil
}
