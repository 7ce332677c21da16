// Package command holds the command table, the dispatcher that runs pipelines
// against the engine, and the handlers, in one file and table per family.
//
// The dispatcher locks a command's keys, runs its handler and logs its effect;
// a handler only reads, changes and replies. It opens and edits all its values
// first, and stores them last. Up to the first store it can be rolled back: so a
// disk error leaves nothing half done, and a handler that meets a cold page is
// simply run again. It must therefore change nothing outside its values and reply.
//
// A Table is read-only once it serves and is shared by all connections. A Call
// belongs to one connection. Arguments belong to the caller and values to the
// engine, so a handler keeps neither.
package command

import (
	"terrace/codec"
	"terrace/engine"
)

// Command is one row of the table.
type Command struct {
	// Name is in lower case. A subcommand is declared by its own word, and the
	// table extends that to "parent|word".
	Name string
	// Arity counts the arguments, the name included; -n means at least n.
	Arity int
	Flags Flags
	Keys  KeyRange
	// KeyCountAt, unless 0, is the position of a number of keys that follow it. They
	// come after those of Keys, as do any that findKeys appends.
	KeyCountAt int
	findKeys   func(dst, args [][]byte) [][]byte
	// KeyUse gives Redis's key flags, such as "RO access". If the keys differ
	// in use, it lists one entry for each, with commas between them.
	KeyUse string

	// Group is the family in COMMAND DOCS; subcommands inherit it.
	Group   string
	Summary string
	// Syntax shows what follows the name, as in "key [NX|XX] [EX seconds]",
	// "<ON|OFF>" or "key [key ...]". HELP and COMMAND DOCS are made from it.
	Syntax string

	// Subcommands are chosen by the second argument. The table adds HELP.
	Subcommands []Command
	// Run appends one reply. If it returns an error, that becomes the reply instead.
	Run func(*Call) error

	// vary gives the access and key use of a command whose options decide them.
	vary func(args [][]byte) (engine.Access, string)

	// needsGate tells whether the options make the command use keys that it does not name.
	needsGate func(args [][]byte) bool

	// Index is set by the table: see Table.Rows.
	Index int

	access  engine.Access
	logName []byte
	events  eventRule
	// A command that only reads, and only one key, can do without the lock once it has the head.
	detaches bool
}

// Flags describe a command to clients and to the dispatcher.
type Flags uint32

// These flags mean what they mean in Redis's COMMAND.
const (
	Write Flags = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	NoScript
	Blocking
	Loading
	Stale
	Fast
	NoAuth
	NoMulti
	AllowBusy
	PubSub
	SkipMonitor
	SkipSlowlog
	MayReplicate
	// Dangerous adds the ACL category of that name, which Admin implies.
	Dangerous

	// Barrier makes the command a batch of its own. It is for commands that
	// change how the following ones run, or that may take long.
	Barrier

	// NotQueued makes the command run at once after MULTI.
	NotQueued
	// Exclusive runs it with the whole keyspace locked.
	Exclusive
	// Scripted is Exclusive for a handler that calls BeginScript.
	Scripted

	noTouch    // the keys are neither marked as used nor promoted
	overwrites // the old values are never looked at
	ownLocks   // names keys, but calls a part of the engine that locks for itself
	executes   // it is EXEC
)

// KeyRange gives the positions of the keys among the arguments. A negative
// Last counts from the end. The zero value means no keys.
type KeyRange struct{ First, Last, Step int }

var (
	firstArg   = KeyRange{1, 1, 1}
	secondArg  = KeyRange{2, 2, 1}
	twoArgs    = KeyRange{1, 2, 1}
	everyArg   = KeyRange{1, -1, 1}
	allButLast = KeyRange{1, -2, 1}
	pairs      = KeyRange{1, -1, 2}
)

// pick returns the keys among args. It uses scratch if they are not adjacent.
func (r KeyRange) pick(args [][]byte, scratch *[][]byte) [][]byte {
	last := r.Last
	if last < 0 {
		last += len(args)
	}
	if r.Step == 1 {
		return args[r.First : last+1]
	}
	keys := (*scratch)[:0]
	for i := r.First; i <= last; i += r.Step {
		keys = append(keys, args[i])
	}
	*scratch = keys
	return keys
}

func (cmd *Command) hasKeys() bool { return cmd.Keys.First > 0 || cmd.hasMovableKeys() }

func (cmd *Command) hasMovableKeys() bool { return cmd.KeyCountAt > 0 || cmd.findKeys != nil }

// keys returns the keys among args, perhaps in scratch. If the arguments are malformed
// it may leave keys out, and the handler must refuse them before it reads any.
func (cmd *Command) keys(args [][]byte, scratch *[][]byte) [][]byte {
	if !cmd.hasMovableKeys() {
		return cmd.Keys.pick(args, scratch)
	}
	keys := (*scratch)[:0]
	if cmd.Keys.First > 0 {
		keys = append(keys, cmd.Keys.pick(args, nil)...)
	}
	if at := cmd.KeyCountAt; at > 0 {
		if n, ok := codec.ParseInt(args[at]); ok && n > 0 && n < int64(len(args)-at) {
			keys = append(keys, args[at+1:][:n]...)
		}
	}
	if cmd.findKeys != nil {
		keys = cmd.findKeys(keys, args)
	}
	*scratch = keys
	return keys
}

// locksKeys reports whether the dispatcher prefetches and locks the keys.
func (cmd *Command) locksKeys() bool { return cmd.hasKeys() && cmd.Flags&ownLocks == 0 }

func (cmd *Command) accepts(argCount int) bool {
	return argCount == cmd.Arity || cmd.Arity < 0 && argCount >= -cmd.Arity
}

func (f Flags) access() engine.Access {
	switch {
	case f&overwrites != 0:
		return engine.Overwrite
	case f&Write != 0:
		return engine.Write
	case f&noTouch != 0:
		return engine.Inspect
	}
	return engine.Read
}
