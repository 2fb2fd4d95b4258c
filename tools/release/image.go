package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// writeImage writes an archive for `docker load`. The same binary always gives the same bytes.
func writeImage(path, binary string, p platform, version string) error {
	files, err := fileSystem(binary)
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(gzip.DefaultCompression), tarball.WithCompressedCaching)
	if err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, configuration(p, version))
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	tags := map[name.Tag]v1.Image{}
	for _, label := range []string{"latest", strings.ReplaceAll(version, "+", "_")} {
		tag, err := name.NewTag("runnel:" + label)
		if err != nil {
			return err
		}
		tags[tag] = image
	}
	return tarball.MultiWriteToFile(path, tags)
}

// configuration follows tensorflow/serving's image, but for the user and the health check.
func configuration(p platform, version string) *v1.ConfigFile {
	file := &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         "65532:65532",
			Entrypoint:   []string{"/usr/bin/tf_serving_entrypoint.sh"},
			Env:          []string{"PATH=/usr/bin", "MODEL_NAME=model", "MODEL_BASE_PATH=/models"},
			ExposedPorts: map[string]struct{}{"8500/tcp": {}, "8501/tcp": {}},
			Healthcheck:  &v1.HealthConfig{Test: []string{"CMD", "/usr/bin/runnel", "health"}, StartPeriod: time.Minute},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "runnel",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	}
	if p.arch == "arm" {
		file.Variant = "v7"
	}
	return file
}

// fileSystem returns the image's only layer, as a tar archive.
func fileSystem(binary string) ([]byte, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	licence, err := os.ReadFile(filepath.Join(root, "LICENSE"))
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range []struct {
		name, link string
		mode       int64
		data       []byte
	}{
		{name: "LICENSE", mode: 0o644, data: licence},
		{name: "etc/", mode: 0o755},
		{name: "etc/group", mode: 0o644, data: []byte("root:x:0:\nrunnel:x:65532:\n")},
		{name: "etc/passwd", mode: 0o644, data: []byte("root:x:0:0::/:\nrunnel:x:65532:65532::/:\n")},
		{name: "models/", mode: 0o755},
		{name: "tmp/", mode: 0o1777}, // where a model.tar.gz is unpacked
		{name: "usr/", mode: 0o755},
		{name: "usr/bin/", mode: 0o755},
		{name: "usr/bin/runnel", mode: 0o755, data: program},
		// The command goes by the name that it is called by.
		{name: "usr/bin/tensorflow_model_server", mode: 0o777, link: "runnel"},
		{name: "usr/bin/tf_serving_entrypoint.sh", mode: 0o777, link: "runnel"},
	} {
		header := &tar.Header{Name: entry.name, Linkname: entry.link, Mode: entry.mode, Size: int64(len(entry.data)), ModTime: time.Unix(0, 0)}
		if entry.link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(entry.data); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}
