package script

import (
	"bytes"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	lua "github.com/yuin/gopher-lua"

	"terrace/codec"
	"terrace/engine/command"
	"terrace/rdb"
)

// An edit is what FUNCTION LOAD, RESTORE, DELETE or FLUSH asks for.
type edit struct {
	flush   bool
	delete  []string
	add     [][]byte
	replace bool
}

type editParser func(args [][]byte) (edit, error)

// FUNCTION LOAD [REPLACE] code
func parseLoad(args [][]byte) (edit, error) {
	last := len(args) - 1
	for _, option := range args[2:last] {
		if !is(option, "replace") {
			return edit{}, errorf("Unknown option given: %.128s", option)
		}
	}
	return edit{add: args[last:], replace: last > 2}, nil
}

// FUNCTION RESTORE payload [FLUSH|APPEND|REPLACE]
func parseRestore(args [][]byte) (e edit, err error) {
	if len(args) > 4 {
		return e, tooManyArguments(args)
	}
	if len(args) == 4 {
		if e.flush, e.replace = is(args[3], "flush"), is(args[3], "replace"); !e.flush && !e.replace && !is(args[3], "append") {
			return e, errorf("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
		}
	}
	e.add, err = rdb.RestoreFunctions(args[2], maxLibraryBytes)
	return e, err
}

// FUNCTION DELETE name
func parseDelete(args [][]byte) (edit, error) { return edit{delete: []string{string(args[2])}}, nil }

// FUNCTION FLUSH [ASYNC|SYNC]
func parseFlush(args [][]byte) (edit, error) {
	if len(args) > 3 {
		return edit{}, tooManyArguments(args)
	}
	if len(args) == 3 && !isFlushMode(args[2]) {
		return edit{}, errorf("FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	return edit{flush: true}, nil
}

func tooManyArguments(args [][]byte) error {
	return command.BadSubcommandOptions("function", args[1])
}

// ReplayCommands returns the rows for command.Replayer. They only put sources in place and run
// no Lua, so they depend on neither the clock nor a setting. Runner.Recover follows them.
func ReplayCommands() []command.Command {
	row := func(name string, arity int, parse editParser) command.Command {
		return command.Command{Name: name, Arity: arity, Flags: command.Write | command.Exclusive, Run: func(c *command.Call) error {
			e, err := parse(c.Args)
			if err != nil {
				return err
			}
			sources := make(map[string][]byte)
			if !e.flush {
				maps.Copy(sources, c.Session.Libraries())
			}
			for _, name := range e.delete {
				delete(sources, name)
			}
			for _, source := range e.add {
				name, _, err := parseLibrary(string(source))
				if err != nil {
					return err
				}
				sources[name] = bytes.Clone(source)
			}
			c.Session.SetLibraries(sources)
			return nil
		}}
	}
	return []command.Command{{Name: "function", Arity: -2, Subcommands: []command.Command{
		row("load", -3, parseLoad), row("restore", -3, parseRestore), row("delete", 3, parseDelete), row("flush", -2, parseFlush),
	}}}
}

func (r *Runner) functionLoad(c *command.Call) error {
	added, err := r.change(c, parseLoad, "Library '%s' already exists")
	if err == nil {
		c.Reply.BulkString(added[0].name)
	}
	return err
}

// functionRestore logs a payload that both Redis and Valkey read, wherever this one came from.
func (r *Runner) functionRestore(c *command.Call) error {
	added, err := r.change(c, parseRestore, "Library %s already exists")
	if err != nil {
		return err
	}
	var sources [][]byte
	for _, lib := range added {
		sources = append(sources, lib.source)
	}
	c.LogAs(append([][]byte{bytesOf("FUNCTION"), c.Args[1], rdb.DumpFunctions(sources)}, c.Args[3:]...)...)
	c.Reply.OK()
	return nil
}

// removing returns the handler of a change that adds nothing.
func (r *Runner) removing(parse editParser) func(*command.Call) error {
	return func(c *command.Call) error {
		c.Reply.OK()
		_, err := r.change(c, parse, "")
		return err
	}
}

// change makes all of an edit, or nothing.
func (r *Runner) change(c *command.Call, parse editParser, clash string) ([]*library, error) {
	e, err := parse(c.Args)
	if err != nil {
		return nil, err
	}
	next := newCatalog()
	if !e.flush {
		next = r.catalog.Load().clone()
	}
	for _, name := range e.delete {
		if next.libraries[name] == nil {
			return nil, errorf("Library not found")
		}
		next.remove(name)
	}
	added, err := r.addLibraries(next, e, clash)
	if err != nil {
		return nil, err
	}
	if len(next.libraries) == 0 {
		r.shelf = nil
		r.libraryVMBytes.Store(0)
	}
	r.catalog.Store(next)
	c.Session.SetLibraries(next.sources())
	return added, nil
}

func (r *Runner) addLibraries(next *catalog, e edit, clash string) (added []*library, err error) {
	// All that is replaced goes first: a function may move from one library to another.
	l, size, named := r.limits(), 0, make(map[string]bool)
	var codes []string
	for _, source := range e.add {
		if err := l.checkSource(len(source)); err != nil {
			return nil, err
		}
		text := string(source)
		name, code, err := parseLibrary(text)
		if err != nil {
			return nil, err
		}
		if named[name] || next.libraries[name] != nil && !e.replace {
			return nil, errorf(clash, name)
		}
		next.remove(name)
		named[name], size = true, size+len(source)
		added, codes = append(added, &library{name: name, source: bytesOf(text)}), append(codes, code)
	}
	if size > 0 && next.size+size > maxLibraryBytes {
		return nil, errorf("The libraries would pass %d bytes together; delete some", maxLibraryBytes)
	}
	for i, lib := range added {
		if err := r.load(lib, codes[i], l); err != nil {
			return nil, err
		}
		if err := next.add(lib); err != nil {
			return nil, err
		}
		if r.overfull(next, l) {
			return nil, command.Error(fmt.Sprintf("OOM The libraries would hold more than %d bytes; delete some, or raise 'maxmemory'.", l.memory))
		}
	}
	return added, nil
}

func functionDump(c *command.Call) error {
	stored := c.Session.Libraries()
	var sources [][]byte
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		sources = append(sources, stored[name])
	}
	c.Reply.Bulk(rdb.DumpFunctions(sources))
	return nil
}

// FUNCTION LIST [LIBRARYNAME pattern] [WITHCODE]
func (r *Runner) functionList(c *command.Call) error {
	pattern, filtered, withCode := []byte("*"), false, false
	for rest := c.Args[2:]; len(rest) > 0; rest = rest[1:] {
		switch {
		case !withCode && is(rest[0], "withcode"):
			withCode = true
		case filtered || !is(rest[0], "libraryname"):
			return errorf("Unknown argument %.128s", rest[0])
		case len(rest) == 1:
			return errorf("library name argument was not given")
		default:
			pattern, filtered, rest = rest[1], true, rest[1:]
		}
	}
	libraries := r.catalog.Load().libraries
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(libraries)), func(name string) bool {
		return !codec.Match(pattern, bytesOf(name), true)
	})
	c.Reply.Array(len(names))
	for _, name := range names {
		libraries[name].describe(&c.Reply, withCode)
	}
	return nil
}

func (lib *library) describe(reply *codec.Reply, withCode bool) {
	if withCode {
		reply.Map(4)
	} else {
		reply.Map(3)
	}
	reply.BulkString("library_name")
	reply.BulkString(lib.name)
	reply.BulkString("engine")
	reply.BulkString(engineName)
	reply.BulkString("functions")
	reply.Array(len(lib.functions))
	for _, fn := range lib.functions {
		fn.describe(reply)
	}
	if withCode {
		reply.BulkString("library_code")
		reply.Bulk(lib.source)
	}
}

func (fn *function) describe(reply *codec.Reply) {
	reply.Map(3)
	reply.BulkString("name")
	reply.BulkString(fn.name)
	reply.BulkString("description")
	if text, ok := fn.description.(lua.LString); ok {
		reply.BulkString(string(text))
	} else {
		reply.Null()
	}
	reply.BulkString("flags")
	reply.Set(bits.OnesCount8(uint8(fn.flags)))
	for i, name := range flagNames {
		if fn.flags&(1<<i) != 0 {
			reply.Status(name)
		}
	}
}
