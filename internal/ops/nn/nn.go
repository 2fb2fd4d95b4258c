// Package nn is pooling, normalisation, softmax and the other network layers.
package nn

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
