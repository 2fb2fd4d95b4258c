package main

import (
	"errors"
	"image"
	"image/color"
	"slices"

	"golang.org/x/image/draw"

	"github.com/runnel-ml/runnel/tensor"
)

// The training digits were made bold, centred and as tall as a square, and then averaged down.
const (
	side     = 32   // of the square
	maxWidth = 24   // of a digit in it
	boldness = 0.25 // the share of it that is ink
	maxPen   = 4    // the most that strokes are thickened by, on each side
	cell     = 4    // the side of the squares that are averaged
)

// standardize makes a drawing look like the training digits, whatever its colours, margins and pen.
func standardize(drawing image.Image) (*tensor.Tensor, error) {
	ink, extent := findInk(drawing)
	if extent.Empty() {
		return nil, errors.New("the image is blank, want a digit on a plain background")
	}
	cells := make([]float32, side*side/(cell*cell))
	for pen, total := 0, float32(0); pen <= maxPen && total < boldness*float32(len(cells)); pen++ {
		height := side - 2*pen
		width := min(max(height*extent.Dx()/extent.Dy(), 1), maxWidth-2*pen)
		square := image.NewGray(image.Rect(0, 0, side, side))
		draw.BiLinear.Scale(square, image.Rect(0, 0, width, height).Add(image.Pt((side-width)/2, pen)), ink, extent, draw.Src, nil)

		clear(cells)
		total = 0
		darkest := float32(max(slices.Max(square.Pix), 1))
		for i := range square.Pix {
			x, y := i%side, i/side
			share := float32(darkestNear(square, x, y, pen)) / darkest / (cell * cell)
			cells[y/cell*side/cell+x/cell] += share
			total += share
		}
	}
	return tensor.New(cells, 1, side/cell, side/cell, 1)
}

// darkestNear is what a round pen of the given radius would leave at a point, tracing over the ink.
func darkestNear(ink *image.Gray, x, y, radius int) (level uint8) {
	for dy := -radius; dy <= radius; dy++ {
		for dx := -radius; dx <= radius; dx++ {
			if dx*dx+dy*dy <= radius*(radius+1) {
				level = max(level, ink.GrayAt(x+dx, y+dy).Y)
			}
		}
	}
	return level
}

// findInk returns how far each pixel is from the paper, and the box around those that are far.
func findInk(drawing image.Image) (ink *image.Gray, extent image.Rectangle) {
	// Transparency becomes mid-grey, against which both black and white pens show.
	ink = image.NewGray(drawing.Bounds())
	draw.Draw(ink, ink.Rect, image.NewUniform(color.Gray{Y: 128}), image.Point{}, draw.Src)
	draw.Draw(ink, ink.Rect, drawing, ink.Rect.Min, draw.Over)

	border := slices.Concat(ink.Pix[:ink.Stride], ink.Pix[len(ink.Pix)-ink.Stride:])
	for row := range slices.Chunk(ink.Pix, ink.Stride) {
		border = append(border, row[0], row[len(row)-1])
	}
	slices.Sort(border)
	paper := border[len(border)/2]
	for i, level := range ink.Pix {
		ink.Pix[i] = max(level, paper) - min(level, paper)
	}
	darkest := slices.Max(ink.Pix)
	for i, level := range ink.Pix {
		if level < darkest/5 { // shadows and grain
			ink.Pix[i] = 0
		} else if level > darkest/3 {
			extent = extent.Union(image.Rect(0, 0, 1, 1).Add(ink.Rect.Min).Add(image.Pt(i%ink.Stride, i/ink.Stride)))
		}
	}
	return ink, extent
}
