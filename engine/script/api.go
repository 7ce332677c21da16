package script

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox"
	"terrace/engine/sandbox/luart"
)

// The flags of redis.set_repl.
const replAOF, replReplica = 1, 2

// logLevels are LOG_DEBUG to LOG_WARNING, which scripts know as 0 to 3.
var logLevels = [...]struct {
	name  string
	level slog.Level
}{{"LOG_DEBUG", slog.LevelDebug}, {"LOG_VERBOSE", slog.LevelDebug}, {"LOG_NOTICE", slog.LevelInfo}, {"LOG_WARNING", slog.LevelWarn}}

type api map[string]lua.LGFunction

// functionAPI is the redis table of a running function.
func (r *Runner) functionAPI() api {
	return api{
		"call": r.call, "pcall": r.pcall, "setresp": r.setResp, "acl_check_cmd": r.aclCheckCmd, "log": r.log,
		"error_reply": errorReplyFunction, "status_reply": statusReply, "sha1hex": sha1HexFunction, "set_repl": setRepl,
	}
}

// scriptAPI adds what Redis keeps for older scripts, and what they do outside its debugger.
func (r *Runner) scriptAPI() api {
	functions := r.functionAPI()
	maps.Copy(functions, api{
		"replicate_commands": func(L *lua.LState) int { return luart.Return(L, lua.LTrue) },
		"breakpoint":         func(L *lua.LState) int { return luart.Return(L, lua.LFalse) },
		"debug":              func(*lua.LState) int { return 0 },
	})
	return functions
}

func (r *Runner) newVM(functions api) *sandbox.VM {
	vm := sandbox.New()
	t := r.serverTable(vm.L, functions)
	t.RawSetString("REPL_NONE", lua.LNumber(0))
	t.RawSetString("REPL_AOF", lua.LNumber(replAOF))
	t.RawSetString("REPL_SLAVE", lua.LNumber(replReplica))
	t.RawSetString("REPL_REPLICA", lua.LNumber(replReplica))
	t.RawSetString("REPL_ALL", lua.LNumber(replAOF|replReplica))
	luart.Freeze(t)
	setServerTable(vm, t)
	return vm
}

func setServerTable(vm *sandbox.VM, t *lua.LTable) {
	vm.SetGlobal("redis", t)
	vm.SetGlobal("server", t)
}

// serverTable holds the functions, and the constants that a library can see as it loads.
func (r *Runner) serverTable(L *lua.LState, functions api) *lua.LTable {
	t := luart.NewLibrary(L, functions)
	for i, l := range logLevels {
		t.RawSetString(l.name, lua.LNumber(i))
	}
	setVersion := func(name, version string) {
		var major, minor, patch int
		_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // a missing part is 0
		t.RawSetString(name, lua.LString(version))
		t.RawSetString(name+"_NUM", lua.LNumber(major<<16|minor<<8|patch))
	}
	setVersion("REDIS_VERSION", r.options.RedisVersion)
	setVersion("SERVER_VERSION", r.options.Version)
	t.RawSetString("SERVER_NAME", lua.LString("terrace"))
	return t
}

func raise(L *lua.LState, message string) { luart.Raise(errorTable(L, "ERR "+message)) }

// oneString returns the only argument, or else the table that says so.
func oneString(L *lua.LState, convert func(string) *lua.LTable) int {
	if text, ok := L.Get(1).(lua.LString); ok && L.GetTop() == 1 {
		return luart.Return(L, convert(string(text)))
	}
	return luart.Return(L, errorTable(L, "ERR wrong number or type of arguments"))
}

func errorReplyFunction(L *lua.LState) int {
	return oneString(L, func(text string) *lua.LTable { return errorTable(L, strings.TrimPrefix(beforeNUL(text), "-")) })
}

func statusReply(L *lua.LState) int {
	return oneString(L, func(text string) *lua.LTable { return tag(L, "ok", lua.LString(text)) })
}

func sha1HexFunction(L *lua.LState) int {
	if L.GetTop() != 1 {
		raise(L, "wrong number of arguments")
	}
	text, _ := luart.ToString(L.Get(1))
	luart.Tick(L, len(text))
	return luart.Return(L, lua.LString(sha1Hex(text)))
}

// oneInteger returns the only argument of the named function, or 0 if it is not a number.
func oneInteger(L *lua.LState, name string) int64 {
	if L.GetTop() != 1 {
		raise(L, "redis."+name+"() requires one argument.")
	}
	f, _ := luart.ToNumber(L.Get(1))
	return luart.ToInteger(f)
}

// setRepl only checks its argument. The log is the store, so it must have every effect.
func setRepl(L *lua.LState) int {
	if oneInteger(L, "set_repl")&^(replAOF|replReplica) != 0 {
		raise(L, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}

func (r *Runner) setResp(L *lua.LState) int {
	version := oneInteger(L, "setresp")
	if version != 2 && version != 3 {
		raise(L, "RESP version must be 2 or 3.")
	}
	r.active.resp3 = version == 3
	return 0
}

func (r *Runner) aclCheckCmd(L *lua.LState) int {
	defer r.forgetArguments()
	if err := r.takeArguments(L); err != "" {
		luart.Raise(errorTable(L, string(err)))
	}
	cmd, err := r.active.commands.Resolve(r.args)
	if cmd == nil {
		raise(L, "Invalid command passed to server.acl_check_cmd()")
	} else if err != nil {
		raise(L, "Wrong number of args for redis.acl_check_cmd()")
	}
	return luart.Return(L, lua.LBool(r.options.Permitted(r.active.call, cmd, r.args)))
}

// log passes the words as a value, which the logger quotes: they cannot forge a line.
func (r *Runner) log(L *lua.LState) int {
	const maxText = 64 << 10
	f, isNumber := luart.ToNumber(L.Get(1))
	level := luart.ToInteger(f)
	switch {
	case L.GetTop() < 2:
		raise(L, "redis.log() requires two arguments or more.")
	case !isNumber:
		raise(L, "First argument must be a number (log level).")
	case level < 0 || level >= int64(len(logLevels)):
		raise(L, "Invalid log level.")
	}
	logger, ctx := r.options.Logger, context.Background()
	if !logger.Enabled(ctx, logLevels[level].level) {
		return 0
	}
	var text []byte
	for i, v := range luart.Arguments(L)[1:] {
		if word, ok := luart.ToString(v); ok && len(text) < maxText {
			if i > 0 {
				text = append(text, ' ')
			}
			text = append(text, word[:min(len(word), maxText-len(text))]...)
		}
	}
	luart.Tick(L, len(text))
	logger.Log(ctx, logLevels[level].level, "Message from a script", "text", string(text))
	return 0
}
