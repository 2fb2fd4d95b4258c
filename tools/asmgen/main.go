// Asmgen writes runnel's assembly. Each other file here is a family of kernels in the language of
// package vec. From the repository's root:
//
//	go -C tools run ./asmgen [FAMILY...]
package main

import (
	"flag"
	"log"

	"github.com/runnel-ml/runnel/tools/asmgen/vec"
)

func main() {
	root := flag.String("root", "..", "the repository's root")
	flag.Parse()
	if err := vec.Generate(*root, flag.Args()); err != nil {
		log.Fatal(err)
	}
}
