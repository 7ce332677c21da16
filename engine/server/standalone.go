package server

import (
	"errors"
	"fmt"
	"time"

	"terrace/codec"
	"terrace/engine/command"
)

// standaloneCommands are those by which clients ask about replicas, durability and modules.
func standaloneCommands() []command.Command {
	const always = command.Loading | command.Stale
	return []command.Command{
		{Name: "wait", Arity: 3, Flags: command.Blocking, Group: "generic", Run: waitForReplicas,
			Syntax: "numreplicas timeout", Summary: "Wait until so many replicas have this connection's writes. There are none."},
		{Name: "waitaof", Arity: 4, Flags: command.Blocking, Group: "generic", Run: waitForSync,
			Syntax: "numlocal numreplicas timeout", Summary: "Wait until this connection's writes are synced to disk."},
		{Name: "role", Arity: 1, Flags: always | command.NoScript | command.Fast | command.Dangerous, Group: "server", Run: role,
			Summary: "Tell that the server is a master without replicas."},
		{Name: "lolwut", Arity: -1, Flags: command.ReadOnly | command.Fast, Group: "server", Run: lolwut,
			Syntax: "[VERSION version]", Summary: "Tell the server's version."},
		{Name: "module", Arity: -2, Group: "server", Summary: "Look at modules. None can be loaded.",
			Subcommands: []command.Command{
				{Name: "list", Arity: 2, Flags: command.Admin | command.NoScript, Run: moduleList, Summary: "List the loaded modules: none."},
			}},
	}
}

func role(call *command.Call) error {
	call.Reply.Array(3)
	call.Reply.BulkString("master")
	call.Reply.Int(0) // master_repl_offset
	call.Reply.Array(0)
	return nil
}

func lolwut(call *command.Call) error {
	if len(call.Args) >= 3 && keyword(call.Args[1]) == "version" {
		if _, ok := codec.ParseInt(call.Args[2]); !ok {
			return command.ErrNotInteger
		}
	}
	call.Reply.Verbatim(fmt.Sprintf("terrace %s, with the commands of Redis ver. %s\n", Version, redisVersion))
	return nil
}

func moduleList(call *command.Call) error {
	call.Reply.Array(0)
	return nil
}

// parseDeadline returns the zero time for a timeout of 0.
func parseDeadline(call *command.Call, arg []byte) (time.Time, error) {
	timeout, err := call.ParseMillis(arg)
	if timeout == 0 {
		return time.Time{}, err
	}
	return time.Now().Add(timeout), nil
}

// WAIT numreplicas timeout
func waitForReplicas(call *command.Call) error {
	replicas, ok := codec.ParseInt(call.Args[1])
	if !ok {
		return command.ErrNotInteger
	}
	deadline, err := parseDeadline(call, call.Args[2])
	if err == nil && replicas > 0 && call.CanWait() {
		err = call.Block(nil, deadline)
	}
	if err != nil && !errors.Is(err, command.ErrTimeout) {
		return err
	}
	call.Reply.Int(0)
	return nil
}

// WAITAOF numlocal numreplicas timeout
func waitForSync(call *command.Call) error {
	local, ok := codec.ParseInt(call.Args[1])
	if !ok {
		return command.ErrNotInteger
	}
	if local != 0 && local != 1 {
		return command.Error("ERR value is out of range, value must between 0 and 1")
	}
	replicas, ok := codec.ParseInt(call.Args[2])
	if !ok || replicas < 0 {
		return command.Error("ERR value is out of range, must be positive")
	}
	deadline, err := parseDeadline(call, call.Args[3])
	if err != nil {
		return err
	}
	enabled, session := connOf(call).server.config.Current().AppendOnly, call.Session
	if local == 1 && !enabled {
		return command.Error("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
	}
	if local == 1 && call.CanWait() && !session.Synced() {
		if err = call.Block(session.RequestSync(), deadline); err == nil && !session.Synced() {
			return command.Error("MISCONF Errors writing to the AOF file: the log could not be synced; see INFO persistence")
		}
	}
	if err == nil && replicas > 0 && call.CanWait() {
		err = call.Block(nil, deadline)
	}
	if err != nil && !errors.Is(err, command.ErrTimeout) {
		return err
	}
	call.Reply.Array(2)
	if enabled && session.Synced() {
		call.Reply.Int(1)
	} else {
		call.Reply.Int(0)
	}
	call.Reply.Int(0)
	return nil
}
