package runnel_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
)

func TestRecurrentLayersAllocateNothing(t *testing.T) {
	for _, folder := range []string{"testdata/control/keras2_recurrent", "testdata/control/keras3_recurrent"} {
		wantNoAllocations(t, must(load(t, folder).Signature("")), runnel.Tensors{"x": zeros(2, 40, 3)})
	}
}
