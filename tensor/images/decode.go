package images

import (
	"bytes"
	"fmt"
	"image"
	_ "image/png" // for image.Decode
	"io"

	_ "golang.org/x/image/webp" // likewise

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/jpeg"
)

// maxPixels bounds what a small file can make a decoder allocate.
const maxPixels = 1 << 27

// Decode reads a JPEG, PNG or WebP image of at most 2²⁷ (134 million) pixels.
// A JPEG file gives the pixels that Pillow, and so Keras's load_img, does.
// Like them it ignores colour profiles. Unlike them it turns a photo upright by its EXIF orientation, as viewers do.
func Decode(r io.Reader) (image.Image, error) {
	file, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("images: %w", err)
	}
	if bytes.HasPrefix(file, []byte(jpeg.Signature)) {
		return decodeJPEG(file)
	}
	if len(file) >= 12 && string(file[4:8]) == "ftyp" {
		return nil, errs.Inputf("images: got a HEIC, AVIF or video file (%q); export it as JPEG, PNG or WebP", file[8:12])
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(file))
	if err != nil {
		return nil, errs.Inputf("images: want a JPEG, PNG or WebP file, got one that starts with %.8q: %w", file, err)
	}
	if err := checkSize(config.Width, config.Height); err != nil {
		return nil, err
	}
	img, _, err := image.Decode(bytes.NewReader(file))
	if err != nil {
		return nil, errs.Inputf("images: corrupt %s file: %w", format, err)
	}
	if format == "webp" {
		stretchVideoRange(img)
	}
	return upright(img, findEXIF(file, format)), nil
}

func checkSize(width, height int) error {
	if int64(width)*int64(height) > maxPixels {
		return errs.Limitf("images: got %d×%d pixels, want at most %d", width, height, maxPixels)
	}
	return nil
}

func decodeJPEG(file []byte) (image.Image, error) {
	d, err := jpeg.Open(file)
	if err != nil {
		return nil, errs.Inputf("images: JPEG: %w", err)
	}
	bounds := d.Bounds(1)
	if err := checkSize(bounds.Dx(), bounds.Dy()); err != nil {
		return nil, err
	}
	img := image.NewRGBA(bounds)
	rgb := img.Pix[len(img.Pix)/4:] // spread out in place, from the front
	if err := d.Decode(rgb, jpeg.Options{Channels: 3, Ratio: 1, Window: bounds}); err != nil {
		return nil, errs.Inputf("images: JPEG: %w", err)
	}
	for i := range len(rgb) / 3 {
		*(*[4]byte)(img.Pix[4*i:]) = [4]byte{rgb[3*i], rgb[3*i+1], rgb[3*i+2], 0xff}
	}
	return upright(img, findEXIF(file, "jpeg")), nil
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
