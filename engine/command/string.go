package command

import (
	"slices"

	"terrace/codec"
	"terrace/engine"
	"terrace/engine/value"
)

func stringCommands() []Command {
	const grows = Write | DenyOOM
	return inGroup("string", []Command{
		{Name: "get", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: get,
			Syntax: "key", Summary: "Read a string."},
		{Name: "mget", Arity: -2, Flags: ReadOnly | Fast, Keys: everyArg, KeyUse: "RO access", Run: mget,
			Syntax: "key [key ...]", Summary: "Read several strings at one instant."},
		{Name: "getdel", Arity: 2, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access delete", Run: getdel,
			Syntax: "key", Summary: "Read a string and delete its key."},
		{Name: "getex", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access update", Run: getex,
			Syntax:  "key [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|PERSIST]",
			Summary: "Read a string and change when it expires."},
		{Name: "set", Arity: -3, Flags: grows, Keys: firstArg, KeyUse: "RW access update variable_flags", Run: set, vary: varySet,
			Syntax:  "key value [NX|XX] [GET] [EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds|KEEPTTL]",
			Summary: "Store a string, replacing whatever the key held."},
		{Name: "setnx", Arity: 3, Flags: grows | Fast, Keys: firstArg, KeyUse: "OW insert", Run: setnx,
			Syntax: "key value", Summary: "Store a string unless the key exists."},
		{Name: "setex", Arity: 4, Flags: grows | overwrites, Keys: firstArg, KeyUse: "OW update", Run: setex(inSeconds),
			Syntax: "key seconds value", Summary: "Store a string that lives for some seconds."},
		{Name: "psetex", Arity: 4, Flags: grows | overwrites, Keys: firstArg, KeyUse: "OW update", Run: setex(inMilliseconds),
			Syntax: "key milliseconds value", Summary: "Store a string that lives for some milliseconds."},
		{Name: "getset", Arity: 3, Flags: grows | Fast, Keys: firstArg, KeyUse: "RW access update", Run: getset,
			Syntax: "key value", Summary: "Store a string and return the one it replaces."},
		{Name: "mset", Arity: -3, Flags: grows | overwrites, Keys: pairs, KeyUse: "OW update", Run: mset,
			Syntax: "key value [key value ...]", Summary: "Store several strings at one instant."},
		{Name: "msetnx", Arity: -3, Flags: grows, Keys: pairs, KeyUse: "OW insert", Run: msetnx,
			Syntax: "key value [key value ...]", Summary: "Store several strings, or none if any of the keys exists."},
		{Name: "strlen", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: strlen,
			Syntax: "key", Summary: "Count the bytes of a string."},
		{Name: "getrange", Arity: 4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: getrange,
			Syntax: "key start end", Summary: "Read a part of a string; negative offsets count from its end."},
		{Name: "substr", Arity: 4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: getrange,
			Syntax: "key start end", Summary: "The old name of GETRANGE."},
		{Name: "append", Arity: 3, Flags: grows | Fast, Keys: firstArg, KeyUse: "RW insert", Run: appendString,
			Syntax: "key value", Summary: "Add bytes to the end of a string, which starts out empty."},
		{Name: "setrange", Arity: 4, Flags: grows, Keys: firstArg, KeyUse: "RW update", Run: setrange,
			Syntax: "key offset value", Summary: "Write bytes into a string, padding it with zeros up to the offset."},
	})
}

const (
	// maxEmbedded is the longest string that Redis reports as embstr.
	maxEmbedded = 44
	// maxGrownString holds however high proto-max-bulk-len is: a string is built
	// in one piece, and a short SETRANGE must not ask for all of memory.
	maxGrownString = 1<<31 - 1
)

// newString encodes a value that a client gave whole.
func newString(text []byte, expireAt int64) value.Head {
	kind := textKind(text)
	if _, ok := codec.ParseInt(text); ok {
		kind = value.StringInt
	}
	return value.Head{Kind: kind, ExpireAt: expireAt, Value: text}
}

func textKind(text []byte) value.Kind {
	if len(text) <= maxEmbedded {
		return value.StringEmbedded
	}
	return value.StringRaw
}

// store sets a string and logs it as an unconditional SET, which is replayed
// without reading the old value from disk.
func (c *Call) store(key []byte, h value.Head) {
	c.Session.Set(key, h)
	c.effectAccess = engine.Overwrite
	if h.ExpireAt == 0 {
		c.logAs(wordSet, key, h.Value)
	} else {
		c.logAs(wordSet, key, h.Value, wordPxat, c.number(h.ExpireAt))
	}
}

// replyString replies with the string at key, or null.
func (c *Call) replyString(key []byte) (h value.Head, found bool, err error) {
	if h, found, err = c.Session.Get(key); found {
		c.Reply.Bulk(h.Value)
	} else {
		c.Reply.Null()
	}
	return h, found, err
}

func get(c *Call) error {
	_, _, err := c.replyString(c.Args[1])
	return err
}

func mget(c *Call) error {
	c.Reply.Array(len(c.Args) - 1)
	for _, key := range c.Args[1:] {
		if _, _, err := c.replyString(key); err != nil {
			return err
		}
	}
	return nil
}

func getdel(c *Call) error {
	if _, found, err := c.replyString(c.Args[1]); !found {
		return err
	}
	return c.remove(c.Args[1])
}

func getex(c *Call) error {
	key := c.Args[1]
	o, err := parseStringOptions(c.Args[2:], optionPersist|optionDeadline)
	if err != nil {
		return err
	}
	h, found, err := c.replyString(key)
	switch {
	case !found:
		return err
	case o.has(optionDeadline):
		at, err := c.positiveDeadline(o.deadline, o.clock)
		if err != nil {
			return err
		}
		return c.setDeadline(key, at)
	case o.has(optionPersist):
		c.clearDeadline(key, h)
	}
	return nil
}

// varySet spares a SET the read of the old value unless an option asks about it.
func varySet(args [][]byte) (engine.Access, string) {
	if len(args) == 3 {
		return engine.Overwrite, "OW update"
	}
	switch o, _ := parseStringOptions(args[3:], setOptions); {
	case o.has(optionGet):
		return engine.Write, "RW access update"
	case o.has(needsOldValue):
		return engine.Write, "OW update"
	}
	return engine.Overwrite, "OW update"
}

func set(c *Call) error {
	key := c.Args[1]
	o, err := parseStringOptions(c.Args[3:], setOptions)
	if err != nil {
		return err
	}
	var expireAt int64
	if o.has(optionDeadline) {
		if expireAt, err = c.positiveDeadline(o.deadline, o.clock); err != nil {
			return err
		}
	}

	var old value.Head
	var found bool
	if o.has(optionGet) {
		old, found, err = c.replyString(key)
	} else if o.has(needsOldValue) {
		old, found, err = c.Session.Get(key)
	}
	if err != nil {
		return err
	}
	if o.has(optionNX) && found || o.has(optionXX) && !found {
		if !o.has(optionGet) {
			c.Reply.Null()
		}
		return nil
	}
	if !o.has(optionGet) {
		c.Reply.OK()
	}

	if o.has(optionKeepTTL) {
		expireAt = old.ExpireAt
	} else if o.has(optionDeadline) && c.isPast(expireAt) {
		return c.remove(key)
	}
	c.store(key, newString(c.Args[2], expireAt))
	return nil
}

func setnx(c *Call) error {
	_, found, err := c.Session.Get(c.Args[1])
	if err != nil {
		return err
	}
	if !found {
		c.store(c.Args[1], newString(c.Args[2], 0))
	}
	c.replyBool(!found)
	return nil
}

func setex(clock clock) func(*Call) error {
	return func(c *Call) error {
		at, err := c.positiveDeadline(c.Args[2], clock)
		if err != nil {
			return err
		}
		c.store(c.Args[1], newString(c.Args[3], at))
		c.Reply.OK()
		return nil
	}
}

func getset(c *Call) error {
	if _, _, err := c.replyString(c.Args[1]); err != nil {
		return err
	}
	c.store(c.Args[1], newString(c.Args[2], 0))
	return nil
}

func mset(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Last.WrongArity()
	}
	c.setPairs()
	c.Reply.OK()
	return nil
}

func msetnx(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Last.WrongArity()
	}
	for i := 1; i < len(c.Args); i += 2 {
		if _, found, err := c.Session.Get(c.Args[i]); found || err != nil {
			c.Reply.Int(0)
			return err
		}
	}
	c.setPairs()
	c.effect, c.effectAccess = append(append(c.effect, wordMset), c.Args[1:]...), engine.Overwrite
	c.Reply.Int(1)
	return nil
}

func (c *Call) setPairs() {
	for i := 1; i < len(c.Args); i += 2 {
		c.Session.Set(c.Args[i], newString(c.Args[i+1], 0))
	}
}

func strlen(c *Call) error {
	h, _, err := c.Session.Get(c.Args[1])
	return c.replyCount(len(h.Value), err)
}

func getrange(c *Call) error {
	start, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	end, err := parseInt(c.Args[3])
	if err != nil {
		return err
	}
	h, _, err := c.Session.Get(c.Args[1])
	c.Reply.Bulk(substring(h.Value, start, end))
	return err
}

// substring includes its end. As in Redis, an end that lies before the string
// is taken to be its first byte.
func substring(s []byte, start, end int64) []byte {
	if end < start && start < 0 {
		return nil
	}
	length := int64(len(s))
	if start < 0 {
		start = max(start+length, 0)
	}
	if end < 0 {
		end = max(end+length, 0)
	}
	if end = min(end, length-1); start > end {
		return nil
	}
	return s[start : end+1]
}

func appendString(c *Call) error {
	key, tail := c.Args[1], c.Args[2]
	h, found, err := c.Session.Get(key)
	if err != nil {
		return err
	}
	if found {
		return c.writeAt(key, h, int64(len(h.Value)), tail)
	}
	c.Session.Set(key, newString(tail, 0))
	c.Reply.Int(int64(len(tail)))
	return nil
}

func setrange(c *Call) error {
	key, patch := c.Args[1], c.Args[3]
	offset, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return Error("ERR offset is out of range")
	}
	h, _, err := c.Session.Get(key)
	if err != nil || len(patch) == 0 {
		return c.replyCount(len(h.Value), err)
	}
	return c.writeAt(key, h, offset, patch)
}

// writeAt stores h with patch at offset, and replies with the new length.
func (c *Call) writeAt(key []byte, h value.Head, offset int64, patch []byte) error {
	if offset > c.MaxBulk-int64(len(patch)) {
		return Error("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
	}
	if offset > maxGrownString-int64(len(patch)) {
		return Error("ERR string exceeds maximum allowed size (2 GB)")
	}
	length := max(len(h.Value), int(offset)+len(patch))
	c.scratch = slices.Grow(c.scratch[:0], length)[:length]
	clear(c.scratch[copy(c.scratch, h.Value):])
	copy(c.scratch[offset:], patch)
	c.Session.Set(key, value.Head{Kind: value.StringRaw, ExpireAt: h.ExpireAt, Value: c.scratch})
	c.Reply.Int(int64(length))
	return nil
}
