package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/runnel-ml/runnel/compile"
)

// A progressBar redraws one line for each stage on a terminal. Elsewhere, such as in a log, it prints
// each stage's line once, when that ends. Other messages go through it, so that they start on a line of their own.
type progressBar struct {
	out      io.Writer
	terminal bool
	stage    string
	line     string // empty once it is ended
}

func newProgressBar(out io.Writer) *progressBar {
	bar := &progressBar{out: out}
	if file, ok := out.(*os.File); ok {
		info, err := file.Stat()
		bar.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0
	}
	return bar
}

func (b *progressBar) show(p compile.Progress) {
	const width = 30
	if p.Stage != b.stage {
		b.end()
	}
	percent := 100
	if p.Done < p.Total {
		percent = int(100 * float64(p.Done) / float64(p.Total))
	}
	line := fmt.Sprintf("%-11s [%-*s] %3d%%", p.Stage, width, strings.Repeat("=", percent*width/100), percent)
	if b.terminal && line != b.line {
		_, _ = io.WriteString(b.out, "\r"+line)
	}
	b.stage, b.line = p.Stage, line
}

func (b *progressBar) end() {
	switch {
	case b.line == "":
	case b.terminal:
		_, _ = io.WriteString(b.out, "\n")
	default:
		_, _ = io.WriteString(b.out, b.line+"\n")
	}
	b.line = ""
}

func (b *progressBar) Write(message []byte) (int, error) {
	b.end()
	return b.out.Write(message)
}
