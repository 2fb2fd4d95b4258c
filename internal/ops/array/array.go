// Package array rearranges elements: shapes, slices, joins, gathers and scatters.
package array

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
