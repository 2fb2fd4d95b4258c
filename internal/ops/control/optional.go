package control

import (
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/value"
)

// An optional is a list of its components, whatever their dtypes. One with no value is empty.
func optionalOps() op.Table {
	return op.Table{
		"OptionalFromValue": pure(working(makeOptional)),
		"OptionalNone":      pure(working(makeOptional)),
		"OptionalHasValue":  pure(working(onList(optionalHasValue))),
		"OptionalGetValue":  pure(working(onList(optionalGetValue))),
	}
}

func makeOptional(w *worker) error {
	s := w.fresh(0, anyShape, -1)
	for i, component := range w.Inputs() {
		if err := s.put(i, component, 0, component.Shape); err != nil {
			return err
		}
	}
	return w.yield(s, len(w.Inputs()))
}

func optionalHasValue(w *worker, l *list) error {
	value.Data[bool](w.Out(0))[0] = l.length > 0
	return nil
}

func optionalGetValue(w *worker, l *list) error {
	if l.length != len(w.node.Outputs) {
		return op.Invalidf("got an optional that holds %d values, want %d", l.length, len(w.node.Outputs))
	}
	shapes := attr[[]graph.PartialShape](w, "output_shapes")
	for i, dtype := range w.node.Outputs {
		component := l.at(i)
		if component == nil || component.DType != dtype || !shapes[i].Allows(component.Shape) {
			return op.Invalidf("value %d of the optional: got %v, want %s%v", i, component, value.TypeName(dtype), shapes[i])
		}
		op.Emit(w, i, component)
	}
	return nil
}
