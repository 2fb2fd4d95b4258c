package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// Scripts depend on every command and flag that a release had, so lines are only ever added to the record.
func TestFlagsAreAsRecorded(t *testing.T) {
	const record = "testdata/flags.txt"
	var lines []string
	for _, command := range commands {
		cmd := command()
		lines = append(lines, cmd.Name())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, cmd.Name()+" --"+flag.Name+" "+flag.Value.Type())
			if flag.Shorthand != "" {
				lines = append(lines, cmd.Name()+" -"+flag.Shorthand+" --"+flag.Name)
			}
		})
	}
	text, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(lines, line) {
			t.Errorf("%q is gone or has changed, and it is a promise", line)
		}
	}
	for _, line := range lines {
		if !slices.Contains(recorded, line) {
			t.Errorf("add %q to %s", line, record)
		}
	}
}
