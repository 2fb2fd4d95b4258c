// Minimal imports only runnel and tensor, to show that such a program builds everywhere and is small.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor"
)

func main() {
	ctx := context.Background()
	model, err := runnel.Load(ctx, os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	out, err := model.Run(ctx, runnel.Tensors{"x": tensor.Scalar[float32](2)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[float32](out["y"]))
}
