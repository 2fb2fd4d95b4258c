package compile_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/compile"
	"github.com/runnel-ml/runnel/loader"
)

func TestLoadsWhereverASavedModelDoes(t *testing.T) {
	path := compiled(t, mlp, compile.Options{})
	file, other := &fstest.MapFile{Data: must(os.ReadFile(path))}, &fstest.MapFile{Data: []byte("other")}
	files := fstest.MapFS{
		"any.name": file, "versions/9/old.runnel": other, "versions/10/model.runnel": file, "versions/10/._model.runnel": other,
		"two/a.runnel": file, "two/b.runnel": file,
	}
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	check(t, errors.Join(w.AddFS(files), w.Close()))
	zipped := must(zip.NewReader(bytes.NewReader(packed.Bytes()), int64(packed.Len())))
	for _, model := range []*runnel.Model{
		must(runnel.Load(t.Context(), filepath.Dir(path), runnel.WithTags("serve"))),
		must(runnel.LoadFS(t.Context(), files, "any.name")),
		must(runnel.LoadFS(t.Context(), files, "versions")),
		must(runnel.LoadFS(t.Context(), zipped, "versions/10/model.runnel")),
	} {
		replay(t, model, mlp, 0)
		check(t, model.Close())
	}

	want := must(loader.Describe(os.DirFS(mlp), "."))
	want.Dir, want.Precision = "versions/10", "float32"
	if got := must(loader.Describe(files, "versions")); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	_, err := runnel.LoadFS(t.Context(), files, "two")
	wantError(t, err, runnel.ErrInvalidModel, `2 compiled models, ["a.runnel" "b.runnel"]`)
	_, err = runnel.Load(t.Context(), path, runnel.WithTags("train"))
	wantError(t, err, runnel.ErrInvalidModel, `compiled with the tags ["serve"]`)
	_, err = runnel.Load(t.Context(), path, runnel.WithOutputs(map[string]string{"y": "Relu"}))
	wantError(t, err, runnel.ErrInvalidInput, "fixed")
}

func loadBytes(t *testing.T, data []byte) error {
	model, err := runnel.LoadFS(t.Context(), fstest.MapFS{"m.runnel": {Data: data}}, "m.runnel", runnel.WithMemoryLimit(1<<26))
	if err != nil {
		return err
	}
	return model.Close()
}

// The model has weights that its default signature does not need.
func TestEveryCutAndEveryDamagedByteIsReported(t *testing.T) {
	data := must(os.ReadFile(compiled(t, testdata+"api/trainable", compile.Options{})))
	const versionAt = 8
	for i := range data {
		wantError(t, loadBytes(t, data[:i]), runnel.ErrInvalidModel, "m.runnel is truncated")
		damaged := bytes.Clone(data)
		damaged[i] ^= 0x10
		if i >= versionAt && i < versionAt+4 {
			wantError(t, loadBytes(t, damaged), runnel.ErrUnsupported, "newer than the 1 that this runnel reads")
		} else {
			wantError(t, loadBytes(t, damaged), runnel.ErrInvalidModel, "m.runnel is corrupt")
		}
	}
	wantError(t, loadBytes(t, append(data, 0)), runnel.ErrInvalidModel, "m.runnel is corrupt")
	wantError(t, loadBytes(t, []byte("version https://git-lfs.github.com/spec/v1\n")), runnel.ErrInvalidModel, "git lfs pull")
}

func TestModelOutlivesItsFile(t *testing.T) {
	const folder = testdata + "formats/keras3"
	for name, c := range map[string]struct {
		change   func(path string) error
		readable bool
	}{
		"deleted":     {os.Remove, true},
		"replaced":    {func(path string) error { return compile.File(t.Context(), classifier, path, compile.Options{}) }, true},
		"emptied":     {func(path string) error { return os.Truncate(path, 0) }, false},
		"overwritten": {func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte{7}, 1<<18), 0o600) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			path := compiled(t, folder, compile.Options{})
			prepared, unprepared := load(t, path, runnel.WithWarmup(false), runnel.WithSignatures("serve", "serving_default")), load(t, path)
			check(t, c.change(path))
			replay(t, prepared, folder, 0)
			if _, err := unprepared.Signature("serve"); c.readable {
				check(t, err)
			} else {
				wantError(t, err, runnel.ErrInvalidModel, "since it was opened")
			}
		})
	}
}

// FuzzIndex gives a changed index the right checksums, as someone who meant harm would.
// Loading may then succeed or fail, but must return.
func FuzzIndex(f *testing.F) {
	const headerSize = 36
	le, castagnoli := binary.LittleEndian, crc32.MakeTable(crc32.Castagnoli)
	var starts [][]byte
	for i, model := range []string{classifier, testdata + "formats/resources", testdata + "formats/keras2"} {
		data := must(os.ReadFile(compiled(f, model, compile.Options{})))
		end := headerSize + le.Uint64(data[12:])
		starts = append(starts, data[:end])
		for at := int(end); at < len(data); at += 1 + len(data)/100 {
			index := bytes.Clone(data[end:])
			index[at-int(end)]++
			f.Add(uint8(i), index)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, index []byte) {
		data := append(bytes.Clone(starts[int(which)%len(starts)]), index...)
		le.PutUint64(data[20:], uint64(len(index)))
		le.PutUint32(data[28:], crc32.Checksum(index, castagnoli))
		le.PutUint32(data[32:], crc32.Checksum(data[:32], castagnoli))
		err := loadBytes(t, data)
		for _, kind := range []error{nil, runnel.ErrInvalidModel, runnel.ErrInvalidInput, runnel.ErrUnsupported, runnel.ErrLimit} {
			if errors.Is(err, kind) {
				return
			}
		}
		t.Errorf("got an error of no kind: %v", err)
	})
}
