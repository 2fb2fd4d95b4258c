package runnel_test

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/tensor"
)

func TestModelsAsPeopleKeepThem(t *testing.T) {
	top := t.TempDir()
	at := func(name string) string { return filepath.Join(top, name) }
	do := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"upload/export/Servo/0017", "two/a/1", "two/b/1"} {
		do(os.CopyFS(at(name), os.DirFS("testdata/api/affine")))
	}
	do(os.MkdirAll(at("upload/__MACOSX/export"), 0o755), os.Mkdir(at("linked"), 0o755))
	for _, name := range []string{".DS_Store", "._export", "__MACOSX/export/._Servo", "export/Servo/._0017", "export/Servo/0017/._saved_model.pb"} {
		do(os.WriteFile(at("upload/"+name), []byte("\x00\x05\x16\x07"), 0o444))
	}
	for _, name := range []string{"upload", "two"} {
		file, err := os.Create(at(name + ".TGZ"))
		do(err)
		zipped := gzip.NewWriter(file)
		packed := tar.NewWriter(zipped)
		do(packed.AddFS(os.DirFS(at(name))), packed.Close(), zipped.Close(), file.Close())
	}
	if err := os.Symlink("upload", at("link")); err != nil {
		t.Skip(err)
	}
	do(os.Symlink("../two/a/1", at("linked/1")))

	for name, refusal := range map[string]string{
		"upload": "", "upload/export/": "", "link": "", "upload.TGZ": "", "linked/1": "", "linked": "",
		"two": `such as "a" and "b"`, "two.TGZ": "after unpacking",
	} {
		model, err := runnel.Load(t.Context(), at(name))
		if refusal != "" {
			if !errors.Is(err, runnel.ErrInvalidModel) || !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s: got %v, want an invalid model with %q", name, err, refusal)
			}
			continue
		}
		do(err)
		out, err := model.Run(t.Context(), runnel.Tensors{"x": tensor.Scalar[float32](2)})
		do(err, model.Close())
		if y, _ := tensor.Data[float32](out["y"]); !slices.Equal(y, []float32{4}) {
			t.Errorf("%s: got %v, want 4", name, y)
		}
	}
}

func TestModelReadsOnlyItsOwnFolder(t *testing.T) {
	const table = "testdata/state/session_tables"
	for name, c := range map[string]struct {
		moved map[string]string // where each of the model's files goes, leaving a link behind
		loads bool
	}{
		"within":        {map[string]string{"assets": "model/moved"}, true},
		"outside":       {map[string]string{"assets": "moved"}, false},
		"another model": {map[string]string{"assets": "other/moved"}, false},
		"kept by hash":  {map[string]string{"saved_model.pb": "blobs/a1", "assets/numbers.txt": "blobs/b2"}, true},
		"above those":   {map[string]string{"saved_model.pb": "blobs/a1", "assets/numbers.txt": "b2"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			folder := filepath.Join(top, "model")
			must(0, errors.Join(os.CopyFS(folder, os.DirFS(table)), os.CopyFS(filepath.Join(top, "other"), os.DirFS(table)),
				os.Mkdir(filepath.Join(top, "blobs"), 0o755)))
			for link, target := range c.moved {
				link, target = filepath.Join(folder, link), filepath.Join(top, target)
				if err := errors.Join(os.Rename(link, target), os.Symlink(target, link)); err != nil {
					t.Skip(err)
				}
			}
			if c.loads {
				replayModel(t, folder)
				return
			}
			_, err := runnel.Load(t.Context(), folder)
			wantError(t, err, runnel.ErrInvalidModel, "escapes", "cp -rL")
		})
	}
}
