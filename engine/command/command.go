// Package command holds the command table, the dispatcher that runs pipelines
// against the engine, and the handlers, in one file and table per family.
//
// The dispatcher locks a command's keys, runs its handler and logs its effect;
// a handler only reads, changes and replies. It does all its reads before its
// first change, so that a disk error leaves nothing half done.
//
// A Table is read-only once it serves and is shared by all connections. A Call
// belongs to one connection. Arguments belong to the caller and values to the
// engine, so a handler keeps neither.
package command

import "terrace/engine"

// Command is one row of the table.
type Command struct {
	// Name is in lower case. A subcommand is declared by its own word, and the
	// table extends that to "parent|word".
	Name string
	// Arity counts the arguments, the name included; -n means at least n.
	Arity int
	Flags Flags
	Keys  KeyRange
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

	access  engine.Access
	logName []byte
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
	Loading
	Stale
	Fast
	NoAuth
	// Dangerous adds the ACL category of that name, which Admin implies.
	Dangerous

	// Barrier makes the command a batch of its own. It is for commands that
	// change how the following ones run, or that may take long.
	Barrier

	noTouch    // the keys are neither marked as used nor promoted
	overwrites // the old values are never looked at
	exclusive  // runs with the whole keyspace locked
	ownLocks   // names keys, but calls a part of the engine that locks for itself
)

// KeyRange gives the positions of the keys among the arguments. A negative
// Last counts from the end. The zero value means no keys.
type KeyRange struct{ First, Last, Step int }

var (
	firstArg  = KeyRange{1, 1, 1}
	secondArg = KeyRange{2, 2, 1}
	twoArgs   = KeyRange{1, 2, 1}
	everyArg  = KeyRange{1, -1, 1}
	pairs     = KeyRange{1, -1, 2}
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

func (cmd *Command) hasKeys() bool { return cmd.Keys.First > 0 }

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
