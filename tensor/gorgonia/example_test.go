package gorgonia_test

import (
	"fmt"
	"log"

	gt "gorgonia.org/tensor"

	"github.com/runnel-ml/runnel/tensor/gorgonia"
)

func Example() {
	dense := gt.New(gt.WithShape(2, 2), gt.WithBacking([]float32{1, 2, 3, 4}))
	t, err := gorgonia.FromDense(dense)
	if err != nil {
		log.Fatal(err)
	}
	back, err := gorgonia.ToDense(t)
	if err != nil {
		log.Fatal(err)
	}
	back.Set(0, float32(9)) // all three share their elements
	fmt.Println(t, dense.Data())
	// Output: float32[2,2] [9 2 3 4]
}
