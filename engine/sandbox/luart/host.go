package luart

import lua "github.com/yuin/gopher-lua"

// Discarded reports whether the caller of the running Go function ignores its results.
func Discarded(L *lua.LState) bool { return threadOf(L).currentFrame.NRet == 0 }

// HasFields reports whether t has any string key.
func HasFields(t *lua.LTable) bool { return len(tableOf(t).strdict) > 0 }

// Spent estimates what the latest run may have left behind.
func (m *Meter) Spent() int {
	if m.counter != 0 { // it was long, and not all that it allocated was charged
		return m.held + max(m.charged, lookInterval)
	}
	return m.charged
}

// CodeBytes estimates what compiled code takes.
func CodeBytes(p *lua.FunctionProto) int {
	w := newWalk()
	w.proto(p)
	return w.bytes
}

// Stopped returns the reason that Stop was given, or nil.
func Stopped(L *lua.LState) error {
	if reason := meterOf(L).stop.Load(); reason != nil {
		return *reason
	}
	return nil
}
