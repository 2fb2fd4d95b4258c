// Package sparse is sparse and ragged tensors, segments and sets.
package sparse

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
