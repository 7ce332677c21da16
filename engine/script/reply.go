package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/codec"
	"terrace/engine/command"
	"terrace/engine/sandbox/luart"
)

const (
	// maxNesting is about where Redis runs out of Lua stack. It also ends a cycle.
	maxNesting = 7995
	// pieceSize is how much of a reply is made between two looks at its length.
	pieceSize = 64 << 10
	// maxReply bounds the time that goes into tables that share their parts.
	maxReply = 1 << 30
)

// encoder turns a script's result into a reply. It needs a limit, since a few tables that
// share their parts can stand for more bytes than there is room for.
type encoder struct {
	L        *lua.LState
	reply    *codec.Reply
	commands *command.Script
	resp3    bool // the script's own protocol, which decides what booleans mean
	limit    int

	counted int // bytes of the reply, up to mark
	mark    int // in reply.Buf
	failure error
}

func (e *encoder) encode(v lua.LValue) error {
	e.mark = len(e.reply.Buf)
	e.value(v, 0)
	return e.failure
}

// stream lets go of what has been written, if that is much.
func (e *encoder) stream() {
	n := len(e.reply.Buf) - e.mark
	if n < pieceSize || e.failure != nil {
		return
	}
	if e.counted += n; e.counted > e.limit {
		e.failure = errorf("The script's reply passes %d bytes; return less at a time, or raise 'maxmemory'", e.limit)
		return
	}
	e.failure = e.commands.Stream()
	e.mark = len(e.reply.Buf)
}

func (e *encoder) bulk(text string) {
	e.reply.BulkHeader(len(text))
	for ; len(text) > pieceSize; text = text[pieceSize:] {
		e.reply.Buf = append(e.reply.Buf, text[:pieceSize]...)
		if e.stream(); e.failure != nil {
			return
		}
	}
	e.reply.Buf = append(e.reply.Buf, text...)
	e.reply.BulkEnd()
}

func (e *encoder) value(v lua.LValue, depth int) {
	switch v := v.(type) {
	case lua.LString:
		e.bulk(string(v))
	case lua.LNumber:
		e.reply.Int(luart.ToInteger(float64(v)))
	case lua.LBool:
		switch {
		case e.resp3:
			e.reply.Bool(bool(v))
		case bool(v):
			e.reply.Int(1)
		default:
			e.reply.Null()
		}
	case *lua.LTable:
		if depth >= maxNesting {
			e.failure = command.Error("ERR reached lua stack limit")
		} else if stopped := luart.Stopped(e.L); stopped != nil {
			e.failure = stopped
		} else if !luart.HasFields(v) || !e.tagged(v, depth+1) {
			e.array(v, depth+1)
		}
	default:
		e.reply.Null()
	}
	e.stream()
}

func (e *encoder) array(t *lua.LTable, depth int) {
	n := 0
	for luart.GetInt(t, n+1) != lua.LNil {
		n++
	}
	e.reply.Array(n)
	for i := 1; i <= n && e.failure == nil; i++ {
		e.value(luart.GetInt(t, i), depth)
	}
}

// tagged writes a table that stands for another type than an array, such as {ok="OK"}.
func (e *encoder) tagged(t *lua.LTable, depth int) bool {
	if text, ok := t.RawGetString("err").(lua.LString); ok {
		e.reply.Error(errorLine(string(text)))
	} else if text, ok := t.RawGetString("ok").(lua.LString); ok {
		e.reply.Status(beforeNUL(string(text)))
	} else if f, ok := t.RawGetString("double").(lua.LNumber); ok {
		e.reply.Double(float64(f))
	} else if digits, ok := t.RawGetString("big_number").(lua.LString); ok {
		e.reply.BigNumber(oneLine(string(digits)))
	} else if format, text, ok := verbatim(t); ok {
		e.reply.VerbatimAs(beforeNUL(string(format)), string(text))
	} else if pairs, ok := t.RawGetString("map").(*lua.LTable); ok {
		e.reply.Map(e.countPairs(pairs))
		for k, v := luart.Next(e.L, pairs, lua.LNil); k != lua.LNil && e.failure == nil; k, v = luart.Next(e.L, pairs, k) {
			e.value(k, depth)
			e.value(v, depth)
		}
	} else if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		e.reply.Set(e.countPairs(members))
		for k, _ := luart.Next(e.L, members, lua.LNil); k != lua.LNil && e.failure == nil; k, _ = luart.Next(e.L, members, k) {
			e.value(k, depth)
		}
	} else {
		return false
	}
	return true
}

func verbatim(t *lua.LTable) (format, text lua.LString, ok bool) {
	if t, ok = t.RawGetString("verbatim_string").(*lua.LTable); ok {
		if format, ok = t.RawGetString("format").(lua.LString); ok {
			text, ok = t.RawGetString("string").(lua.LString)
		}
	}
	return format, text, ok
}

func (e *encoder) countPairs(t *lua.LTable) (n int) {
	for k, _ := luart.Next(e.L, t, lua.LNil); k != lua.LNil; k, _ = luart.Next(e.L, t, k) {
		n++
	}
	return n
}

// beforeNUL cuts text where Redis's C strings end.
func beforeNUL(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}

func oneLine(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r", " "), "\n", " ")
}

func errorLine(text string) string { return oneLine(strings.TrimRight(beforeNUL(text), "\r\n")) }
