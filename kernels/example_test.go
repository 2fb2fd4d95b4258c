package kernels_test

import (
	"fmt"

	"github.com/runnel-ml/runnel/kernels"
)

// A convolution with no window is a dense layer.
func ExampleConv() {
	weights := []float32{1, 2, 3, -4, 5, -6} // 2 inputs by 3 outputs
	dense, err := kernels.NewConv(weights, kernels.ConvOptions{In: 2, Out: 3, Activation: kernels.ReLU})
	if err != nil {
		panic(err)
	}
	defer dense.Close()

	plan, err := dense.Plan(kernels.Shape{Batch: 1})
	if err != nil {
		panic(err)
	}
	y := make([]float32, 3)
	err = plan.Run(kernels.Operands{Dst: y, Src: []float32{10, 1}, Scratch: make([]float32, plan.Scratch())})
	fmt.Println(y, err)
	// Output: [6 25 24] <nil>
}
