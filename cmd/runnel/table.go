package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// A table gathers lines whose cells are separated by tabs.
type table struct{ text strings.Builder }

func (t *table) linef(format string, args ...any) { fmt.Fprintf(&t.text, format+"\n", args...) }

// print writes the lines with their cells aligned. Names come from a model's files, and must not command the terminal.
func (t *table) print(w io.Writer) error {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' && r != '\n' {
			return unicode.ReplacementChar
		}
		return r
	}, t.text.String())
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(aligned, text); err != nil {
		return err
	}
	return aligned.Flush()
}

// scaled writes an amount with an SI prefix, as in "25.6 MB".
func scaled(amount float64, unit string) string {
	prefixes := []string{"", "k", "M", "G", "T"}
	for amount >= 999.5 && len(prefixes) > 1 {
		amount, prefixes = amount/1000, prefixes[1:]
	}
	return strings.TrimSpace(fmt.Sprintf("%.3g %s%s", amount, prefixes[0], unit))
}
