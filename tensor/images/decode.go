package images

import (
	"bytes"
	"fmt"
	"image"
	_ "image/jpeg" // for image.Decode
	_ "image/png"  // likewise
	"io"

	_ "golang.org/x/image/webp" // likewise

	"github.com/runnel-ml/runnel/internal/errs"
)

// maxPixels bounds what a small file can make a decoder allocate.
const maxPixels = 1 << 27

// Decode reads a JPEG, PNG or WebP image of at most 2²⁷ (134 million) pixels.
// Like TensorFlow and Keras, it ignores EXIF orientation and colour profiles.
func Decode(r io.Reader) (image.Image, error) {
	file, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("images: %w", err)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, errs.Inputf("images: want a JPEG, PNG or WebP file, got one that starts with %.8q: %w", file, err)
	}
	if int64(config.Width)*int64(config.Height) > maxPixels {
		return nil, errs.Limitf("images: got %d×%d pixels, want at most %d", config.Width, config.Height, maxPixels)
	}
	img, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, errs.Inputf("images: corrupt %s file: %w", format, err)
	}
	if format == "webp" {
		stretchVideoRange(img)
	}
	return img, nil
}

// stretchVideoRange corrects a lossy WebP image. Its luma runs from 16 to 235 and its chroma from
// 16 to 240, but Go's colour conversion takes both to run from 0 to 255, as JPEG's do.
func stretchVideoRange(img image.Image) {
	if withAlpha, ok := img.(*image.NYCbCrA); ok {
		img = &withAlpha.YCbCr
	}
	stretch := func(plane []uint8, from, to, span float32) {
		for i, x := range plane {
			plane[i] = uint8(min(max((float32(x)-from)*255/span+to+0.5, 0), 255))
		}
	}
	if planes, ok := img.(*image.YCbCr); ok {
		stretch(planes.Y, 16, 0, 219)
		stretch(planes.Cb, 128, 128, 224)
		stretch(planes.Cr, 128, 128, 224)
	}
}
