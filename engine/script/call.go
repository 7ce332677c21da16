package script

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/codec"
	"terrace/engine/command"
	"terrace/engine/sandbox/luart"
)

const (
	errNoCommand      = command.Error("ERR Please specify at least one argument for this redis lib call")
	errArgumentType   = command.Error("ERR Command arguments must be strings or integers")
	errUnknownCommand = command.Error("ERR Unknown command called from script")
	errArity          = command.Error("ERR Wrong number of args calling command from script")
	errNotInScripts   = command.Error("ERR This Redis command is not allowed from script")
	errReadOnly       = command.Error("ERR Write commands are not allowed from read-only scripts.")
)

// redis.call(command, ...)
func (r *Runner) call(L *lua.LState) int {
	reply, failure := r.dispatch(L)
	if failure != nil {
		luart.Raise(failure)
	}
	return pushReply(L, reply)
}

// redis.pcall(command, ...)
func (r *Runner) pcall(L *lua.LState) int {
	reply, failure := r.dispatch(L)
	if failure != nil {
		return luart.Return(L, failure)
	}
	return pushReply(L, reply)
}

// dispatch runs the command on the stack. It returns its reply, or an error table.
func (r *Runner) dispatch(L *lua.LState) ([]byte, *lua.LTable) {
	const work = 64
	luart.Tick(L, work)
	defer r.forgetArguments()
	if err := r.takeArguments(L); err != "" {
		return nil, errorTable(L, string(err))
	}
	a := &r.active
	cmd, refusal := a.resolve(r.args)
	if refusal != "" {
		a.commands.Refuse(cmd, r.args, refusal)
		return nil, commandError(L, string(refusal))
	}
	firstWrite := !a.wrote && cmd.Flags&command.Write != 0
	if firstWrite && !r.running.setWrote(true) {
		luart.Abort(errKilled)
	}
	a.inCommand = true
	reply := a.commands.Call(cmd, r.args, a.resp3)
	a.inCommand = false
	if a.wrote = a.commands.Wrote(); firstWrite && !a.wrote { // it was refused
		r.running.setWrote(false)
	}
	if reply[0] == '-' {
		return nil, commandError(L, string(reply[1:len(reply)-2]))
	}
	return reply, nil
}

func (a *invocation) resolve(args [][]byte) (*command.Command, command.Error) {
	switch cmd, err := a.commands.Resolve(args); {
	case cmd == nil:
		return nil, errUnknownCommand
	case err != nil:
		return cmd, errArity
	case cmd.Flags&command.NoScript != 0:
		return cmd, errNotInScripts
	case a.readOnly && cmd.Flags&(command.Write|command.MayReplicate) != 0:
		return cmd, errReadOnly
	default:
		return cmd, ""
	}
}

// takeArguments fills r.args from the stack, without copying strings.
func (r *Runner) takeArguments(L *lua.LState) command.Error {
	size := 0
	for _, v := range luart.Arguments(L) {
		switch v := v.(type) {
		case lua.LString:
			r.args, size = append(r.args, bytesOf(string(v))), size+len(v)
		case lua.LNumber:
			// Not Lua's own form, which keeps only 14 digits. Adding zero turns -0 into 0.
			start := len(r.numbers)
			r.numbers = codec.AppendDouble(r.numbers, float64(v)+0)
			r.args = append(r.args, r.numbers[start:len(r.numbers):len(r.numbers)])
		default:
			return errArgumentType
		}
	}
	switch limit := r.active.memory; {
	case len(r.args) == 0:
		return errNoCommand
	case size > limit && size > limit+requestSize(r.active.call): // one string, given many times
		return command.Error(fmt.Sprintf("OOM The command's arguments pass the %d bytes that a script can hold.", limit))
	}
	return ""
}

func (r *Runner) forgetArguments() {
	clear(r.args)
	r.args, r.numbers = r.args[:0], r.numbers[:0]
}

// errorTable makes {err = "CODE message"}.
func errorTable(L *lua.LState, text string) *lua.LTable {
	code, message, ok := strings.Cut(text, " ")
	if !ok {
		code, message = "ERR", text
	}
	luart.Charge(L, len(text))
	return tag(L, "err", lua.LString(code+" "+strings.Trim(message, "\r\n")))
}

func commandError(L *lua.LState, text string) *lua.LTable {
	t := errorTable(L, text)
	luart.Set(L, t, lua.LString(countedField), lua.LTrue)
	return t
}

// tag makes a table of one field.
func tag(L *lua.LState, name string, v lua.LValue) *lua.LTable {
	t := luart.NewTable(L, 0, 1)
	luart.Set(L, t, lua.LString(name), v)
	return t
}

func pushReply(L *lua.LState, reply []byte) int {
	if luart.Discarded(L) {
		return 0
	}
	luart.Charge(L, len(reply))
	d := decoder{L: L, rest: reply}
	return luart.Return(L, d.value())
}

// decoder turns a reply into a value. The reply is the server's own, and so is well formed.
type decoder struct {
	L    *lua.LState
	rest []byte
}

func (d *decoder) value() lua.LValue {
	L, end := d.L, bytes.IndexByte(d.rest, '\r')
	kind, line := d.rest[0], d.rest[1:end]
	d.rest = d.rest[end+2:]
	switch kind {
	case '+':
		return tag(L, "ok", lua.LString(line))
	case '-':
		return commandError(L, string(line))
	case '_':
		return lua.LNil
	case '#':
		return lua.LBool(line[0] == 't')
	case '(':
		return tag(L, "big_number", lua.LString(line))
	case ',':
		f, ok := codec.ParseDouble(line)
		if !ok {
			f = math.NaN()
		}
		return tag(L, "double", lua.LNumber(f))
	}
	n, _ := codec.ParseInt(line)
	switch {
	case kind == ':':
		return luart.Number(float64(n))
	case n < 0:
		return lua.LFalse
	case kind == '$':
		return d.text(int(n))
	case kind == '=':
		text := d.text(int(n))
		t := tag(L, "string", text[len("txt:"):])
		luart.Set(L, t, lua.LString("format"), text[:len("txt")])
		return tag(L, "verbatim_string", t)
	}
	return d.aggregate(kind, int(n))
}

func (d *decoder) text(n int) lua.LString {
	text := lua.LString(d.rest[:n])
	d.rest = d.rest[n+2:]
	return text
}

func (d *decoder) aggregate(kind byte, n int) lua.LValue {
	const tableBytes, itemBytes, fieldBytes = 80, 32, 160
	if kind == '*' {
		luart.Charge(d.L, tableBytes+n*itemBytes)
		t := d.L.CreateTable(n, 0)
		for i := range n {
			t.RawSetInt(i+1, d.value())
		}
		return t
	}
	luart.Charge(d.L, tableBytes+n*fieldBytes)
	t := luart.NewTable(d.L, 0, n)
	for range n {
		if key := d.value(); kind == '%' {
			luart.Set(d.L, t, key, d.value())
		} else {
			luart.Set(d.L, t, key, lua.LTrue)
		}
	}
	if kind == '%' {
		return tag(d.L, "map", t)
	}
	return tag(d.L, "set", t)
}

func requestSize(c *command.Call) (size int) {
	for _, arg := range c.Args {
		size += len(arg)
	}
	return size
}
