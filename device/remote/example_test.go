package remote_test

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/device"
	"github.com/runnel-ml/runnel/device/remote"
	"github.com/runnel-ml/runnel/tensor"
)

// An accelerator and its client, here in one process.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- remote.Serve(ctx, listener, remote.Config{}) }()
	defer func() { stop(); <-served }()

	// Without strict=1, a model as small as this one would stay on the client.
	d, err := device.Open(ctx, "remote://"+listener.Addr().String()+"?strict=1&timeout=2m")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()
	model, err := runnel.Load(ctx, "../../testdata/api/affine", runnel.WithDevice(d)) // y = x/2 + 3
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	out, err := model.Run(ctx, runnel.Tensors{"x": tensor.Scalar[float32](2)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tensor.Data[float32](out["y"]))
	// Output: [4] <nil>
}
