package command

import "strings"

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
