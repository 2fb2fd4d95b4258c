// Package text is strings, hashing and Unicode.
package text

import "github.com/runnel-ml/runnel/internal/op"

// Ops returns this family's ops.
func Ops() op.Table {
	return op.Table{}
}
