package strlib

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	maxCachedPatterns = 256
	maxCachedLength   = 128
	stepCost          = 128 // bytes for a step and its choice, in slices that grow
)

// patterns keeps one Lua state's short patterns compiled, by their source.
type patterns map[string]*pattern

func (cache patterns) get(L *lua.LState, source string) *pattern {
	if p := cache[source]; p != nil {
		return p
	}
	text := luart.CString(source)
	luart.Tick(L, len(source))
	luart.Charge(L, mostSteps(text)*stepCost)
	if len(source) > maxCachedLength {
		return compile(text)
	}
	if len(cache) == maxCachedPatterns {
		clear(cache)
	}
	// The source may be a slice of a large string, which the cache must not keep.
	source = strings.Clone(source)
	p := compile(source[:len(text)])
	cache[source] = p
	return p
}

// mostSteps bounds the size of a compiled pattern: plain text is one step, however long.
func mostSteps(source string) int {
	n := 1
	for _, c := range []byte(specials + ")") {
		n += 2 * strings.Count(source, string(rune(c)))
	}
	return min(n, len(source))
}

// startArg returns the offset at which find and match begin.
func startArg(L *lua.LState, length int) int {
	return min(max(absolute(int(luart.OptInteger(L, 3, 1)), length)-1, 0), length)
}

// string.find(s, pattern [, init [, plain]])
func (cache patterns) find(L *lua.LState) int {
	subject, source := luart.CheckString(L, 1), luart.CheckString(L, 2)
	from := startArg(L, len(subject))
	if L.ToBool(4) || !strings.ContainsAny(luart.CString(source), specials) {
		skip := strings.Index(subject[from:], source)
		if skip < 0 {
			return luart.Return(L, lua.LNil)
		}
		return pushPlace(L, span{from + skip, from + skip + len(source)})
	}
	source, anchored := strings.CutPrefix(source, "^")
	m := matcher{L: L, subject: subject, pattern: cache.get(L, source)}
	if !m.search(from, anchored) {
		return luart.Return(L, lua.LNil)
	}
	return pushPlace(L, m.whole) + m.pushCaptures(0)
}

// pushPlace pushes the positions of a match's first and last byte.
func pushPlace(L *lua.LState, s span) int {
	L.Push(luart.Int(s.start + 1))
	L.Push(luart.Int(s.end))
	return 2
}

// string.match(s, pattern [, init])
func (cache patterns) match(L *lua.LState) int {
	subject := luart.CheckString(L, 1)
	source, anchored := strings.CutPrefix(luart.CheckString(L, 2), "^")
	m := matcher{L: L, subject: subject, pattern: cache.get(L, source)}
	if !m.search(startArg(L, len(subject)), anchored) {
		return luart.Return(L, lua.LNil)
	}
	return m.pushCaptures(1)
}

// string.gmatch(s, pattern), in which ^ is no anchor.
func (cache patterns) gmatch(L *lua.LState) int {
	from := 0
	// The strings are upvalues, since the memory limit cannot see into a Go closure.
	return luart.Return(L, L.NewClosure(func(L *lua.LState) int {
		subject, source := L.Get(lua.UpvalueIndex(1)).(lua.LString), L.Get(lua.UpvalueIndex(2)).(lua.LString)
		m := matcher{L: L, subject: string(subject), pattern: cache.get(L, string(source))}
		if !m.search(from, false) {
			return 0
		}
		from = m.resume()
		return m.pushCaptures(1)
	}, lua.LString(luart.CheckString(L, 1)), lua.LString(luart.CheckString(L, 2))))
}

// resume returns where to look for the next match.
func (m *matcher) resume() int { return max(m.whole.end, m.whole.start+1) }

// string.gsub(s, pattern, replacement [, n])
func (cache patterns) gsub(L *lua.LState) int {
	subject := luart.CheckString(L, 1)
	source, anchored := strings.CutPrefix(luart.CheckString(L, 2), "^")
	limit := luart.OptInt(L, 4, len(subject)+1)
	if anchored {
		limit = min(limit, 1)
	}
	with := L.Get(3)
	template, isTemplate := luart.ToString(with)
	if !isTemplate && with.Type() != lua.LTFunction && with.Type() != lua.LTTable {
		luart.ArgError(L, 3, "string/function/table expected")
	}

	m := matcher{L: L, subject: subject, pattern: cache.get(L, source)}
	var short [luart.ShortText]byte
	out := short[:0]
	count, copied := 0, 0
	for from := 0; count < limit && m.search(from, anchored); from = m.resume() {
		m.spend(1 + len(template))
		out = luart.Append(L, out, subject[copied:m.whole.start])
		if isTemplate {
			out = m.expand(out, template)
		} else {
			text := m.lookUp(with)
			luart.Holding(L, len(text), cap(out)+len(text))
			out = luart.Append(L, out, text)
		}
		count, copied = count+1, m.whole.end
	}
	if count > 0 {
		L.Push(luart.Text(L, luart.Append(L, out, subject[copied:])))
	} else {
		L.Push(lua.LString(subject))
	}
	L.Push(luart.Int(count))
	return 2
}

// expand appends a replacement string, with the captures that it names.
func (m *matcher) expand(out []byte, template string) []byte {
	for {
		plain, rest, escaped := strings.Cut(template, "%")
		out = luart.Append(m.L, out, plain)
		switch {
		case !escaped:
			return out
		case rest == "":
			return luart.Append(m.L, out, "\x00") // C Lua takes the terminator for the escaped byte
		case rest[0] == '0':
			plain = m.text(m.whole)
		case isDigit(rest[0]):
			plain, _ = luart.ToString(m.capture(int(rest[0] - '1')))
		default:
			plain = rest[:1]
		}
		out, template = luart.Append(m.L, out, plain), rest[1:]
	}
}

// lookUp asks a function or a table for the match's replacement.
func (m *matcher) lookUp(with lua.LValue) string {
	var value lua.LValue
	if with.Type() == lua.LTTable {
		value = m.L.GetTable(with, m.capture(0))
	} else {
		m.L.Push(with)
		luart.Call(m.L, m.pushCaptures(1), 1)
		value = m.L.Get(-1)
		m.L.Pop(1)
	}
	if lua.LVIsFalse(value) {
		return m.text(m.whole)
	}
	text, ok := luart.ToString(value)
	if !ok {
		luart.Errorf(m.L, "invalid replacement value (a %s)", value.Type())
	}
	return text
}
