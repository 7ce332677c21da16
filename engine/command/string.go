package command

import (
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
	// maxGrownString holds however high proto-max-bulk-len is: a short SETRANGE must not
	// make a string whose reply would fill the disk.
	maxGrownString = 1<<31 - 1
)

// newString encodes a value that a client gave whole.
func (c *Call) newString(text []byte) (value.Head, error) {
	if len(text) <= value.MaxWholeString {
		return shortString(text), nil
	}
	s := c.values().String(value.Head{})
	err := s.Write(0, text)
	return s.Head(), err
}

func shortString(text []byte) value.Head {
	kind := textKind(text)
	if _, ok := codec.ParseInt(text); ok {
		kind = value.StringInt
	}
	return value.Head{Kind: kind, Value: text}
}

func textKind(text []byte) value.Kind {
	if len(text) <= maxEmbedded {
		return value.StringEmbedded
	}
	return value.StringRaw
}

// setString replaces whatever a key holds by a string that a client gave whole.
func (c *Call) setString(key, text []byte, expireAt int64) error {
	h, err := c.newString(text)
	if err == nil {
		h.ExpireAt = expireAt
		c.store(key, h, text)
	}
	return err
}

// store sets a string and logs it as an unconditional SET, which is replayed
// without reading the old value from disk.
func (c *Call) store(key []byte, h value.Head, text []byte) {
	c.Session.Set(key, h)
	c.effectAccess = engine.Overwrite
	if h.ExpireAt == 0 {
		c.logAs(wordSet, key, text)
	} else {
		c.logAs(wordSet, key, text, wordPxat, c.number(h.ExpireAt))
	}
}

// openString opens a key that must be absent or a string.
func (c *Call) openString(key []byte) (value.String, error) {
	h, err := c.open(key, value.TypeString)
	return c.values().String(h), err
}

// replyString replies with a string, or with null for a zero head.
func (c *Call) replyString(h *value.Head) error {
	switch h.Kind {
	case value.None:
		c.Reply.Null()
	case value.StringPaged:
		return c.replyPart(h, 0, h.StringLen())
	default:
		c.Reply.Bulk(h.Value)
	}
	return nil
}

// replyPart replies with a string's bytes from one offset up to another.
func (c *Call) replyPart(h *value.Head, from, to int64) error {
	if h.Kind != value.StringPaged {
		c.Reply.Bulk(h.Value[from:to])
		return nil
	}
	s := c.values().String(*h)
	c.Reply.BulkHeader(int(to - from))
	err := s.Each(from, to, func(part []byte) error {
		c.Reply.Buf = append(c.Reply.Buf, part...)
		return c.stream()
	})
	c.Reply.BulkEnd()
	return err
}

// replyKey replies with the string at a key, and returns its head.
func (c *Call) replyKey(key []byte) (h value.Head, err error) {
	if h, err = c.open(key, value.TypeString); err == nil {
		err = c.replyString(&h)
	}
	return h, err
}

func get(c *Call) error {
	h, err := c.Session.Borrow(c.Args[1])
	switch {
	case err != nil:
		return err
	case h.Kind == value.StringPaged:
		c.Session.AllowDetach()
	case h.Exists() && h.Kind.Type() != value.TypeString:
		return errWrongType
	}
	return c.replyString(h)
}

func mget(c *Call) error {
	c.Reply.Array(len(c.Args) - 1)
	for _, key := range c.Args[1:] {
		h, _, err := c.Session.Get(key)
		if err != nil {
			return err
		}
		if h.Kind.Type() != value.TypeString {
			h = value.Head{}
		}
		if err := c.replyString(&h); err != nil {
			return err
		}
		if err := c.stream(); err != nil {
			return err
		}
	}
	return nil
}

func getdel(c *Call) error {
	if h, err := c.replyKey(c.Args[1]); err != nil || !h.Exists() {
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
	h, err := c.replyKey(key)
	switch {
	case err != nil || !h.Exists():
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

func setReads(args [][]byte) bool {
	o, _ := parseStringOptions(args[3:], setOptions)
	return o.has(optionGet)
}

// varySet spares a SET the read of the old value unless an option asks about it.
func varySet(args [][]byte) (engine.Access, string) {
	if len(args) == 3 {
		return engine.Overwrite, "OW update"
	}
	switch o, _ := parseStringOptions(args[3:], setOptions); {
	case o.has(optionGet), is(o.deadline, "get"): // Redis checks permissions before the syntax
		return engine.Write, "RW access update"
	case o.has(needsOldValue):
		return engine.Write, "OW update"
	}
	return engine.Overwrite, "OW update"
}

func set(c *Call) error {
	key := c.Args[1]
	if len(c.Args) == 3 {
		c.Reply.OK()
		return c.setString(key, c.Args[2], 0)
	}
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
	if o.has(optionGet) {
		old, err = c.replyKey(key)
	} else if o.has(needsOldValue) {
		old, _, err = c.Session.Get(key)
	}
	if err != nil {
		return err
	}
	if o.has(optionNX) && old.Exists() || o.has(optionXX) && !old.Exists() {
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
	}
	// With a deadline that has passed, the key is stored and expires like any other.
	if err = c.setString(key, c.Args[2], expireAt); err == nil && o.has(optionDeadline) {
		c.announceAs(eventSet, eventExpire)
	}
	return err
}

func setnx(c *Call) error {
	_, found, err := c.Session.Get(c.Args[1])
	if c.replyBool(!found); found || err != nil {
		return err
	}
	return c.setString(c.Args[1], c.Args[2], 0)
}

func setex(clock clock) func(*Call) error {
	return func(c *Call) error {
		at, err := c.positiveDeadline(c.Args[2], clock)
		if err != nil {
			return err
		}
		c.Reply.OK()
		return c.setString(c.Args[1], c.Args[3], at)
	}
}

func getset(c *Call) error {
	if _, err := c.replyKey(c.Args[1]); err != nil {
		return err
	}
	return c.setString(c.Args[1], c.Args[2], 0)
}

func mset(c *Call) error {
	if len(c.Args)%2 == 0 {
		return c.Last.WrongArity()
	}
	c.Reply.OK()
	return c.setPairs()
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
	c.effect, c.effectAccess = append(append(c.effect, wordMset), c.Args[1:]...), engine.Overwrite
	c.Reply.Int(1)
	return c.setPairs()
}

// setPairs builds the long values first, since nothing may fail after the first store.
func (c *Call) setPairs() error {
	var long []value.Head
	for i := 2; i < len(c.Args); i += 2 {
		if len(c.Args[i]) > value.MaxWholeString {
			h, err := c.newString(c.Args[i])
			if err != nil {
				return err
			}
			long = append(long, h)
		}
	}
	for i := 2; i < len(c.Args); i += 2 {
		if key, text := c.Args[i-1], c.Args[i]; len(text) <= value.MaxWholeString {
			c.Session.Set(key, shortString(text))
		} else {
			c.Session.Set(key, long[0])
			long = long[1:]
		}
	}
	return nil
}

func strlen(c *Call) error {
	h, err := c.open(c.Args[1], value.TypeString)
	c.Reply.Int(h.StringLen())
	return err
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
	h, err := c.open(c.Args[1], value.TypeString)
	if err != nil {
		return err
	}
	if end < start && start < 0 {
		start, end = 1, 0
	}
	from, to := stringRange(start, end, h.StringLen())
	return c.replyPart(&h, from, to)
}

// stringRange is rankRange, except that an end that lies before the string is taken to be
// its first byte or bit, as in Redis.
func stringRange(start, end, length int64) (from, to int64) {
	return rankRange(start, max(end, -length), length)
}

func appendString(c *Call) error {
	key, tail := c.Args[1], c.Args[2]
	h, err := c.open(key, value.TypeString)
	if err != nil {
		return err
	}
	if h.Exists() {
		return c.writeAt(key, h, h.StringLen(), tail)
	}
	c.Reply.Int(int64(len(tail)))
	return c.setString(key, tail, 0)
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
	h, err := c.open(key, value.TypeString)
	if err != nil || len(patch) == 0 {
		c.Reply.Int(h.StringLen())
		return err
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
	s := c.values().String(h)
	if err := s.Write(offset, patch); err != nil {
		return err
	}
	c.Session.Update(key, s.Head())
	c.Reply.Int(s.Len())
	return nil
}
