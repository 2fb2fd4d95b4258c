// Package cuda runs models on NVIDIA cards, with nothing installed but the driver.
package cuda

import (
	"context"
	"net/url"

	"github.com/runnel-ml/runnel/device/cuda/internal/cards"
	"github.com/runnel-ml/runnel/internal/backend"
	"github.com/runnel-ml/runnel/internal/errs"
)

func init() { backend.Register("cuda", open) }

func open(_ context.Context, name *url.URL, _ backend.Policy) (backend.Backend, error) {
	if _, err := cards.Choose(name.Opaque); err != nil {
		return nil, err
	}
	return nil, errs.Unavailablef("this version has no kernels for the card")
}
