package main

import (
	"strings"
	"testing"
)

func TestNamesTheLanguage(t *testing.T) {
	for line, want := range map[string]string{
		"def area(self, radius):":                "Python",
		"\tif err := run(); err != nil {\r\n\n":  "Go",
		"const std::vector<int>& sizes() const;": "C++",
	} {
		var out strings.Builder
		if err := run(t.Context(), &out, strings.NewReader(line)); err != nil || !strings.HasPrefix(out.String(), want) || strings.Count(out.String(), "\n") != 1 {
			t.Errorf("got %q and %v, want one line of %s", &out, err, want)
		}
	}
}
