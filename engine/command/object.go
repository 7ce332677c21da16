package command

import (
	"cmp"
	"strings"
)

func objectCommands() []Command {
	const flags = ReadOnly | noTouch
	return []Command{{
		Name: "object", Arity: -2, Group: "generic", Summary: "Look at a key without using it.",
		Subcommands: []Command{
			{Name: "encoding", Arity: 3, Flags: flags, Keys: secondArg, KeyUse: "RO", Run: objectEncoding,
				Syntax: "key", Summary: "Name the encoding that Redis would give the value."},
			{Name: "freq", Arity: 3, Flags: flags, Keys: secondArg, KeyUse: "RO", Run: objectFreq,
				Syntax: "key", Summary: "Tell how often the key is used, on a logarithmic scale. Needs an LFU policy."},
			{Name: "idletime", Arity: 3, Flags: flags, Keys: secondArg, KeyUse: "RO", Run: objectIdletime,
				Syntax: "key", Summary: "Tell how many seconds ago the key was used. Needs a policy other than LFU."},
			{Name: "refcount", Arity: 3, Flags: flags, Keys: secondArg, KeyUse: "RO", Run: objectRefcount,
				Syntax: "key", Summary: "Count the references to the value: 1, as values are never shared."},
		},
	}, {
		Name: "memory", Arity: -2, Group: "server", Summary: "Look at the use of memory.",
		Subcommands: []Command{
			{Name: "usage", Arity: -3, Flags: flags, Keys: secondArg, KeyUse: "RO", Run: memoryUsage,
				Syntax: "key [SAMPLES count]", Summary: "Tell how many bytes a key takes when all of it is in memory. No sampling is needed."},
		},
	}}
}

const policySwitchNote = " Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust."

func (c *Call) policyIsLFU() bool {
	return strings.HasSuffix(c.Session.Engine().Settings().Policy, "-lfu")
}

func objectEncoding(c *Call) error {
	h, found, err := c.Session.Peek(c.Args[2])
	if found {
		c.Reply.BulkString(h.Kind.Encoding())
	} else {
		c.Reply.Null()
	}
	return err
}

func memoryUsage(c *Call) error {
	const recordOverhead = 20
	for options := c.Args[3:]; len(options) > 0; options = options[2:] {
		if len(options) < 2 || !is(options[0], "samples") {
			return ErrSyntax
		}
		if n, err := parseInt(options[1]); err != nil || n < 0 {
			return cmp.Or[error](err, ErrSyntax)
		}
	}
	h, found, err := c.Session.Peek(c.Args[2])
	if found {
		c.Reply.Int(int64(recordOverhead+len(c.Args[2])+len(h.Value)) + h.PageBytes())
	} else {
		c.Reply.Null()
	}
	return err
}

func objectFreq(c *Call) error {
	usage, found, err := c.Session.Usage(c.Args[2])
	switch {
	case !found:
		c.Reply.Null()
	case !c.policyIsLFU():
		return Error("ERR An LFU maxmemory policy is not selected, access frequency not tracked." + policySwitchNote)
	default:
		c.Reply.Int(int64(usage.Frequency))
	}
	return err
}

func objectIdletime(c *Call) error {
	usage, found, err := c.Session.Usage(c.Args[2])
	switch {
	case !found:
		c.Reply.Null()
	case c.policyIsLFU():
		return Error("ERR An LFU maxmemory policy is selected, idle time not tracked." + policySwitchNote)
	default:
		c.Reply.Int(usage.IdleSeconds)
	}
	return err
}

func objectRefcount(c *Call) error {
	_, found, err := c.Session.Peek(c.Args[2])
	if found {
		c.Reply.Int(1)
	} else {
		c.Reply.Null()
	}
	return err
}
