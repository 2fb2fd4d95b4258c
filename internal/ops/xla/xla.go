// Package xla is the ops that jax2tf emits.
package xla

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
