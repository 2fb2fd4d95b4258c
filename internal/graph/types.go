package graph

import "github.com/runnel-ml/runnel/tensor"

// ParamTypes returns the dtypes that g takes.
func (g *Graph) ParamTypes() []tensor.DType {
	dtypes := make([]tensor.DType, len(g.Params))
	for i, param := range g.Params {
		dtypes[i] = param.Outputs[0]
	}
	return dtypes
}

// ResultTypes returns the dtypes that g gives.
func (g *Graph) ResultTypes() []tensor.DType { return DTypes(g.Results) }

// DTypes returns the dtype of each value.
func DTypes(values []Value) []tensor.DType {
	dtypes := make([]tensor.DType, len(values))
	for i, v := range values {
		dtypes[i] = v.DType()
	}
	return dtypes
}
