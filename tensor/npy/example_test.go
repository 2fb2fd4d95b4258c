package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/runnel-ml/runnel/tensor"
	"github.com/runnel-ml/runnel/tensor/npy"
)

func Example() {
	t, err := tensor.New([]int64{101, 7592, 102}, 1, 3)
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer // which numpy.load would read
	if err := npy.Write(&file, t); err != nil {
		log.Fatal(err)
	}
	fmt.Println(npy.Read(&file))
	// Output: int64[1,3] <nil>
}
