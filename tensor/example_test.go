package tensor_test

import (
	"fmt"
	"log"

	"github.com/runnel-ml/runnel/tensor"
)

// A tensor shares the slice's memory, so a program can fill the same one for each call.
func ExampleNew() {
	elements := []float32{1, 2, 3, 4, 5, 6}
	t, err := tensor.New(elements, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	elements[0] = 9
	fmt.Println(t)
	fmt.Println(tensor.Data[float32](t))
	// Output:
	// float32[2,3]
	// [9 2 3 4 5 6] <nil>
}

func ExampleFromBytes() {
	dtype, err := tensor.ParseDType("int16")
	if err != nil {
		log.Fatal(err)
	}
	t, err := tensor.FromBytes(dtype, []byte{1, 0, 0, 1}, []int{2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[int16](t))
	// Output: [1 256] <nil>
}
