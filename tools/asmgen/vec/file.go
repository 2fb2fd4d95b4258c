package vec

import (
	"fmt"
	"go/token"
	"go/types"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/printer"
)

// A File is one family's functions for one Target.
type File struct {
	Target
	pkg       *types.Package
	pool      constants
	text      strings.Builder
	functions []function
}

type function struct {
	name, signature, doc string
	params               []string
	returns              bool
}

// Kernel writes a function whose name ends in the Target's, and a Go function of the plain name that calls
// the active one, or else name+"Go". Arguments do not escape through it. The signature may use the types
// of the package that it is for. The doc follows the name in its comment.
func (f *File) Kernel(name, signature, doc string, body func(k *Kernel)) {
	symbol := name + f.Name
	defer func() {
		if r := recover(); r != nil {
			panic(fmt.Sprint(symbol, ": ", r))
		}
	}()
	parsed, err := types.Eval(token.NewFileSet(), f.pkg, token.NoPos, "func"+signature)
	if err != nil {
		panic(err)
	}
	k := &Kernel{Target: f.Target, signature: parsed.Type.(*types.Signature)}
	k.vectors, k.masks = bank{"vector", make([]bool, f.Regs)}, bank{"mask", make([]bool, 7)}
	if f.Target == NEON {
		f.writeARM64(symbol, k, body)
	} else {
		f.writeAMD64(symbol, k, body)
	}
	fn := function{name: name, signature: signature, doc: doc, returns: k.signature.Results().Len() > 0}
	for v := range k.signature.Params().Variables() {
		fn.params = append(fn.params, v.Name())
	}
	f.functions = append(f.functions, fn)
}

func (f *File) writeAMD64(symbol string, k *Kernel, body func(k *Kernel)) {
	fn := ir.NewFunction(symbol)
	fn.Attributes = attr.NOSPLIT
	fn.SetSignature(gotypes.NewSignature(f.pkg, k.signature))
	k.Machine, k.general = &amd64{k: k, pool: &f.pool, fn: fn}, bank{"general", make([]bool, len(generalAMD64))}
	body(k)
	k.Return()
	file := ir.NewFile()
	file.AddSection(fn)
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	if err != nil {
		panic(err)
	}
	_, code, _ := strings.Cut(string(text), "\n") // less avo's header
	f.text.WriteString(code)
}

func (f *File) writeARM64(symbol string, k *Kernel, body func(k *Kernel)) {
	m := &arm64{k: k, pool: &f.pool}
	k.Machine, k.general = m, bank{"general", make([]bool, generalARM64)}
	body(k)
	k.Return()
	_, _, size := frame(k.signature)
	fmt.Fprintf(&f.text, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", symbol, size)
	if m.usesPool {
		fmt.Fprintf(&f.text, "\tMOVD $%s<>(SB), %s\n", poolSymbol, poolBase)
	}
	f.text.WriteString(m.text.String())
}
