package strlib

import "strings"

const (
	maxCaptures = 32
	specials    = "^$*+?.([%-"
)

type opcode uint8

const (
	opText     opcode = iota // these very bytes
	opOne                    // a byte of the set
	opGreedy                 // a run of bytes of the set, longest first
	opLazy                   // the same, shortest first
	opOpen                   // a capture starts
	opClose                  // and ends
	opBackRef                // %1
	opBalance                // %b, between the two bytes of text
	opFrontier               // %f
	opEnd                    // $
	opError                  // Lua reports a fault only if a match gets that far
)

type step struct {
	op       opcode
	capture  uint8
	required bool // of opGreedy: +
	single   bool // of opGreedy: ?
	text     string
	set      charset
}

type captureKind uint8

const (
	unfinished captureKind = iota
	substring
	position
)

// pattern is a compiled pattern. Lua's have no alternatives and repeat only
// single bytes, so a match passes through all the steps, once and in order.
type pattern struct {
	steps    []step
	captures []captureKind
	prefix   string // every match starts with it
}

// compile translates a pattern, less its anchor.
func compile(source string) *pattern {
	p := new(pattern)
	for source != "" {
		var s step
		s, source = p.parseStep(source)
		p.steps = append(p.steps, s)
	}
	for _, s := range p.steps {
		if s.op == opText {
			p.prefix = s.text
		}
		if s.op != opOpen {
			break
		}
	}
	return p
}

func fault(message string) (step, string) { return step{op: opError, text: message}, "" }

func (p *pattern) parseStep(source string) (s step, rest string) {
	switch {
	case source == "$":
		return step{op: opEnd}, ""
	case strings.HasPrefix(source, "()"):
		return p.open(position, source[2:])
	case source[0] == '(':
		return p.open(unfinished, source[1:])
	case source[0] == ')':
		return p.close(source[1:])
	case strings.HasPrefix(source, "%b"):
		if len(source) < 4 {
			return fault("unbalanced pattern")
		}
		return step{op: opBalance, text: source[2:4]}, source[4:]
	case strings.HasPrefix(source, "%f["):
		s, rest = parseClass(source[2:])
		if s.op != opError {
			s.op = opFrontier
		}
		return s, rest
	case strings.HasPrefix(source, "%f"):
		return fault("missing '[' after '%f' in pattern")
	case source[0] == '%' && len(source) > 1 && isDigit(source[1]):
		i := source[1] - '1'
		if int(i) >= len(p.captures) || p.captures[i] == unfinished {
			return fault("invalid capture index")
		}
		return step{op: opBackRef, capture: i}, source[2:]
	}
	if n := plainLength(source); n > 0 {
		return step{op: opText, text: source[:n]}, source[n:]
	}
	s, rest = parseClass(source)
	if !startsWithRepeat(rest) {
		return s, rest
	}
	s.op, s.required, s.single = opGreedy, rest[0] == '+', rest[0] == '?'
	if rest[0] == '-' {
		s.op = opLazy
	}
	return s, rest[1:]
}

func (p *pattern) open(kind captureKind, rest string) (step, string) {
	if len(p.captures) == maxCaptures {
		return fault("too many captures")
	}
	p.captures = append(p.captures, kind)
	return step{op: opOpen, capture: uint8(len(p.captures) - 1)}, rest
}

func (p *pattern) close(rest string) (step, string) {
	for i := len(p.captures) - 1; i >= 0; i-- {
		if p.captures[i] == unfinished {
			p.captures[i] = substring
			return step{op: opClose, capture: uint8(i)}, rest
		}
	}
	return fault("invalid pattern capture")
}

func startsWithRepeat(s string) bool { return s != "" && strings.IndexByte("*+-?", s[0]) >= 0 }

// plainLength counts the leading bytes that each match themselves, once.
func plainLength(source string) int {
	n := strings.IndexAny(source, specials+")")
	if n < 0 {
		return len(source)
	}
	if n > 0 && startsWithRepeat(source[n:]) {
		n--
	}
	return n
}

// parseClass reads something that matches one byte.
func parseClass(source string) (s step, rest string) {
	switch source[0] {
	case '.':
		s.set.invert()
		rest = source[1:]
	case '%':
		if len(source) == 1 {
			return fault("malformed pattern (ends with '%')")
		}
		s.set.addEscape(source[1])
		rest = source[2:]
	case '[':
		var ok bool
		if s.set, rest, ok = parseBrackets(source); !ok {
			return fault("malformed pattern (missing ']')")
		}
	default:
		s.set.addRange(source[0], source[0])
		rest = source[1:]
	}
	s.op = opOne
	return s, rest
}
