package luart

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
)

// MaxNesting bounds calls from Go back into Lua, which use Go's stack.
const MaxNesting = 200

// Prepare fits a new state or thread for Protect.
func Prepare(L *lua.LState) {
	threadOf(L).hasErrorFunc = true
	L.Panic = func(L *lua.LState) { panic(&lua.ApiError{Type: lua.ApiErrorRun, Object: L.Get(-1)}) }
}

// Call is L.Call, with a bound on recursion.
func Call(L *lua.LState, args, results int) {
	if fn := L.Get(-args - 1); fn.Type() != lua.LTFunction && Metamethod(L, fn, "__call").Type() != lua.LTFunction {
		operandError(L, "call", unnamed, fn)
	}
	m := meterOf(L)
	if m == nil {
		L.Call(args, results)
		return
	}
	if m.nesting >= MaxNesting+m.spareNesting {
		runError(L, "C stack overflow")
	}
	m.spend(0, 0) // library functions can keep each other busy without any Lua code
	m.nesting++
	L.Call(args, results)
	m.nesting--
}

// checkNesting bounds the metamethods and iterators that the interpreter calls
// by itself, on Go's stack. It takes a pass over the frames, so it is rare.
func checkNesting(L *lua.LState) {
	nested := 0
	for f := threadOf(L).currentFrame; f != nil; f = f.Parent {
		if !f.isCalling() {
			nested++
		}
	}
	if nested > 2*MaxNesting { // a call from Go may show as two frames
		runError(L, "C stack overflow")
	}
}

// isCalling reports whether f is Lua code in a plain call, which takes none of
// Go's stack.
func (f *frame) isCalling() bool {
	if f.Fn.IsG {
		return false
	}
	op := int(f.instruction() >> 26)
	return op == lua.OP_CALL || op == lua.OP_TAILCALL
}

// Apply calls fn and returns its first result.
func Apply(L *lua.LState, fn lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(fn)
	for _, arg := range args {
		L.Push(arg)
	}
	Call(L, len(args), 1)
	result := L.Get(-1)
	L.Pop(1)
	return result
}

// Protect is Call, but returns an error, with the function and its arguments
// gone from the stack. If the error has a Cause, a library must panic with it.
func Protect(L *lua.LState, args, results int) (err *Error) {
	t, m := threadOf(L), meterOf(L)
	caller, base, nesting := t.currentFrame, t.reg.top-args-1, m.nesting
	t.hasErrorFunc = true // L.PCall clears it
	defer func() {
		if raised := recover(); raised != nil {
			err = toError(L, raised)
			t.unwind(caller, base)
			m.nesting = nesting
		}
	}()
	Call(L, args, results)
	return nil
}

// Handling runs an error handler, with room for it even if the error was that
// calls are nested too deeply.
func Handling(L *lua.LState, handle func()) {
	m := meterOf(L)
	defer func(spare int) { m.spareNesting = spare }(m.spareNesting)
	m.spareNesting = MaxNesting / 8
	handle()
}

func toError(L *lua.LState, raised any) *Error {
	var err *Error
	switch raised := raised.(type) {
	case *Error:
		err = raised
	case *lua.ApiError:
		err = &Error{Value: raised.Object}
		if s, ok := raised.Object.(lua.LString); ok {
			err.Value = lua.LString(reword(L, string(s)))
		}
	default:
		// In a tail call, gopher-lua trips over its own report of a full stack.
		f := threadOf(L).currentFrame
		if raised != "lua callstack overflow" && (f == nil || f.Fn.IsG || f.Pc > 0) {
			cause := fmt.Errorf("internal error in Lua: %v", raised)
			err = &Error{Value: lua.LString(cause.Error()), Cause: cause}
			break
		}
		for f.Fn.IsG && f.Parent != nil {
			f = f.Parent
		}
		threadOf(L).currentFrame = f
		err = &Error{Value: lua.LString(Where(L, 0) + "stack overflow")}
	}
	for f := threadOf(L).currentFrame; f != nil && err.Source == ""; f = f.Parent {
		if !f.Fn.IsG {
			err.Source, err.Line = f.Fn.Proto.SourceName, f.line()
		}
	}
	return err
}

// unwind drops the frames above caller and the registers from base on.
func (t *thread) unwind(caller *frame, base int) {
	open := &t.uvcache
	for *open != nil && (*open).index < base {
		open = &(*open).next
	}
	for u := *open; u != nil; u = u.next {
		u.close()
	}
	*open = nil

	depth := 0
	if caller != nil {
		depth = caller.Idx + 1
	}
	// SetSp is wrong when it has nothing to drop.
	if stack := t.frames(); stack.Sp() > depth {
		stack.SetSp(depth)
	}
	t.currentFrame = caller
	clear(t.reg.array[base:max(base, t.reg.top)])
	t.reg.top = base
}

// CanYield reports whether only plain Lua calls lie between the running Go
// function and the start of its thread.
func CanYield(L *lua.LState) bool {
	for f := threadOf(L).currentFrame.Parent; f != nil; f = f.Parent {
		if !f.isCalling() {
			return false
		}
	}
	return true
}

// Shrink gives back the registers that an idle state has grown.
func Shrink(L *lua.LState) {
	if r := threadOf(L).reg; len(r.array) > L.Options.RegistrySize && r.top == 0 {
		r.array = make([]lua.LValue, L.Options.RegistrySize)
	}
}

// Arguments returns those of the running Go function, until its next push.
func Arguments(L *lua.LState) []lua.LValue {
	t := threadOf(L)
	return t.reg.array[t.currentFrame.LocalBase:t.reg.top]
}
