package sandbox

import (
	"errors"
	"iter"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

var errAbandoned = errors.New("the coroutine was abandoned")

// coroutines runs each started coroutine on a goroutine of its own, so that an
// error in it unwinds as any other does. A coroutine that has not started is
// only a thread with a function on its stack.
type coroutines struct {
	meter   *luart.Meter
	started map[*lua.LState]*coroutine
	active  []*lua.LState // each was resumed by the one before
}

type coroutine struct {
	resume  func() (struct{}, bool)
	yield   func(struct{}) bool
	abandon func()
	err     *Error
}

func newCoroutines(meter *luart.Meter) *coroutines {
	c := &coroutines{meter: meter}
	meter.Roots = func() []*lua.LState { return c.active }
	meter.Walked = c.keepOnly
	return c
}

func (c *coroutines) open(L *lua.LState) *lua.LTable {
	return luart.NewLibrary(L, map[string]lua.LGFunction{
		"create": createCoroutine, "wrap": c.wrap, "resume": c.resume,
		"yield": c.yield, "status": c.status, "running": c.running,
	})
}

// keepOnly ends the goroutines of the other coroutines, which become dead.
func (c *coroutines) keepOnly(keep func(*lua.LState) bool) {
	for thread, co := range c.started {
		if !keep(thread) {
			c.meter.Nest(co.abandon)
			c.bury(thread)
		}
	}
}

// endRun leaves no goroutine behind.
func (c *coroutines) endRun() {
	if c.started != nil {
		c.keepOnly(func(*lua.LState) bool { return false })
		c.started = nil
	}
}

func (c *coroutines) bury(thread *lua.LState) {
	delete(c.started, thread)
	thread.Dead = true
	thread.SetTop(0)
	luart.Shrink(thread)
}

func createCoroutine(L *lua.LState) int {
	fn, ok := L.Get(1).(*lua.LFunction)
	if !ok || fn.IsG {
		luart.ArgError(L, 1, "Lua function expected")
	}
	luart.Charge(L, luart.ThreadBytes)
	options := L.Options // which the new thread copies
	L.Options.CallStackSize, L.Options.RegistrySize, L.Options.RegistryGrowStep = 4096, 64, 512
	thread, _ := L.NewThread()
	L.Options = options
	luart.Prepare(thread)
	thread.Push(fn)
	return luart.Return(L, thread)
}

func checkCoroutine(L *lua.LState) *lua.LState {
	thread, ok := L.Get(1).(*lua.LState)
	if !ok {
		luart.ArgError(L, 1, "coroutine expected")
	}
	return thread
}

func (c *coroutines) statusOf(L, thread *lua.LState) string {
	switch {
	case thread == L:
		return "running"
	case thread.Dead:
		return "dead"
	case slices.Contains(c.active, thread):
		return "normal"
	}
	return "suspended"
}

func (c *coroutines) status(L *lua.LState) int {
	return luart.Return(L, lua.LString(c.statusOf(L, checkCoroutine(L))))
}

func (c *coroutines) running(L *lua.LState) int {
	if len(c.active) == 0 {
		return luart.Return(L, lua.LNil)
	}
	return luart.Return(L, L)
}

// switchTo hands the stack to thread, and replaces it with what that yields or
// returns. The result is what it raised, or Go's nil.
func (c *coroutines) switchTo(L, thread *lua.LState) lua.LValue {
	if status := c.statusOf(L, thread); status != "suspended" {
		return lua.LString("cannot resume " + status + " coroutine")
	}
	if len(c.active) >= luart.MaxNesting {
		return lua.LString("C stack overflow")
	}
	luart.TickForStack(L, L)
	L.XMoveTo(thread, L.GetTop())
	co := c.started[thread]
	if co == nil {
		co = c.start(thread)
	}
	c.active = append(c.active, thread)
	var yielded bool
	c.meter.Nest(func() { _, yielded = co.resume() })
	c.active = slices.Delete(c.active, len(c.active)-1, len(c.active))
	if !yielded {
		defer c.bury(thread)
	}
	if co.err != nil {
		return catch(L, co.err)
	}
	thread.XMoveTo(L, thread.GetTop())
	luart.TickForStack(L, thread)
	return nil
}

func (c *coroutines) start(thread *lua.LState) *coroutine {
	co := &coroutine{}
	co.resume, co.abandon = iter.Pull(func(yield func(struct{}) bool) {
		co.yield = yield
		co.err = luart.Protect(thread, thread.GetTop()-1, lua.MultRet)
	})
	if c.started == nil {
		c.started = map[*lua.LState]*coroutine{}
	}
	c.started[thread] = co
	return co
}

func (c *coroutines) resume(L *lua.LState) int {
	thread := checkCoroutine(L)
	L.Remove(1)
	return outcome(L, c.switchTo(L, thread))
}

func (c *coroutines) wrap(L *lua.LState) int {
	createCoroutine(L)
	// The thread is an upvalue so that a walk finds it.
	return luart.Return(L, L.NewClosure(c.resumeWrapped, L.Get(-1)))
}

func (c *coroutines) resumeWrapped(L *lua.LState) int {
	raised := c.switchTo(L, L.Get(lua.UpvalueIndex(1)).(*lua.LState))
	if raised == nil {
		return L.GetTop()
	}
	if message, ok := luart.ToString(raised); ok {
		luart.Errorf(L, "%s", message)
	}
	luart.Raise(raised)
	return 0
}

func (c *coroutines) yield(L *lua.LState) int {
	co := c.started[L]
	if co == nil || !luart.CanYield(L) {
		luart.Raise(lua.LString("attempt to yield across metamethod/C-call boundary"))
	}
	if !co.yield(struct{}{}) {
		luart.Abort(errAbandoned)
	}
	return L.GetTop()
}
