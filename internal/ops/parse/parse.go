// Package parse turns strings into tensors: tf.Example, CSV, numbers and raw bytes.
package parse

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/op"
)

// Ops returns this family's ops.
func Ops() op.Table {
	table := op.Table{}
	for name, prepare := range map[string]op.Prepare{
		"ParseExample":               parseExample,
		"ParseExampleV2":             parseExampleV2,
		"ParseSingleExample":         parseSingleExample,
		"ParseSequenceExample":       parseSequenceExample,
		"ParseSequenceExampleV2":     parseSequenceExampleV2,
		"ParseSingleSequenceExample": parseSingleSequenceExample,

		"ParseTensor":     parseTensor,
		"SerializeTensor": serializeTensor,
		"DecodeCSV":       decodeCSV,
		"StringToNumber":  stringToNumber,

		"DecodeRaw":        decodeRaw,
		"DecodePaddedRaw":  decodePaddedRaw,
		"DecodeBase64":     decodeBase64,
		"EncodeBase64":     encodeBase64,
		"DecodeCompressed": decodeCompressed,
	} {
		table[name] = op.Def{Prepare: prepare, Widen: op.WidenNothing}
	}
	return table
}

// bytesOf is a view of s, to be read only.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// stringOf is a view of bytes that will never change.
func stringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
