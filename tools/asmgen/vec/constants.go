package vec

import (
	"fmt"
	"slices"
	"strings"
)

const poolSymbol = "constants"

// constants is the read-only data of one assembly file.
type constants []uint32

// offset returns where some words are, aligned to their own size, adding them if need be.
func (c *constants) offset(words ...uint32) int {
	n := len(words)
	for i := 0; i+n <= len(*c); i += n {
		if slices.Equal((*c)[i:i+n], words) {
			return 4 * i
		}
	}
	for len(*c)%n != 0 {
		*c = append(*c, 0)
	}
	*c = append(*c, words...)
	return 4 * (len(*c) - n)
}

func (c *constants) repeated(x constant, n int) int {
	return c.offset(slices.Repeat([]uint32{uint32(x)}, n)...)
}

func (c *constants) counting(from, n int) int {
	words := make([]uint32, n)
	for i := range words {
		words[i] = uint32(from + i)
	}
	return c.offset(words...)
}

func (c constants) assembly() string {
	if len(c) == 0 {
		return ""
	}
	var text strings.Builder
	c = append(c, make(constants, len(c)%2)...)
	for i := 0; i < len(c); i += 2 {
		fmt.Fprintf(&text, "\nDATA %s<>+%d(SB)/8, $0x%08x%08x", poolSymbol, 4*i, c[i+1], c[i])
	}
	fmt.Fprintf(&text, "\nGLOBL %s<>(SB), RODATA|NOPTR, $%d\n", poolSymbol, 4*len(c))
	return text.String()
}
