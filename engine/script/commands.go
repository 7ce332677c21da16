package script

import (
	"bytes"
	"fmt"

	"terrace/codec"
	"terrace/engine/command"
)

const errNoScript = command.Error("NOSCRIPT No matching script. Please use EVAL.")

// Commands returns the rows for the server's table.
func (r *Runner) Commands() []command.Command {
	const (
		runs    = command.Scripted | command.NoScript | command.Stale | command.SkipMonitor
		changes = command.Write | command.NoScript | command.Exclusive
		stops   = command.NoScript | command.AllowBusy
	)
	run := func(name, first string, handler func(*command.Call) error, summary string) command.Command {
		return command.Command{Name: name, Arity: -3, Flags: runs | command.MayReplicate, KeyCountAt: 2, KeyUse: "RW access update",
			Group: "scripting", Run: handler, Syntax: first + " numkeys [key [key ...]] [arg [arg ...]]", Summary: summary}
	}
	readOnly := func(row command.Command) command.Command {
		row.Name, row.Flags, row.KeyUse = row.Name+"_ro", runs|command.ReadOnly, "RO access"
		row.Summary += " It cannot write."
		return row
	}
	eval := run("eval", "script", r.eval, "Run a Lua script.")
	evalSHA := run("evalsha", "sha1", r.evalSHA, "Run a cached Lua script.")
	fcall := run("fcall", "function", r.fcall, "Run a function of a library.")
	return []command.Command{
		eval, readOnly(eval), evalSHA, readOnly(evalSHA), fcall, readOnly(fcall),
		{Name: "script", Arity: -2, Group: "scripting", Summary: "Manage cached and running scripts.", Subcommands: []command.Command{
			{Name: "load", Arity: 3, Flags: command.NoScript | command.Stale, Run: r.scriptLoad,
				Syntax: "script", Summary: "Cache a script, and return its SHA-1 digest."},
			{Name: "exists", Arity: -3, Flags: command.NoScript, Run: r.scriptExists,
				Syntax: "sha1 [sha1 ...]", Summary: "Tell which of the scripts are cached."},
			{Name: "show", Arity: 3, Flags: command.NoScript, Run: r.scriptShow,
				Syntax: "sha1", Summary: "Return a cached script's text."},
			{Name: "flush", Arity: -2, Flags: command.NoScript | command.Exclusive, Run: r.scriptFlush,
				Syntax: "[ASYNC|SYNC]", Summary: "Empty the script cache."},
			{Name: "kill", Arity: 2, Flags: stops, Run: func(c *command.Call) error { return r.kill(c, errBusyScript) },
				Summary: "Stop the running script, unless it has written."},
			{Name: "debug", Arity: 3, Flags: command.NoScript, Run: scriptDebug,
				Syntax: "<YES|SYNC|NO>", Summary: "Accept NO. There is no debugger."},
		}},
		{Name: "function", Arity: -2, Group: "scripting", Summary: "Manage libraries of functions.", Subcommands: []command.Command{
			{Name: "load", Arity: -3, Flags: changes | command.DenyOOM, Run: r.functionLoad,
				Syntax: "[REPLACE] function-code", Summary: "Store a library, and return its name."},
			{Name: "delete", Arity: 3, Flags: changes, Run: r.removing(parseDelete),
				Syntax: "library-name", Summary: "Delete a library."},
			{Name: "flush", Arity: -2, Flags: changes, Run: r.removing(parseFlush),
				Syntax: "[ASYNC|SYNC]", Summary: "Delete every library."},
			{Name: "restore", Arity: -3, Flags: changes | command.DenyOOM, Run: r.functionRestore,
				Syntax: "serialized-value [FLUSH|APPEND|REPLACE]", Summary: "Store all the libraries in a payload, or none."},
			{Name: "dump", Arity: 2, Flags: command.NoScript | command.Exclusive, Run: functionDump,
				Summary: "Return every library, as a payload for FUNCTION RESTORE."},
			{Name: "list", Arity: -2, Flags: command.NoScript | command.Exclusive, Run: r.functionList,
				Syntax: "[LIBRARYNAME library-name-pattern] [WITHCODE]", Summary: "Describe the libraries and their functions."},
			{Name: "stats", Arity: 2, Flags: stops, Run: r.functionStats,
				Summary: "Describe the running function, and count the stored ones."},
			{Name: "kill", Arity: 2, Flags: stops, Run: func(c *command.Call) error { return r.kill(c, errBusyFunction) },
				Summary: "Stop the running function, unless it has written."},
		}},
	}
}

// MayWrite reports whether a request for one of the Scripted rows may write.
func (r *Runner) MayWrite(cmd *command.Command, args [][]byte) bool {
	var f flags
	switch cmd.Name {
	case "eval":
		if end := bytes.IndexByte(args[1], '\n'); bytes.HasPrefix(args[1], []byte("#!")) {
			f, _, _ = parseScript(string(args[1][:end+1]))
		}
	case "evalsha":
		if s := r.cache.find(args[1], false); s != nil {
			f = s.flags
		}
	case "fcall":
		if fn := r.catalog.Load().find(args[1]); fn != nil {
			f = fn.flags
		}
	default:
		return false
	}
	return f&noWrites == 0
}

// EVAL script numkeys [key ...] [arg ...]
func (r *Runner) eval(c *command.Call) error {
	keys, err := countKeys(c.Args, command.ErrNotInteger)
	if err != nil {
		return err
	}
	s := r.cache.findBody(c.Args[1])
	if s == nil {
		if s, err = r.compile(c.Args[1], false); err != nil {
			return err
		}
	}
	return r.runScript(c, s, keys)
}

// EVALSHA sha1 numkeys [key ...] [arg ...]
func (r *Runner) evalSHA(c *command.Call) error {
	keys, err := countKeys(c.Args, command.ErrNotInteger)
	if err != nil {
		return err
	}
	s := r.cache.find(c.Args[1], true)
	if s == nil {
		return errNoScript
	}
	return r.runScript(c, s, keys)
}

// FCALL function numkeys [key ...] [arg ...]
func (r *Runner) fcall(c *command.Call) error {
	fn := r.catalog.Load().find(c.Args[1])
	if fn == nil {
		return command.Error("ERR Function not found")
	}
	keys, err := countKeys(c.Args, "ERR Bad number of keys provided")
	if err != nil {
		return err
	}
	return r.runFunction(c, fn, keys)
}

func countKeys(args [][]byte, notNumber command.Error) (int, error) {
	switch n, ok := codec.ParseInt(args[2]); {
	case !ok:
		return 0, notNumber
	case n > int64(len(args)-3):
		return 0, command.Error("ERR Number of keys can't be greater than number of args")
	case n < 0:
		return 0, command.Error("ERR Number of keys can't be negative")
	default:
		return int(n), nil
	}
}

func (r *Runner) scriptLoad(c *command.Call) (err error) {
	s := r.cache.findBody(c.Args[2])
	if s != nil {
		r.cache.add(s, true, r.limits().cache())
	} else if s, err = r.compile(c.Args[2], true); err != nil {
		return err
	}
	c.Reply.BulkString(s.sha)
	return nil
}

func (r *Runner) scriptExists(c *command.Call) error {
	c.Reply.Array(len(c.Args) - 2)
	for _, sha := range c.Args[2:] {
		if r.cache.find(sha, false) != nil {
			c.Reply.Int(1)
		} else {
			c.Reply.Int(0)
		}
	}
	return nil
}

func (r *Runner) scriptShow(c *command.Call) error {
	s := r.cache.find(c.Args[2], false)
	if s == nil {
		return errNoScript
	}
	c.Reply.BulkString(s.body)
	return nil
}

func (r *Runner) scriptFlush(c *command.Call) error {
	if len(c.Args) > 3 || len(c.Args) == 3 && !isFlushMode(c.Args[2]) {
		return command.Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	r.cache.flush()
	r.scripts = nil // with what scripts have set in it, such as cjson's options
	r.scriptVMBytes.Store(0)
	c.Reply.OK()
	return nil
}

func scriptDebug(c *command.Call) error {
	switch mode := c.Args[2]; {
	case is(mode, "yes") || is(mode, "sync"):
		return command.Error("ERR There is no Lua debugger; use redis.log to trace a script")
	case !is(mode, "no"):
		return command.Error("ERR Use SCRIPT DEBUG YES/SYNC/NO")
	}
	c.Reply.OK()
	return nil
}

func isFlushMode(arg []byte) bool { return is(arg, "sync") || is(arg, "async") }

func is(arg []byte, word string) bool {
	return len(arg) == len(word) && bytes.EqualFold(arg, bytesOf(word))
}

func errorf(format string, args ...any) error {
	return command.Error("ERR " + fmt.Sprintf(format, args...))
}
