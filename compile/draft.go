package compile

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/sniff"
)

// A draft is a hidden file that takes another's place once it is whole.
type draft struct {
	*os.File
	target string
}

func newDraft(target string) (*draft, error) {
	folder, name := filepath.Split(target)
	switch info, err := os.Stat(target); {
	case name == "" || err == nil && !info.Mode().IsRegular():
		return nil, errs.Inputf("cannot write to %q; want the name of a file, such as %q", target, filepath.Join(target, "model"+sniff.CompiledSuffix))
	case err == nil && info.Size() > 0 && !sniff.IsCompiled(name):
		return nil, errs.Inputf("%q exists, and only a %s file is ever replaced", target, sniff.CompiledSuffix)
	}
	// os.CreateTemp would leave it unreadable by a server that runs as another user.
	file, err := os.OpenFile(fmt.Sprintf("%s.runnel-%016x.tmp", folder, rand.Uint64()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write to %q: %w", target, err)
	}
	return &draft{file, target}, nil
}

func (d *draft) commit() error {
	if err := d.Sync(); err != nil {
		return err
	}
	if err := d.Close(); err != nil {
		return err
	}
	return os.Rename(d.Name(), d.target)
}

// discard does nothing after commit.
func (d *draft) discard() {
	_ = d.Close()
	_ = os.Remove(d.Name())
}
