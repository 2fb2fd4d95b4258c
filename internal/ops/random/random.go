// Package random draws random numbers.
package random

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
