package compare

import (
	"html"
	"strings"
	"testing"
)

func TestNamesStayTextInThePage(t *testing.T) {
	const name = `"></title><script>alert(1)</script>`
	half := 0.5
	outputs := []Output{{Name: name, Top1: &half, RelativeError: &half}, {Name: name}}
	r := &Report{CPU: name, Signature: name, Timed: []string{name}, Results: []Result{{Name: name, Median: 1}, {Name: name, Median: 2, Outputs: outputs}}}
	var page strings.Builder
	if err := r.WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	if got := page.String(); strings.Contains(got, "<script") || strings.Count(got, "</title>") != 1 || !strings.Contains(got, html.EscapeString(name)) {
		t.Errorf("got %s", got)
	}
}
