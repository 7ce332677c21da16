package server

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"terrace/codec"
	"terrace/engine/command"
)

// An entry keeps this much of its command, as in Redis.
const (
	maxSlowArgs    = 32
	maxSlowArgSize = 128
)

// slowLog holds the latest slow commands. Its lock is a leaf.
type slowLog struct {
	mu      sync.Mutex
	entries []*slowEntry // oldest first
	nextID  int64
}

type slowEntry struct {
	id               int64
	at               time.Time
	took             time.Duration
	args             []string
	addr, clientName string
}

func slowlogCommands() []command.Command {
	const flags = command.Admin | command.Loading | command.Stale
	return []command.Command{{
		Name: "slowlog", Arity: -2, Group: "server", Summary: "Look at the latest slow commands.",
		Subcommands: []command.Command{
			{Name: "get", Arity: -2, Flags: flags, Run: slowlogGet, Syntax: "[count]",
				Summary: "Return 10 entries, or count, or all for -1, newest first: ID, time, microseconds, command, address and client name."},
			{Name: "len", Arity: 2, Flags: flags, Run: slowlogLen, Summary: "Count the entries."},
			{Name: "reset", Arity: 2, Flags: flags, Run: slowlogReset, Summary: "Delete the entries."},
		},
	}}
}

func (c *conn) logSlow(cmd *command.Command, args [][]byte, took time.Duration, maxLen int64) {
	if cmd.Flags&command.SkipSlowlog != 0 {
		return
	}
	entry := &slowEntry{at: c.server.now(), took: took, args: trimmed(redacted(cmd, args)), addr: c.addr(), clientName: c.snapshot().name}
	l := &c.server.slowLog
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id, l.nextID, l.entries = l.nextID, l.nextID+1, append(l.entries, entry)
	if excess := int64(len(l.entries)) - maxLen; excess > 0 {
		clear(l.entries[:excess])
		l.entries = l.entries[excess:]
	}
}

func trimmed(args [][]byte) []string {
	kept := make([]string, min(len(args), maxSlowArgs))
	for i := range kept {
		switch arg := args[i]; {
		case i == maxSlowArgs-1 && len(args) > maxSlowArgs:
			kept[i] = fmt.Sprintf("... (%d more arguments)", len(args)-i)
		case len(arg) > maxSlowArgSize:
			kept[i] = fmt.Sprintf("%s... (%d more bytes)", arg[:maxSlowArgSize], len(arg)-maxSlowArgSize)
		default:
			kept[i] = string(arg)
		}
	}
	return kept
}

// SLOWLOG GET [count]
func slowlogGet(call *command.Call) error {
	count := int64(10)
	if len(call.Args) > 3 {
		return call.BadSubcommandOptions()
	}
	if len(call.Args) == 3 {
		var ok bool
		if count, ok = codec.ParseInt(call.Args[2]); !ok || count < -1 {
			return command.Error("ERR count should be greater than or equal to -1")
		}
	}
	l, r := &connOf(call).server.slowLog, &call.Reply
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.entries
	if n := int64(len(entries)); count >= 0 && count < n {
		entries = entries[n-count:]
	}
	r.Array(len(entries))
	for _, e := range slices.Backward(entries) {
		r.Array(6)
		r.Int(e.id)
		r.Int(e.at.Unix())
		r.Int(e.took.Microseconds())
		r.Array(len(e.args))
		for _, arg := range e.args {
			r.BulkString(arg)
		}
		r.BulkString(e.addr)
		r.BulkString(e.clientName)
	}
	return nil
}

func slowlogLen(call *command.Call) error {
	l := &connOf(call).server.slowLog
	l.mu.Lock()
	defer l.mu.Unlock()
	call.Reply.Int(int64(len(l.entries)))
	return nil
}

func slowlogReset(call *command.Call) error {
	l := &connOf(call).server.slowLog
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
	call.Reply.OK()
	return nil
}
