// Package script holds the commands that run Lua: EVAL, FCALL and their kin. It joins the
// sandbox to the dispatcher, which makes a script atomic and logs its effects.
//
// Scripts and changes of libraries run under the engine's gate, which therefore guards the
// Lua states. What other commands see has its own lock (the cache, the running script) or
// is immutable (the catalog of libraries). Those locks are never held during an engine call.
package script

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/command"
	"terrace/engine/config"
	"terrace/engine/sandbox"
	"terrace/engine/sandbox/luart"
)

// Options are what scripts need of the server. All are required.
type Options struct {
	Config *config.Store
	Logger *slog.Logger
	// Version is the server's own, and RedisVersion the one that it claims.
	Version, RedisVersion string
	// Busy is command.Table.Busy.
	Busy func() bool
	// Permitted reports whether the client's user may run a command.
	Permitted func(c *command.Call, cmd *command.Command, args [][]byte) bool
}

// Runner is one server's scripts and functions.
type Runner struct {
	options   Options
	cache     cache
	compiling sync.Mutex // one at a time, for its memory
	catalog   atomic.Pointer[catalog]
	running   running

	scriptVMBytes, libraryVMBytes atomic.Int64

	// Under the gate.
	scripts *sandbox.VM // nil until it is needed
	shelf   *shelf      // the same
	active  invocation
	args    [][]byte // of the command that the script calls
	numbers []byte   // the text of those that are numbers
}

// An invocation is one run of a script or function.
type invocation struct {
	call     *command.Call
	commands *command.Script
	memory   int
	readOnly bool

	resp3, wrote, inCommand bool
}

// New returns a Runner without libraries: see Recover.
func New(o Options) *Runner {
	r := &Runner{options: o}
	r.catalog.Store(newCatalog())
	return r
}

// limits follow from the settings.
type limits struct {
	busyAfter time.Duration
	memory    int // that one script, or all libraries together, may hold
}

func (r *Runner) limits() limits {
	const century = 100 * 365 * 24 * 60 * 60 * 1000
	cfg := r.options.Config.Current()
	return limits{
		busyAfter: time.Duration(min(cfg.BusyReplyThreshold, century)) * time.Millisecond,
		memory:    int(max(cfg.MaxMemory/4, 8<<20)),
	}
}

func (l limits) cache() int64 { return int64(l.memory / 2) }

// compileBytes is about what compiling takes for each byte of dense source.
const compileBytes = 32

func (l limits) checkSource(size int) error {
	if limit := l.memory / compileBytes; size > limit {
		return command.Error(fmt.Sprintf("OOM The source passes the %d bytes that can be compiled; pass data as arguments, or raise 'maxmemory'.", limit))
	}
	return nil
}

// compile adds a script to the cache.
func (r *Runner) compile(source []byte, loaded bool) (*script, error) {
	l := r.limits()
	if err := l.checkSource(len(source)); err != nil {
		return nil, err
	}
	body := string(source)
	f, code, err := parseScript(body)
	if err != nil {
		return nil, err
	}
	r.compiling.Lock()
	defer r.compiling.Unlock()
	chunk, err := sandbox.Compile(code, "user_script")
	if err != nil {
		return nil, errorf("Error compiling script (new function): %v", err)
	}
	s := &script{sha: sha1Hex(body), body: body, flags: f, chunk: chunk, bytes: int64(len(body) + chunk.Size())}
	r.cache.add(s, loaded, l.cache())
	return s, nil
}

func (r *Runner) runScript(c *command.Call, s *script, keys int) error {
	if r.scripts == nil {
		r.scripts = r.newVM(r.scriptAPI())
		r.scriptVMBytes.Store(int64(r.scripts.Held(lua.LNil)))
	}
	vm := r.scripts
	vm.SetGlobal("KEYS", stringList(vm.L, c.Args[3:3+keys]))
	vm.SetGlobal("ARGV", stringList(vm.L, c.Args[3+keys:]))
	err := r.invoke(c, run{vm: vm, busy: errBusyScript, name: s.sha}, s.flags, vm.Load(s.chunk, nil))
	vm.SetGlobal("KEYS", lua.LFalse) // not nil: a global is quicker to replace than to add
	vm.SetGlobal("ARGV", lua.LFalse)
	return err
}

func (r *Runner) runFunction(c *command.Call, fn *function, keys int) error {
	vm := r.shelf.vm
	next := run{vm: vm, busy: errBusyFunction, name: fn.name, request: c.Args, started: time.Now()}
	err := r.invoke(c, next, fn.flags, fn.callback, stringList(vm.L, c.Args[3:3+keys]), stringList(vm.L, c.Args[3+keys:]))
	r.afterFunction(c)
	return err
}

func stringList(L *lua.LState, items [][]byte) *lua.LTable {
	t := L.CreateTable(len(items), 0)
	for i, item := range items {
		t.RawSetInt(i+1, lua.LString(item))
	}
	return t
}

// invoke runs fn as a script, and replies with its result.
func (r *Runner) invoke(c *command.Call, next run, f flags, fn *lua.LFunction, args ...lua.LValue) error {
	l, a := r.limits(), &r.active
	commands := c.BeginScript(command.ScriptOptions{BusyAfter: l.busyAfter, Busy: next.busy, MaxReply: l.memory})
	defer commands.End()
	readOnly := c.Last.Flags&command.ReadOnly != 0
	if f.declaresWrites() {
		if readOnly {
			return command.Error("ERR Can not execute a script with write flag using *_ro command.")
		}
		if err := commands.CanWrite(); err != nil {
			return err
		}
	}
	if !r.running.begin(next) {
		return giveUp(c, commands)
	}
	*a = invocation{call: c, commands: commands, memory: l.memory, readOnly: readOnly || f&noWrites != 0}
	result, failure := next.vm.Run(fn, l.memory, args...)
	defer r.running.end() // the reply can take long too
	done := *a
	*a = invocation{}
	switch {
	case failure == nil:
		if err := reply(next.vm.L, c, result, done); !errors.Is(err, errStopping) {
			return err
		}
		return giveUp(c, commands)
	case done.inCommand:
		panic(failure) // a broken invariant of the engine's, which the sandbox has caught
	case errors.Is(failure.Cause, errStopping):
		return giveUp(c, commands)
	}
	return failureReply(failure, next.name, l)
}

// giveUp ends a command that the server's stop has cut short. A transaction around it must
// not be kept in part either.
func giveUp(c *command.Call, commands *command.Script) error {
	if commands.Wrote() || c.Origin() == command.FromExec {
		commands.Abandon()
	}
	return errStopping
}

func reply(L *lua.LState, c *command.Call, result lua.LValue, done invocation) error {
	if t, ok := result.(*lua.LTable); ok {
		if text, ok := t.RawGetString("err").(lua.LString); ok {
			return errorReply(t, string(text))
		}
	}
	e := encoder{L: L, reply: &c.Reply, commands: done.commands, resp3: done.resp3}
	e.limit = min(done.memory, maxReply) + requestSize(c)
	return e.encode(result)
}

// countedField marks the error table of a command that has failed, and been counted.
const countedField = "ignore_error_stats_update"

func errorReply(raised lua.LValue, text string) error {
	err := command.Error(errorLine(text))
	if t, ok := raised.(*lua.LTable); ok && t.RawGetString(countedField) == lua.LTrue {
		return command.Relayed{Reply: err}
	}
	return err
}

func failureReply(failure *sandbox.Error, name string, l limits) error {
	text := failureText(failure, l)
	if failure.Source != "" {
		text = fmt.Sprintf("%s script: %s, on %s:%d.", text, name, chunkName(failure.Source), failure.Line)
	}
	return errorReply(failure.Value, text)
}

// chunkName is a source's name as Lua's debug library gives it.
func chunkName(source string) string {
	if inner, ok := strings.CutPrefix(source, `[string "`); ok {
		return strings.TrimSuffix(inner, `"]`)
	}
	return "@" + source
}

// failureText starts with an error code.
func failureText(failure *sandbox.Error, l limits) string {
	if errors.Is(failure.Cause, sandbox.ErrMemory) {
		return fmt.Sprintf("OOM The script holds more than %d bytes; keep less at a time, or raise 'maxmemory'.", l.memory)
	}
	if stopped, ok := errors.AsType[command.Error](failure.Cause); ok {
		return string(stopped)
	}
	if t, ok := failure.Value.(*lua.LTable); ok {
		if text, ok := luart.ToString(t.RawGetString("err")); ok {
			return beforeNUL(text)
		}
		return "ERR unknown error"
	}
	text, ok := luart.ToString(failure.Value)
	if !ok {
		text = failure.Value.String()
	}
	return "ERR " + beforeNUL(text)
}

// Stats are for INFO.
type Stats struct {
	Scripts, Functions, Libraries int
	Evicted                       uint64
	// What the cache takes, and the sources of the libraries.
	ScriptBytes, LibraryBytes int64
	// What the two Lua states held when they were last measured.
	ScriptVMBytes, LibraryVMBytes int64
}

// Stats may be called at any time.
func (r *Runner) Stats() Stats {
	stored := r.catalog.Load()
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	return Stats{
		Scripts: len(r.cache.bySHA), Evicted: r.cache.evicted, ScriptBytes: r.cache.bytes,
		Functions: len(stored.functions), Libraries: len(stored.libraries), LibraryBytes: int64(stored.size),
		ScriptVMBytes: r.scriptVMBytes.Load(), LibraryVMBytes: r.libraryVMBytes.Load(),
	}
}

// ResetStats sets the count of evictions to zero.
func (r *Runner) ResetStats() {
	r.cache.mu.Lock()
	defer r.cache.mu.Unlock()
	r.cache.evicted = 0
}

// bytesOf is a view of text, which no one may change.
func bytesOf(text string) []byte {
	if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}
