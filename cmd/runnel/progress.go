package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/runnel-ml/runnel/compile"
)

// A progressBar redraws one line for each stage of long work, and only on a terminal.
// Other messages go through it, so that they start on a line of their own.
type progressBar struct {
	out      io.Writer
	terminal bool
	notUntil time.Time
	stage    string
	line     string // empty once it is ended
}

func newProgressBar(out io.Writer) *progressBar {
	return &progressBar{out: out, terminal: isTerminal(out), notUntil: time.Now().Add(500 * time.Millisecond)}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (b *progressBar) show(p compile.Progress) {
	const width = 30
	if !b.terminal || time.Now().Before(b.notUntil) {
		return
	}
	if p.Stage != b.stage {
		b.end()
	}
	percent := 100
	if p.Done < p.Total {
		percent = int(100 * float64(p.Done) / float64(p.Total))
	}
	line := fmt.Sprintf("%-11s [%-*s] %3d%%", p.Stage, width, strings.Repeat("=", percent*width/100), percent)
	if line != b.line {
		fmt.Fprint(b.out, "\r", line)
	}
	b.stage, b.line = p.Stage, line
}

func (b *progressBar) end() {
	if b.line != "" {
		fmt.Fprintln(b.out)
	}
	b.line = ""
}

func (b *progressBar) Write(message []byte) (int, error) {
	b.end()
	return b.out.Write(message)
}
