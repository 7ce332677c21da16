package luart

import (
	"errors"
	"runtime/metrics"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"
)

// ErrMemory ends a run that holds more than its limit.
var ErrMemory = errors.New("not enough memory")

// lookInterval is how many bytes or units of work pass between looks at the
// heap. A short script never gets that far.
const lookInterval = 128 << 10

// Meter holds the limits of a state and its threads.
//
// What a script holds is measured by walking what it can reach. That is slow,
// so it waits until enough has been allocated for the limit to be within reach.
// The process's allocation counter tells when: it misses nothing, and other
// goroutines can only make a walk come early.
type Meter struct {
	marker
	main         *lua.LState
	stop         atomic.Pointer[error]
	nesting      int
	spareNesting int // beyond MaxNesting, while an error is handled
	plainStandIn *lua.LTable

	limit   int
	credit  int    // until the next look
	held    int    // at the last walk
	charged int    // since the last walk
	counter uint64 // at the last walk or the first look; 0 before that
	live    int    // the process's heap at the first look
	sample  [2]metrics.Sample

	// What a library function has charged for may be out of a walk's sight
	// until it returns. The call is known by its caller's position.
	building  int
	builder   *frame
	builderPc int

	// Roots returns threads that are alive even if no value refers to them.
	Roots func() []*lua.LState
	// Walked is told which threads a walk has reached.
	Walked func(reached func(*lua.LState) bool)
}

// NewMeter attaches a meter to a new state.
func NewMeter(L *lua.LState) *Meter {
	m := &Meter{main: L}
	m.sample[0].Name = "/gc/heap/allocs:bytes"
	m.sample[1].Name = "/gc/heap/live:bytes"
	L.G.Registry.Metatable = m // the quickest place to reach from any thread
	return m
}

func meterOf(L *lua.LState) *Meter {
	m, _ := L.G.Registry.Metatable.(*Meter)
	return m
}

// Begin starts a run that may hold limit bytes, or any amount if it is 0.
func (m *Meter) Begin(limit int) {
	m.limit, m.credit = limit, lookInterval
	m.held, m.charged, m.counter, m.building, m.nesting = 0, 0, 0, 0, 0
}

// End lifts the limit.
func (m *Meter) End() { m.limit = 0 }

// Stop makes every tick raise reason, until it is called with nil. Any
// goroutine may call it.
func (m *Meter) Stop(reason error) {
	if reason == nil {
		m.stop.Store(nil)
		return
	}
	stored := reason // so that only this path allocates
	m.stop.Store(&stored)
}

// Nest switches to another thread, which leaves the count of nested calls as
// it pleases.
func (m *Meter) Nest(switchThread func()) {
	nesting := m.nesting
	switchThread()
	m.nesting = nesting
}

// Charge is called before allocating so many bytes. It raises an error if the
// run would hold too much, or has been stopped. The charges of one call of a
// library function add up.
func Charge(L *lua.LState, bytes int) {
	m := meterOf(L)
	if m == nil {
		return
	}
	if f := threadOf(L).currentFrame; f == nil || f.Parent == nil {
		m.building = 0
	} else if f.Parent != m.builder || f.Parent.Pc != m.builderPc {
		m.building, m.builder, m.builderPc = 0, f.Parent, f.Parent.Pc
	}
	if bytes < 0 || bytes > 1<<40 { // the caller's product has overflowed, or will
		Abort(ErrMemory)
	}
	m.building += bytes
	m.spend(bytes, m.building)
}

// unfinished returns what the running library function has charged for.
func (m *Meter) unfinished(L *lua.LState) int {
	if f := threadOf(L).currentFrame; m.building == 0 || f == nil || f.Parent != m.builder || f.Parent.Pc != m.builderPc {
		return 0
	}
	return m.building
}

// allocate is Charge for memory that a walk will see from now on.
func allocate(L *lua.LState, bytes int) {
	if m := meterOf(L); m != nil {
		m.spend(bytes, bytes+m.unfinished(L))
	}
}

// Tick is called in a long loop, with about the number of bytes or steps since
// the last call. It raises an error if the run has been stopped.
func Tick(L *lua.LState, work int) {
	if m := meterOf(L); m != nil {
		m.charged -= work // work brings the next look nearer, but not a walk
		m.spend(work, m.unfinished(L))
	}
}

// TickForStack is Tick for the registers of a thread, which grow without a charge.
func TickForStack(L, thread *lua.LState) { Tick(L, len(threadOf(thread).reg.array)*slotBytes) }

// spend counts an allocation. If it comes to a walk, unseen bytes are added.
func (m *Meter) spend(bytes, unseen int) {
	if reason := m.stop.Load(); reason != nil && m.nesting > 0 {
		Abort(*reason)
	}
	m.charged += bytes
	if m.credit -= bytes; m.credit < 0 {
		m.look(bytes, unseen)
	}
}

func (m *Meter) look(bytes, unseen int) {
	m.credit = lookInterval
	if m.limit == 0 {
		return
	}
	metrics.Read(m.sample[:])
	counter, live := m.sample[0].Value.Uint64(), int(m.sample[1].Value.Uint64())
	if m.counter == 0 {
		m.counter, m.live = counter, live
	}
	// A quarter of the limit between walks keeps their cost linear.
	if max(m.charged, int(counter-m.counter)+min(bytes, unseen)) < max(m.limit-m.held, m.limit/4) {
		return
	}
	m.held = m.Held() + unseen
	if m.held > m.limit {
		Abort(ErrMemory)
	}
	if live-m.live > m.held+m.limit/2 { // something has grown that the walk did not see
		m.DetachStrings()
	}
	metrics.Read(m.sample[:])
	m.charged, m.counter = 0, m.sample[0].Value.Uint64()
}

// Holding is Charge for a function that calls Lua between its allocations,
// which makes Charge forget them: it also says how much it holds in all.
func Holding(L *lua.LState, bytes, total int) {
	if m := meterOf(L); m != nil {
		m.spend(bytes, total)
	}
}
