package device_test

import (
	"context"
	"fmt"
	"log"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/device"
)

// Another name, such as "cuda:0" or "remote://host:8600", needs only its package imported.
func ExampleOpen() {
	ctx := context.Background()
	d, err := device.Open(ctx, "cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	model, err := runnel.Load(ctx, "../testdata/api/affine", runnel.WithDevice(d))
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	fmt.Println(model.Signatures(), "on", d)
	// Output: [line] on cpu
}
