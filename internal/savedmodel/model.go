// Package savedmodel reads TensorFlow's model files into graphs.
package savedmodel

import (
	"io/fs"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/value"
	"github.com/runnel-ml/runnel/tensor"
)

// Options say which part of a model's files to read.
type Options struct {
	Tags            []string          // of the MetaGraph; the default is the only one, or else "serve"
	Inputs, Outputs map[string]string // for a frozen graph: the signature's names for its tensors
}

// A Model is an open SavedModel or frozen graph.
type Model struct {
	Signatures map[string]*Signature
	Files      fs.FS // the model's own folder, to which the names of assets are relative
}

// A Signature is a named way to call a model.
type Signature struct {
	Name, Method    string
	Inputs, Outputs []TensorInfo // sorted by name
}

// TensorInfo describes an input or output as its signature declares it.
type TensorInfo struct {
	Name    string
	DType   tensor.DType
	Shape   graph.PartialShape
	Default *graph.Constant // for an input that may be left out
}

// A Request is one recorded call.
type Request struct {
	Signature string
	Inputs    map[string]*value.Value
}

var errUnwritten = errs.Unsupportedf("reading models is not written yet")

// Open reads the model at path.
func Open(fsys fs.FS, path string, opts Options) (*Model, error) { return nil, errUnwritten }

// Graph returns a fresh graph whose Params and Results are the signature's Inputs and Outputs.
func (m *Model) Graph(signature string) (*graph.Graph, error) { return nil, errUnwritten }

// Init returns the graph to run once before any signature, or nil if there is nothing to do.
func (m *Model) Init() (*graph.Graph, error) { return nil, errUnwritten }

// Warmup returns the requests in the model's warmup file, if it has one.
func (m *Model) Warmup() ([]Request, error) { return nil, errUnwritten }

// Close closes the checkpoint's files, after which its constants cannot be read.
func (m *Model) Close() error { return nil }
