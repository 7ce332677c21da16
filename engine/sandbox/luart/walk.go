package luart

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// What gopher-lua's objects take, about.
const (
	slotBytes     = 16
	tableBytes    = 80
	mapBytes      = 48
	smallMapBytes = 288 // the first eight entries
	fieldBytes    = 128 // in a map, in the list of keys, and in the map of positions
	functionBytes = 64
	closureBytes  = 192 // behind a Go function
	upvalueBytes  = 56
	frameBytes    = 80
	// ThreadBytes is an idle coroutine, with its goroutine.
	ThreadBytes = 16 << 10
	// goCallBytes is the Go stack under a call that the interpreter nests.
	goCallBytes = 1 << 10
	// Numbers are counted by the blocks that they keep alive: gopher-lua
	// allocates them 32 at a time.
	blockBytes = 256
	// Below this size, a string is counted wherever it is met.
	sharedText = 32
)

type walk struct {
	bytes     int
	seen      map[uintptr]uint64 // one bit for each 16 bytes
	texts     map[extent]struct{}
	protos    map[*lua.FunctionProto]bool
	pending   []lua.LValue
	lastBlock uintptr
	blocks    map[uintptr]struct{}
	copies    map[extent]stringCopy // nil unless strings are to be copied
}

func newWalk() *walk {
	return &walk{seen: map[uintptr]uint64{}, texts: map[extent]struct{}{}, protos: map[*lua.FunctionProto]bool{}, blocks: map[uintptr]struct{}{}}
}

type extent struct {
	address uintptr
	length  int
}

// stringCopy keeps its original, lest the address be used again during the walk.
type stringCopy struct{ original, copied lua.LValue }

// Held measures what the running script can reach.
func (m *Meter) Held() int { return m.walk(nil) }

// DetachStrings is Held, but replaces every string with a copy. A part of a string
// keeps the whole alive, and a walk cannot see how large that is.
func (m *Meter) DetachStrings() int { return m.walk(map[extent]stringCopy{}) }

func (m *Meter) walk(copies map[extent]stringCopy) int {
	w := newWalk()
	w.copies = copies
	w.visit(m.main)
	if m.Roots != nil {
		for _, L := range m.Roots() {
			w.visit(L)
		}
	}
	for len(w.pending) > 0 {
		last := len(w.pending) - 1
		v := w.pending[last]
		w.pending = w.pending[:last]
		switch v := v.(type) {
		case *lua.LTable:
			w.table(tableOf(v))
		case *lua.LFunction:
			w.function(v)
		case *lua.LState:
			if w.thread(threadOf(v)); v != m.main {
				w.bytes += ThreadBytes
			}
		case *lua.LUserData:
			w.bytes += functionBytes
			w.visit(v.Metatable)
		}
	}
	if m.Walked != nil {
		m.Walked(func(L *lua.LState) bool { return !w.mark(L) })
	}
	return w.bytes
}

// mark reports whether v is met for the first time.
func (w *walk) mark(v lua.LValue) bool {
	cell := boxAddress(v) / 16
	word, bit := w.seen[cell/64], uint64(1)<<(cell%64)
	if word&bit != 0 {
		return false
	}
	w.seen[cell/64] = word | bit
	return true
}

func (w *walk) visit(v lua.LValue) {
	switch typed := v.(type) {
	case lua.LNumber:
		if block := boxAddress(v) / blockBytes; block != w.lastBlock {
			before := len(w.blocks)
			w.blocks[block], w.lastBlock = struct{}{}, block
			w.bytes += (len(w.blocks) - before) * blockBytes
		}
	case lua.LString:
		if !w.mark(v) {
			return
		}
		w.bytes += slotBytes
		if len(typed) < sharedText {
			w.bytes += len(typed) + 8
		} else {
			// Each part of a string counts in full, as it may be given a copy of its own.
			before := len(w.texts)
			w.texts[extent{textAddress(typed), len(typed)}] = struct{}{}
			w.bytes += (len(w.texts) - before) * len(typed)
		}
	case *lua.LTable, *lua.LFunction, *lua.LState, *lua.LUserData:
		if w.mark(v) {
			w.pending = append(w.pending, v)
		}
	}
}

func (w *walk) all(values []lua.LValue) {
	for _, v := range values {
		w.visit(v)
	}
}

// detached returns v, or its copy if it is a string.
func (w *walk) detached(v lua.LValue) lua.LValue {
	s, ok := v.(lua.LString)
	if !ok {
		return v
	}
	place := extent{textAddress(s), len(s)}
	known, ok := w.copies[place]
	if !ok {
		known = stringCopy{v, lua.LString(strings.Clone(string(s)))}
		w.copies[place] = known
	}
	return known.copied
}

func (w *walk) detachAll(values []lua.LValue) {
	for i, v := range values {
		values[i] = w.detached(v)
	}
}

// Storing under an equal key replaces a map's key too.
func (w *walk) detachTable(h *table) {
	w.detachAll(h.array)
	w.detachAll(h.keys)
	for i, key := range h.keys {
		h.k2i[key] = i
		name, named := key.(lua.LString)
		if v := h.field(key); v != nil && named {
			h.strdict[string(name)] = w.detached(v)
		} else if v != nil {
			h.dict[key] = w.detached(v)
		}
	}
}

func (w *walk) table(h *table) {
	if w.copies != nil {
		w.detachTable(h)
	}
	w.bytes += tableBytes + mapBytes + cap(h.array)*slotBytes
	if len(h.keys) > 0 {
		w.bytes += max(len(h.keys)*fieldBytes, 2*(mapBytes+smallMapBytes))
	}
	w.visit(h.Metatable)
	w.all(h.array)
	w.all(h.keys)
	for _, v := range h.strdict {
		w.visit(v)
	}
	for _, v := range h.dict {
		w.visit(v)
	}
}

func (w *walk) function(f *lua.LFunction) {
	w.bytes += functionBytes + len(f.Upvalues)*upvalueBytes
	if f.Env != nil {
		w.visit(f.Env)
	}
	for _, u := range f.Upvalues {
		if u == nil { // the closure is being made
			continue
		}
		if w.copies != nil && u.IsClosed() {
			u.SetValue(w.detached(u.Value()))
		}
		w.visit(u.Value())
	}
	if f.IsG {
		w.bytes += closureBytes
	} else {
		w.proto(f.Proto)
	}
}

func (w *walk) proto(p *lua.FunctionProto) {
	const protoBytes, instructionBytes, nameBytes = 1024, 12, 48
	if w.protos[p] {
		return
	}
	w.protos[p] = true
	w.bytes += protoBytes + len(p.Code)*instructionBytes + len(p.DbgCalls)*nameBytes + len(p.Constants)*2*slotBytes
	w.all(p.Constants)
	for _, inner := range p.FunctionPrototypes {
		w.proto(inner)
	}
}

func (w *walk) thread(t *thread) {
	w.bytes += len(t.reg.array) * slotBytes
	if w.copies != nil {
		w.detachAll(t.reg.array[:t.reg.top])
	}
	w.visit(t.Env)
	w.all(t.reg.array[:t.reg.top])
	for f := t.currentFrame; f != nil; f = f.Parent {
		w.bytes += frameBytes
		if !f.isCalling() {
			w.bytes += goCallBytes
		}
		w.visit(f.Fn)
	}
}
