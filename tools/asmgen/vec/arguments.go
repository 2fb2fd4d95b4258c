package vec

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// sizes is the layout of Go's types, which is the same on every Target.
var sizes = types.SizesFor("gc", "amd64")

// Int takes a register and loads an integer or a pointer from the arguments. The path is Go: "n",
// "x" for a slice's start, "len(x)", or through a pointer to a struct, "t.k" and "t.rows[2]".
func (k *Kernel) Int(path string) R {
	r := k.R()
	k.Set(r, k.reach(r, path, 8))
	return r
}

// Float takes a register and loads a float32 from the arguments into every lane.
func (k *Kernel) Float(path string) V {
	if !strings.Contains(path, ".") {
		return k.Hold(Splat(k.reach(R{}, path, 4)))
	}
	pointer := k.R()
	defer k.Free(pointer)
	return k.Hold(Splat(k.reach(pointer, path, 4)))
}

// Arg is the address of an argument, for use without a register. A result is called "ret".
func (k *Kernel) Arg(path string) Addr { return k.Field(R{}, path) }

// Field is the address of a path such as "t.k", given a register that holds t.
func (k *Kernel) Field(pointer R, path string) Addr {
	a, _ := k.locate(path, func(Addr) R { return pointer })
	return a
}

// reach returns the address of a value of a given size, using r for any pointer on the way.
func (k *Kernel) reach(r R, path string, size int64) Addr {
	a, t := k.locate(path, func(pointer Addr) R {
		k.Set(r, pointer)
		return r
	})
	if sizes.Sizeof(t) != size {
		panic(fmt.Sprintf("%s is a %v, want %d bytes", path, t, size))
	}
	return a
}

func (k *Kernel) locate(path string, follow func(pointer Addr) R) (Addr, types.Type) {
	e, err := parser.ParseExpr(path)
	if err != nil {
		panic(err)
	}
	a, t := k.walk(e, follow)
	if _, ok := t.Underlying().(*types.Slice); ok {
		return a.part("base", 0), types.Typ[types.Uintptr]
	}
	return a, t
}

func (k *Kernel) walk(e ast.Expr, follow func(pointer Addr) R) (Addr, types.Type) {
	switch e := e.(type) {
	case *ast.Ident:
		vars, offsets, _ := frame(k.signature)
		for i, v := range vars {
			if v.Name() == e.Name || v.Name() == "" && e.Name == "ret" {
				return Addr{argument: e.Name, offset: int(offsets[i])}, v.Type()
			}
		}
	case *ast.CallExpr: // len
		a, _ := k.walk(e.Args[0], follow)
		return a.part("len", 8), types.Typ[types.Int]
	case *ast.IndexExpr:
		a, t := k.walk(e.X, follow)
		element, index := t.Underlying().(*types.Array).Elem(), types.ExprString(e.Index)
		if i, err := strconv.Atoi(index); err == nil {
			return a.part(index, i*int(sizes.Sizeof(element))), element
		}
	case *ast.SelectorExpr:
		a, t := k.walk(e.X, follow)
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			a, t = follow(a).At(0), pointer.Elem()
		}
		fields := slices.Collect(t.Underlying().(*types.Struct).Fields())
		for i, field := range fields {
			if field.Type() == types.Typ[types.Invalid] {
				panic(fmt.Sprintf("field %s has a type from another package, so its size is unknown", field.Name()))
			}
			if field.Name() == e.Sel.Name {
				return a.part(field.Name(), int(sizes.Offsetsof(fields)[i])), field.Type()
			}
		}
	}
	panic("no argument " + types.ExprString(e))
}

// part is Plus that also names a part of an argument as go vet wants it.
func (a Addr) part(name string, offset int) Addr {
	if a.argument != "" {
		a.argument += "_" + name
	}
	return a.Plus(offset)
}

// frame lays out a function's arguments and results.
func frame(sig *types.Signature) (vars []*types.Var, offsets []int64, size int64) {
	for _, group := range []*types.Tuple{sig.Params(), sig.Results()} {
		align := int64(8)
		for v := range group.Variables() {
			align = max(align, sizes.Alignof(v.Type()))
			size = (size + align - 1) / align * align
			vars, offsets = append(vars, v), append(offsets, size)
			size += sizes.Sizeof(v.Type())
			align = 1
		}
	}
	return vars, offsets, size
}
