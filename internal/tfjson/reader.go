package tfjson

import (
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/errs"
	"github.com/runnel-ml/runnel/internal/literal"
	"github.com/runnel-ml/runnel/tensor"
)

const unknown = -1

// A reader collects nested lists that must all have the shape of the first. Their syntax is already checked.
type reader struct {
	literal.Builder
	shape []int
	rank  int
	count int // of the values read
}

func newReader(dtype tensor.DType) *reader {
	return &reader{Builder: literal.Builder{DType: dtype}, rank: unknown}
}

func (r *reader) nested(s *scanner, depth int) error {
	if s.peek() != '[' {
		if r.rank == unknown {
			r.rank = depth
		} else if depth != r.rank {
			return s.unexpected("a list, like those before it")
		}
		return r.element(s)
	}
	if depth == r.rank {
		return s.unexpected("a single value, like those before it")
	}
	if depth == len(r.shape) {
		r.shape = append(r.shape, unknown)
	}
	start, n := *s, 0
	if err := s.list(func() error { n++; return r.nested(s, depth+1) }); err != nil {
		return err
	}
	if n == 0 && r.rank == unknown {
		r.rank = depth + 1
	}
	if r.shape[depth] == unknown {
		r.shape[depth] = n
	} else if r.shape[depth] != n {
		return start.errorf("got a list of %d, want %d like those before it", n, r.shape[depth])
	}
	return nil
}

func (r *reader) element(s *scanner) error {
	start := *s
	switch {
	case r.DType == tensor.String:
		text, err := s.stringElement()
		r.Parse(text)
		return err
	case r.DType == tensor.Bool:
		if word := string(s.word()); word != "true" && word != "false" || !r.Parse(word) {
			return start.unexpected("true or false")
		}
	case literal.IsFloat(r.DType):
		word := s.word()
		x, err := strconv.ParseFloat(string(word), 64)
		if string(word) == "-NaN" {
			x = math.NaN()
		} else if err != nil {
			return start.unexpected("a number")
		}
		r.Number(x)
	case literal.IsReal(r.DType):
		x, err := parseInteger(string(s.word()), r.DType)
		if err != nil {
			return start.unexpected("an integer that fits " + r.DType.String())
		}
		r.Bits(x)
	default:
		return errs.Unsupportedf("JSON has no form for %v", r.DType)
	}
	return nil
}

// parseInteger takes any int32 for a narrower dtype, which wraps, as in TensorFlow Serving.
func parseInteger(word string, dtype tensor.DType) (uint64, error) {
	if dtype == tensor.Uint32 || dtype == tensor.Uint64 {
		return strconv.ParseUint(word, 10, 8*dtype.Size())
	}
	x, err := strconv.ParseInt(word, 10, max(32, 8*dtype.Size()))
	return uint64(x), err
}

// isBase64 reports whether an object comes next whose only member is the string "b64".
func (s *scanner) isBase64() bool {
	ahead := *s
	_, ok := ahead.base64()
	return ok
}

var errNotBase64 = errors.New("not a b64 object")

func (s *scanner) base64() (encoded string, found bool) {
	err := s.object(func(key string) (err error) {
		if key != "b64" || found || s.peek() != '"' {
			return errNotBase64
		}
		found = true
		encoded, err = s.quoted()
		return err
	})
	return encoded, found && err == nil
}

func (s *scanner) stringElement() (string, error) {
	if s.peek() == '"' {
		return s.quoted()
	}
	start := *s
	encoded, ok := s.base64()
	if !ok {
		return "", start.unexpected(`a string or {"b64": "..."}`)
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return "", start.errorf("%v", err)
	}
	return string(decoded), nil
}
