// Package arith is elementwise arithmetic, casts, reductions and scans.
package arith

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
