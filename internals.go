package runnel

import "github.com/runnel-ml/runnel/internal/engine"

func init() {
	engine.Of = func(public any) *engine.Model { return public.(*Model).engine }
}
