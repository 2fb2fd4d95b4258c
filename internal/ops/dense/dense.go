// Package dense is the ops that multiply matrices: products and convolutions.
package dense

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
