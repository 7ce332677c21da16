package strlib

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// tickEvery is how much work a match does between two chances to stop it.
const tickEvery = 4096

type span struct{ start, end int }

// matcher looks for a pattern in one subject, and holds the latest match.
type matcher struct {
	L       *lua.LState
	pattern *pattern
	subject string
	whole   span
	spans   [maxCaptures]span
	work    int
}

// choice is a repeat that may yet end elsewhere than at pos: a greedy one as
// far back as least, a lazy one further on.
type choice struct{ step, pos, least int }

// search finds the first match that starts at from or, unless anchored, after it.
func (m *matcher) search(from int, anchored bool) bool {
	// A step leaves one choice at most, so the pattern bounds their number.
	var few [8]choice
	choices := few[:0]
	for start := from; start <= len(m.subject); start++ {
		if !anchored && m.pattern.prefix != "" {
			skip := strings.Index(m.subject[start:], m.pattern.prefix)
			if skip < 0 {
				m.spend(len(m.subject) - start)
				return false
			}
			m.spend(skip)
			start += skip
		}
		var end int
		if end, choices = m.matchAt(start, choices); end >= 0 {
			m.whole = span{start, end}
			return true
		}
		if anchored {
			break
		}
	}
	return false
}

// matchAt returns the end of the match that starts at pos, or -1. Captures need
// no undoing: whatever follows a choice is gone through again.
func (m *matcher) matchAt(pos int, choices []choice) (int, []choice) {
	steps, subject := m.pattern.steps, m.subject
	for i := 0; i < len(steps); i++ {
		m.spend(1)
		switch s := &steps[i]; s.op {
		case opGreedy:
			least, most := pos, len(subject)
			if s.required {
				least++
			} else if s.single {
				most = min(most, pos+1)
			}
			for pos < most && s.set.has(subject[pos]) {
				pos++
			}
			if pos > least {
				m.spend(pos - least)
				choices = append(choices, choice{i, pos, least})
			} else if pos < least {
				pos = -1
			}
		case opLazy:
			choices = append(choices, choice{step: i, pos: pos})
		default:
			pos = m.advance(s, pos)
		}
		for pos < 0 {
			if len(choices) == 0 {
				return -1, choices
			}
			c := &choices[len(choices)-1]
			if i, pos = c.step, c.retry(&steps[c.step], subject); pos < 0 {
				choices = choices[:len(choices)-1]
			}
		}
	}
	return pos, choices
}

// retry returns the next place where the repeat may end, or -1.
func (c *choice) retry(s *step, subject string) int {
	switch {
	case s.op == opGreedy && c.pos > c.least:
		c.pos--
	case s.op == opLazy && c.pos < len(subject) && s.set.has(subject[c.pos]):
		c.pos++
	default:
		return -1
	}
	return c.pos
}

// advance takes a step that leaves no choice, and returns the new position or -1.
func (m *matcher) advance(s *step, pos int) int {
	switch s.op {
	case opText:
		return m.skipText(s.text, pos)
	case opOne:
		if pos < len(m.subject) && s.set.has(m.subject[pos]) {
			return pos + 1
		}
	case opOpen:
		m.spans[s.capture].start = pos
		return pos
	case opClose:
		m.spans[s.capture].end = pos
		return pos
	case opBackRef:
		if m.pattern.captures[s.capture] == substring {
			return m.skipText(m.text(m.spans[s.capture]), pos)
		}
	case opBalance:
		return m.skipBalanced(s.text[0], s.text[1], pos)
	case opFrontier:
		if !s.set.has(m.byteAt(pos-1)) && s.set.has(m.byteAt(pos)) {
			return pos
		}
	case opEnd:
		if pos == len(m.subject) {
			return pos
		}
	case opError:
		luart.Errorf(m.L, "%s", s.text)
	}
	return -1
}

func (m *matcher) skipText(text string, pos int) int {
	m.spend(len(text))
	if !strings.HasPrefix(m.subject[pos:], text) {
		return -1
	}
	return pos + len(text)
}

func (m *matcher) skipBalanced(opener, closer byte, pos int) int {
	if m.byteAt(pos) != opener {
		return -1
	}
	depth, end := 1, pos+1
	for ; end < len(m.subject) && depth > 0; end++ {
		switch m.subject[end] {
		case closer:
			depth--
		case opener:
			depth++
		}
	}
	m.spend(end - pos)
	if depth > 0 {
		return -1
	}
	return end
}

// byteAt reads zero beyond either end of the subject.
func (m *matcher) byteAt(pos int) byte {
	if pos < 0 || pos >= len(m.subject) {
		return 0
	}
	return m.subject[pos]
}

func (m *matcher) spend(work int) {
	if m.work += work; m.work >= tickEvery {
		m.tick()
	}
}

func (m *matcher) tick() {
	luart.Tick(m.L, m.work)
	m.work = 0
}

func (m *matcher) text(s span) string { return m.subject[s.start:s.end] }

// capture returns the ith capture. Without any, the whole match is the first.
func (m *matcher) capture(i int) lua.LValue {
	if i >= len(m.pattern.captures) {
		if i > 0 {
			luart.Errorf(m.L, "invalid capture index")
		}
		return lua.LString(m.text(m.whole))
	}
	switch m.pattern.captures[i] {
	case unfinished:
		luart.Errorf(m.L, "unfinished capture")
	case position:
		return luart.Int(m.spans[i].start + 1)
	}
	return lua.LString(m.text(m.spans[i]))
}

// pushCaptures pushes the captures, and at least so many.
func (m *matcher) pushCaptures(least int) int {
	n := max(least, len(m.pattern.captures))
	for i := range n {
		m.L.Push(m.capture(i))
	}
	return n
}
