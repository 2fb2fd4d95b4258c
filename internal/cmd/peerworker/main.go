// Peerworker is runnel's side of tools/peers, whose engines.py describes the protocol.
//
//	peerworker MODEL IN.npy OUT.npy THREADS
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor/npy"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: peerworker MODEL IN.npy OUT.npy THREADS")
	}
	ctx := context.Background()
	x, threads := must(npy.Read(must(os.Open(os.Args[2])))), must(strconv.Atoi(os.Args[4]))

	began := time.Now()
	model := must(runnel.Load(ctx, os.Args[1], runnel.WithThreads(threads)))
	signature := must(model.Signature("serving_default"))
	in := runnel.Tensors{signature.Inputs()[0].Name: x}
	out := must(signature.Run(ctx, in))
	took := time.Since(began)

	var answer bytes.Buffer
	check(npy.Write(&answer, out[signature.Outputs()[0].Name]))
	check(os.WriteFile(os.Args[3], answer.Bytes(), 0o600))
	fmt.Println(took.Seconds())

	var times []time.Duration
	for seconds := 0.0; ; times = times[:0] {
		if _, err := fmt.Scan(&seconds); err != nil {
			return
		}
		for turn := time.Now(); len(times) < 3 || time.Since(turn).Seconds() < seconds; {
			began = time.Now()
			check(signature.RunInto(ctx, in, out))
			times = append(times, time.Since(began))
		}
		slices.Sort(times)
		fmt.Println(times[len(times)/2].Seconds())
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
