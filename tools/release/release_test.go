package main

import (
	"archive/tar"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

// `make check-deploy` runs a real image. This one has any file for its binary.
func TestImage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "image.tar")
	must(0, writeImage(path, "main.go", platforms[2], "v1.2.3+local"))
	manifest := must(tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(path) }))
	if tags := slices.Sorted(slices.Values(manifest[0].RepoTags)); !slices.Equal(tags, []string{"runnel:latest", "runnel:v1.2.3_local"}) {
		t.Errorf("got the tags %q", tags)
	}
	image := must(tarball.ImageFromPath(path, nil))
	config := must(image.ConfigFile())
	if got := config.Platform().String(); got != "linux/arm/v7" {
		t.Errorf("got the platform %s", got)
	}
	executables, files := map[string]bool{}, tar.NewReader(mutate.Extract(image))
	for header, err := files.Next(); err == nil; header, err = files.Next() {
		executables["/"+header.Name] = header.Mode&1 != 0
	}
	for _, name := range []string{config.Config.Entrypoint[0], config.Config.Healthcheck.Test[1], "/usr/bin/tensorflow_model_server"} {
		if !executables[name] {
			t.Errorf("%s is not in the image, or not for its user to run", name)
		}
	}
}

func TestChecksumsDescribeOneVersion(t *testing.T) {
	dist := t.TempDir()
	for _, step := range [][2]string{{"v1", "runnel-old"}, {"v2", "runnel-a"}, {"v2", "notes"}} {
		must(0, prepare(dist, step[0]))
		must(0, os.WriteFile(filepath.Join(dist, step[1]), nil, 0o600))
	}
	must(0, writeChecksums(dist))
	const want = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  runnel-a\n"
	if got := must(os.ReadFile(filepath.Join(dist, "SHA256SUMS"))); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestUnknownPlatform(t *testing.T) {
	if _, err := choose([]string{"darwin-arm64"}, true); err == nil || !strings.Contains(err.Error(), "linux-armv7") {
		t.Errorf("got %v, want the platforms that have images", err)
	}
}
