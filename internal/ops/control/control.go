// Package control is conditionals, loops, calls and tensor lists.
package control

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
