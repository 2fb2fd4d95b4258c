package main

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func wantZeroToNine(t *testing.T, files []string) {
	var out strings.Builder
	if err := run(t.Context(), &out, files); err != nil {
		t.Fatal(err)
	}
	if got := regexp.MustCompile(`.*\.png: (\d) \(.*%\)\n`).ReplaceAllString(out.String(), "$1"); got != "0123456789" {
		t.Errorf("got\n%swant the digits from 0 to 9", &out)
	}
}

func TestSamples(t *testing.T) { wantZeroToNine(t, nil) }

// strokes are digits as the corners of one line, on a grid 6 wide and 10 tall.
var strokes = [][]image.Point{
	0: {{3, 0}, {1, 1}, {0, 5}, {1, 9}, {3, 10}, {5, 9}, {6, 5}, {5, 1}, {3, 0}},
	1: {{3, 0}, {3, 10}},
	2: {{0, 2}, {2, 0}, {4, 0}, {5, 2}, {4, 5}, {0, 10}, {6, 10}},
	3: {{0, 1}, {3, 0}, {5, 2}, {2, 5}, {5, 6}, {6, 8}, {3, 10}, {0, 9}},
	4: {{3, 0}, {0, 7}, {6, 7}, {4, 7}, {4, 4}, {4, 10}},
	5: {{6, 0}, {1, 0}, {0, 4}, {4, 4}, {6, 7}, {4, 10}, {0, 9}},
	6: {{4, 0}, {1, 3}, {0, 7}, {2, 10}, {5, 9}, {6, 7}, {4, 5}, {1, 6}},
	7: {{0, 0}, {6, 0}, {2, 10}},
	8: {{3, 0}, {0, 2}, {6, 8}, {3, 10}, {0, 8}, {6, 2}, {3, 0}},
	9: {{5, 1}, {3, 0}, {0, 2}, {1, 5}, {5, 4}, {5, 1}, {6, 6}, {4, 10}, {1, 10}},
}

// sketch saves a stroke, off centre on a large sheet.
func sketch(t *testing.T, stroke []image.Point, paper, ink color.Color, pen int) string {
	sheet := image.NewNRGBA(image.Rect(0, 0, 300, 200))
	draw.Draw(sheet, sheet.Rect, image.NewUniform(paper), image.Point{}, draw.Src)
	for i := 1; i < len(stroke); i++ {
		for step := range 121 {
			at := stroke[i-1].Mul(120 - step).Add(stroke[i].Mul(step)).Div(10).Add(image.Pt(170, 30))
			draw.Draw(sheet, image.Rect(0, 0, pen, pen).Add(at), image.NewUniform(ink), image.Point{}, draw.Src)
		}
	}
	var file bytes.Buffer
	if err := png.Encode(&file, sheet); err != nil {
		t.Fatal(err)
	}
	name := filepath.Join(t.TempDir(), "drawing.png")
	if err := os.WriteFile(name, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestDrawings(t *testing.T) {
	for name, style := range map[string]struct {
		paper, ink color.Color
		pen        int
	}{
		"pencil":      {color.White, color.Gray{Y: 120}, 2},
		"marker":      {color.RGBA{R: 240, G: 230, B: 200, A: 255}, color.RGBA{B: 160, A: 255}, 12},
		"chalk":       {color.Black, color.White, 6},
		"transparent": {color.Transparent, color.Black, 4},
	} {
		t.Run(name, func(t *testing.T) {
			var files []string
			for _, stroke := range strokes {
				files = append(files, sketch(t, stroke, style.paper, style.ink, style.pen))
			}
			wantZeroToNine(t, files)
		})
	}
}

func TestRefusals(t *testing.T) {
	for name, want := range map[string]string{
		sketch(t, nil, color.White, color.Black, 1): "blank",
		"main.go":     "JPEG, PNG or WebP",
		"missing.png": "missing.png",
	} {
		if err := run(t.Context(), io.Discard, []string{name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got error %v, want one with %q", name, err, want)
		}
	}
}
