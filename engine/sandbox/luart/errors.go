package luart

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Error is what ended a call.
type Error struct {
	Value  lua.LValue // what was raised
	Source string     // the innermost chunk that was running, if any
	Line   int
	// Cause is set if a script cannot catch the error: ErrMemory, or the
	// reason given to Stop.
	Cause error
}

func (e *Error) Error() string {
	if s, ok := ToString(e.Value); ok {
		return s
	}
	return "(error object is a " + e.Value.Type().String() + " value)"
}

func (e *Error) Unwrap() error { return e.Cause }

// Raise raises v as it is.
func Raise(v lua.LValue) { panic(&Error{Value: v}) }

// Abort raises an error that a script cannot catch.
func Abort(cause error) { panic(&Error{Value: lua.LString(cause.Error()), Cause: cause}) }

// Errorf raises a message that starts with the position of the call, as
// luaL_error does.
func Errorf(L *lua.LState, format string, args ...any) {
	Raise(lua.LString(Where(L, 1) + fmt.Sprintf(format, args...)))
}

// runError raises a message that has a position only if Lua code, not a
// library function, is at fault.
func runError(L *lua.LState, message string) {
	Raise(lua.LString(Where(L, 0) + message))
}

// Where is "chunk:line: " for a Lua function that is level calls above the
// running function, and otherwise empty.
func Where(L *lua.LState, level int) string {
	f, _ := frameAt(L, level)
	if f == nil || f.Fn.IsG {
		return ""
	}
	return f.Fn.Proto.SourceName + ":" + strconv.Itoa(f.line()) + ": "
}

// FunctionAt returns the function at a level of the stack. It is nil where a
// tail call has erased it; ok is false if there is no such level.
func FunctionAt(L *lua.LState, level int) (fn *lua.LFunction, ok bool) {
	f, ok := frameAt(L, level)
	if f == nil {
		return nil, ok
	}
	return f.Fn, true
}

func frameAt(L *lua.LState, level int) (*frame, bool) {
	for f := threadOf(L).currentFrame; f != nil; f = f.Parent {
		if isOperator(f.Fn) {
			continue
		}
		if level == 0 {
			return f, true
		}
		if level -= 1 + f.TailCall; level < 0 {
			return nil, true
		}
	}
	return nil, false
}

func (f *frame) line() int { return f.Fn.Proto.DbgSourcePositions[max(f.Pc-1, 0)] }

func (f *frame) instruction() uint32 { return f.Fn.Proto.Code[max(f.Pc-1, 0)] }

// operandName describes operand n of the instruction that f is executing, such
// as "local 'x'". The compiler leaves the descriptions in DbgCalls, in order.
func operandName(f *frame, n int) string {
	if f == nil || f.Fn.IsG {
		return ""
	}
	names := f.Fn.Proto.DbgCalls
	first, _ := slices.BinarySearchFunc(names, f.Pc-1, func(c lua.DbgCall, pc int) int { return cmp.Compare(c.Pc, pc) })
	if i := first + n; n >= 0 && i < len(names) && names[i].Pc == f.Pc-1 {
		return names[i].Name
	}
	return ""
}

// unnamed is the number of an operand that the source does not show.
const unnamed = -1

func operandMessage(L *lua.LState, action string, n int, v lua.LValue) string {
	f, _ := frameAt(L, 0)
	if name := operandName(f, n); name != "" {
		return fmt.Sprintf("attempt to %s %s (a %s value)", action, name, v.Type())
	}
	return fmt.Sprintf("attempt to %s a %s value", action, v.Type())
}

func operandError(L *lua.LState, action string, n int, v lua.LValue) {
	runError(L, operandMessage(L, action, n, v))
}

// reword puts an error that gopher-lua raised in Lua 5.1's words. The stack is
// still as it was then.
func reword(L *lua.LState, raised string) string {
	t := threadOf(L)
	f := t.currentFrame
	for f != nil && f.Fn.IsG {
		f = f.Parent
	}
	message := strings.TrimPrefix(raised, " ")
	if f != nil {
		message = strings.TrimPrefix(raised, fmt.Sprintf("%s:%d: ", f.Fn.Proto.SourceName, f.line()))
	}
	has := func(prefix string) bool { return strings.HasPrefix(message, prefix) }
	switch inLua := f != nil && f == t.currentFrame; {
	case has("attempt to compare "):
		if a, b, _ := strings.Cut(strings.TrimPrefix(message, "attempt to compare "), " with "); a == b {
			message = "attempt to compare two " + a + " values"
		}
	case has("registry overflow"):
		message = "stack overflow"
	case has("too many recursions in gettable"):
		message = "loop in gettable"
	case inLua:
		message = rewordInstruction(L, f, message)
	default:
		return raised
	}
	return Where(L, 0) + message
}

func rewordInstruction(L *lua.LState, f *frame, message string) string {
	const constantBit = 1 << 8
	operand := func(field uint32) lua.LValue {
		if field&constantBit != 0 {
			return f.Fn.Proto.Constants[field&0xff]
		}
		return cmp.Or(threadOf(L).reg.array[f.LocalBase+int(field&0xff)], lua.LNil)
	}
	inst := f.instruction()
	a, b := inst>>18&0xff, inst&0x1ff
	switch op := int(inst >> 26); {
	case message == "attempt to call a non-function object":
		if op == lua.OP_TFORLOOP {
			return operandMessage(L, "call", unnamed, operand(a))
		}
		return operandMessage(L, "call", 0, operand(a))
	case strings.HasPrefix(message, "attempt to index a non-table object("):
		kind, _, _ := strings.Cut(strings.TrimPrefix(message, "attempt to index a non-table object("), ")")
		if op == lua.OP_GETGLOBAL || operand(b).Type().String() != kind { // it is some __index
			return "attempt to index a " + kind + " value"
		}
		return operandMessage(L, "index", 0, operand(b))
	case strings.HasPrefix(message, "cannot perform "), message == "__unm undefined":
		if _, ok := ToNumber(operand(b)); ok {
			return operandMessage(L, arithmetic, 1, operand(inst>>9&0x1ff))
		}
		return operandMessage(L, arithmetic, 0, operand(b))
	}
	return message
}
