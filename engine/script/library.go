package script

import (
	"maps"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine"
	"terrace/engine/command"
	"terrace/engine/sandbox"
	"terrace/engine/sandbox/luart"
)

const (
	// maxLibraryBytes bounds all sources together, which every checkpoint writes.
	maxLibraryBytes = 4 << 20
	loadTimeout     = 500 * time.Millisecond

	errLoadTimeout = command.Error("ERR FUNCTION LOAD timeout")
)

type library struct {
	name      string
	source    []byte
	functions []*function
}

type function struct {
	name        string
	description lua.LValue // a string or nil
	flags       flags
	callback    *lua.LFunction
}

// A catalog is the engine's libraries, loaded. A change is made to a copy.
type catalog struct {
	libraries map[string]*library
	functions map[string]*function // by name in lower case
	size      int                  // of the sources
}

func newCatalog() *catalog {
	return &catalog{libraries: make(map[string]*library), functions: make(map[string]*function)}
}

func (c *catalog) clone() *catalog {
	return &catalog{maps.Clone(c.libraries), maps.Clone(c.functions), c.size}
}

func (c *catalog) find(name []byte) *function {
	var folded [64]byte
	return c.functions[string(appendLower(folded[:0], name))]
}

// add leaves the catalog unusable if it fails.
func (c *catalog) add(lib *library) error {
	for _, fn := range lib.functions {
		name := strings.ToLower(fn.name)
		if c.functions[name] != nil {
			return errorf("Function %s already exists", fn.name)
		}
		c.functions[name] = fn
	}
	c.libraries[lib.name], c.size = lib, c.size+len(lib.source)
	return nil
}

func (c *catalog) remove(name string) {
	if lib := c.libraries[name]; lib != nil {
		for _, fn := range lib.functions {
			delete(c.functions, strings.ToLower(fn.name))
		}
		delete(c.libraries, name)
		c.size -= len(lib.source)
	}
}

func (c *catalog) sources() map[string][]byte {
	sources := make(map[string][]byte, len(c.libraries))
	for name, lib := range c.libraries {
		sources[name] = lib.source
	}
	return sources
}

// shelf is the Lua state of the libraries.
type shelf struct {
	vm      *sandbox.VM
	loadAPI *lua.LTable

	loading    *library
	registered *lua.LTable // by that one: callbacks by name, and descriptions

	// Variables of a library outlive its calls, so no limit on a run bounds them.
	unmeasured int
	recovered  int // what they held when they were loaded at the start
}

func (r *Runner) openShelf() *shelf {
	if r.shelf == nil {
		s := &shelf{vm: r.newVM(r.functionAPI())}
		s.loadAPI = r.serverTable(s.vm.L, api{"register_function": s.register, "log": r.log})
		s.vm.Seal(s.loadAPI)
		r.shelf = s
		r.measure(newCatalog())
	}
	return r.shelf
}

// load runs a library's code. The zero limits are none.
func (r *Runner) load(lib *library, code string, l limits) error {
	r.compiling.Lock()
	chunk, err := sandbox.Compile(code, "user_function")
	r.compiling.Unlock()
	if err != nil {
		return errorf("Error compiling function: %v", err)
	}
	s := r.openShelf()
	s.loading, s.registered = lib, luart.NewTable(s.vm.L, 0, 0)
	defer func() { s.loading, s.registered = nil, nil }()
	defer s.hideGlobals()()
	// No script can name this global, but the run's limit counts it.
	s.vm.SetGlobal("(registered)", s.registered)
	defer s.vm.SetGlobal("(registered)", lua.LNil)
	if l.memory != 0 {
		defer stopAfter(s.vm, loadTimeout)()
	}
	_, failure := s.vm.Run(s.vm.Load(chunk, nil), l.memory)
	s.unmeasured += s.vm.Spent() + chunk.Size()
	switch {
	case failure != nil:
		return errorf("Error registering functions: %s", failureText(failure, l))
	case len(lib.functions) == 0:
		return errorf("No functions registered")
	}
	return nil
}

// hideGlobals leaves a loading library nothing but its own redis table. Its functions keep
// the same table of globals, and find it full when they run.
func (s *shelf) hideGlobals() (restore func()) {
	hidden := make(map[string]lua.LValue)
	s.vm.Globals().ForEach(func(name, v lua.LValue) { hidden[name.String()] = v })
	for name := range hidden {
		s.vm.SetGlobal(name, lua.LNil)
	}
	setServerTable(s.vm, s.loadAPI)
	return func() {
		for name, v := range hidden {
			s.vm.SetGlobal(name, v)
		}
	}
}

func stopAfter(vm *sandbox.VM, d time.Duration) (cancel func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		vm.Stop(errLoadTimeout)
		close(stopped)
	})
	return func() {
		if !timer.Stop() {
			<-stopped
			vm.ClearStop()
		}
	}
}

// Recover loads the libraries that the engine has kept. It comes before any command. They
// have all been loaded before, so no limit applies.
func (r *Runner) Recover(session *engine.Session) {
	r.shelf = nil
	c, sources := newCatalog(), session.Libraries()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		lib := &library{name: name, source: sources[name]}
		_, code := cutShebang(string(lib.source))
		err := r.load(lib, code, limits{})
		if err == nil {
			err = c.add(lib)
		}
		if err != nil {
			r.options.Logger.Warn("A library cannot be loaded, and is kept without functions; replace or delete it", "library", name, "error", err)
			_ = c.add(&library{name: name, source: lib.source}) // nothing in it can clash
		}
	}
	r.catalog.Store(c)
	if r.shelf != nil {
		r.shelf.recovered = r.measure(c)
	}
}

func (r *Runner) measure(c *catalog) int {
	s := r.shelf
	parts := s.vm.L.CreateTable(3*len(c.functions), 0)
	for _, fn := range c.functions {
		parts.Append(fn.callback)
		parts.Append(lua.LString(fn.name))
		parts.Append(fn.description)
	}
	s.unmeasured = 0
	held := s.vm.Held(parts)
	r.libraryVMBytes.Store(int64(held))
	return held
}

// overfull reports whether the libraries hold too much. It looks only when they may.
func (r *Runner) overfull(c *catalog, l limits) bool {
	return r.shelf.unmeasured > l.memory/4 && r.measure(c) > max(l.memory, r.shelf.recovered+l.memory/4)
}

// afterFunction starts the libraries afresh if their variables have grown past the limit.
func (r *Runner) afterFunction(c *command.Call) {
	const unchargedBytes = 1 << 10
	r.shelf.unmeasured += r.shelf.vm.Spent() + requestSize(c) + unchargedBytes
	if l := r.limits(); r.overfull(r.catalog.Load(), l) {
		r.options.Logger.Warn("Reloading the libraries, whose variables hold too much", "limit", l.memory)
		r.Recover(c.Session)
	}
}

// redis.register_function(name, callback), or with a table of named arguments.
func (s *shelf) register(L *lua.LState) int {
	fn := &function{description: lua.LNil}
	switch {
	case s.loading == nil:
		raise(L, "server.register_function can only be called on FUNCTION LOAD command")
	case L.GetTop() == 1:
		fn.readNamed(L)
	case L.GetTop() == 2:
		fn.name = registeredText(L, L.Get(1), "first argument")
		fn.callback = registeredCallback(L, L.Get(2), "second argument")
	default:
		raise(L, "wrong number of arguments to server.register_function")
	}
	if !validName(fn.name) {
		raise(L, badName)
	} else if s.registered.RawGetString(fn.name) != lua.LNil {
		raise(L, "Function already exists in the library")
	}
	luart.Set(L, s.registered, lua.LString(fn.name), fn.callback)
	luart.SetInt(L, s.registered, luart.Len(s.registered)+1, fn.description)
	s.loading.functions = append(s.loading.functions, fn)
	return 0
}

func (fn *function) readNamed(L *lua.LState) {
	t, ok := L.Get(1).(*lua.LTable)
	if !ok {
		raise(L, "calling server.register_function with a single argument is only applicable to Lua table (representing named arguments).")
	}
	named := false
	for key, v := luart.Next(L, t, lua.LNil); key != lua.LNil; key, v = luart.Next(L, t, key) {
		name, ok := luart.ToString(key)
		if !ok {
			raise(L, "named argument key given to server.register_function is not a string")
		}
		switch strings.ToLower(name) {
		case "function_name":
			fn.name, named = registeredText(L, v, "function_name argument given"), true
		case "description":
			fn.description = lua.LString(registeredText(L, v, "description argument given"))
		case "callback":
			fn.callback = registeredCallback(L, v, "callback argument given")
		case "flags":
			fn.readFlags(L, v)
		default:
			raise(L, "unknown argument given to server.register_function")
		}
	}
	if !named {
		raise(L, "server.register_function must get a function name argument")
	} else if fn.callback == nil {
		raise(L, "server.register_function must get a callback argument")
	}
}

func (fn *function) readFlags(L *lua.LState, v lua.LValue) {
	t, ok := v.(*lua.LTable)
	if !ok {
		raise(L, "flags argument to server.register_function must be a table representing function flags")
	}
	for i := 1; luart.GetInt(t, i) != lua.LNil; i++ {
		if name, _ := luart.ToString(luart.GetInt(t, i)); !fn.flags.add(strings.ToLower(name)) {
			raise(L, "unknown flag given")
		}
	}
}

func registeredText(L *lua.LState, v lua.LValue, what string) string {
	text, ok := luart.ToString(v)
	if !ok {
		raise(L, what+" to server.register_function must be a string")
	}
	return strings.Clone(text) // it may be a part of a long string
}

func registeredCallback(L *lua.LState, v lua.LValue, what string) *lua.LFunction {
	callback, ok := v.(*lua.LFunction)
	if !ok {
		raise(L, what+" to server.register_function must be a function")
	}
	return callback
}
