package command

import (
	"terrace/codec"
	"terrace/engine/value"
)

func hashCommands() []Command {
	const grows, looks, setPairs = Write | DenyOOM | Fast, ReadOnly | Fast, "key field value [field value ...]"
	return inGroup("hash", []Command{
		{Name: "hset", Arity: -4, Flags: grows, Keys: firstArg, KeyUse: "RW update", Run: hset,
			Syntax: setPairs, Summary: "Set fields, dropping their expiry, and count the new ones."},
		{Name: "hmset", Arity: -4, Flags: grows, Keys: firstArg, KeyUse: "RW update", Run: hmset,
			Syntax: setPairs, Summary: "The same as HSET, but the reply is OK."},
		{Name: "hsetnx", Arity: 4, Flags: grows, Keys: firstArg, KeyUse: "RW insert", Run: hsetnx,
			Syntax: "key field value", Summary: "Set a field unless it exists."},
		{Name: "hincrby", Arity: 4, Flags: grows, Keys: firstArg, KeyUse: "RW access update", Run: hincrby,
			Syntax: "key field increment", Summary: "Add to a field's integer, which starts at 0."},
		{Name: "hincrbyfloat", Arity: 4, Flags: grows, Keys: firstArg, KeyUse: "RW access update", Run: hincrbyfloat,
			Syntax: "key field increment", Summary: "Add to a field's floating-point number, which starts at 0."},
		{Name: "hdel", Arity: -3, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW delete", Run: hdel,
			Syntax: "key field [field ...]", Summary: "Delete fields and count those that existed."},
		{Name: "hget", Arity: 3, Flags: looks, Keys: firstArg, KeyUse: "RO access", Run: hget,
			Syntax: "key field", Summary: "Get a field's value."},
		{Name: "hmget", Arity: -3, Flags: looks, Keys: firstArg, KeyUse: "RO access", Run: hmget,
			Syntax: "key field [field ...]", Summary: "Get the values of several fields."},
		{Name: "hlen", Arity: 2, Flags: looks, Keys: firstArg, KeyUse: "RO", Run: hlen,
			Syntax: "key", Summary: "Count a hash's fields."},
		{Name: "hstrlen", Arity: 3, Flags: looks, Keys: firstArg, KeyUse: "RO", Run: hstrlen,
			Syntax: "key field", Summary: "Tell the length of a field's value."},
		{Name: "hexists", Arity: 3, Flags: looks, Keys: firstArg, KeyUse: "RO", Run: hexists,
			Syntax: "key field", Summary: "Tell whether a field exists."},
		{Name: "hgetall", Arity: 2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: listHash(true, true),
			Syntax: "key", Summary: "List a hash's fields with their values."},
		{Name: "hkeys", Arity: 2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: listHash(true, false),
			Syntax: "key", Summary: "List a hash's fields."},
		{Name: "hvals", Arity: 2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: listHash(false, true),
			Syntax: "key", Summary: "List a hash's values."},
		{Name: "hrandfield", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: hrandfield,
			Syntax: "key [count [WITHVALUES]]", Summary: "Pick fields at random; a negative count allows repeats."},
		{Name: "hscan", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: hscan,
			Syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", Summary: "Walk through a hash, a few fields at each call."},
	})
}

var wordHset = []byte("HSET")

// fieldTime is the time at which to open a hash. Nothing expires in a replay, so a write whose
// outcome depends on an expired field must be logged as its effect.
func (c *Call) fieldTime(head value.Head) int64 {
	if !head.Kind.Timed() || c.Session.Replaying() {
		return 0
	}
	return c.Session.Now()
}

// openHash opens the command's key.
func (c *Call) openHash(h *value.Hash) error {
	head, err := c.open(c.Args[1], value.TypeHash)
	if err == nil {
		*h = c.values().Hash(head, c.fieldTime(head))
	}
	return err
}

// peekField opens the command's key for a short read, and chooses the field that follows it.
func (c *Call) peekField(h *value.Hash) (found bool, err error) {
	head, err := c.open(c.Args[1], value.TypeHash)
	if !head.Exists() {
		return false, err
	}
	*h = c.values().PeekHash(head, c.fieldTime(head))
	return h.Seek(c.Args[2])
}

// openField is peekField for an edit.
func (c *Call) openField(h *value.Hash) (found bool, err error) {
	if err := c.openHash(h); err != nil {
		return false, err
	}
	return h.Seek(c.Args[2])
}

// storeField gives a value to the field of openField, which keeps its deadline.
func (c *Call) storeField(h *value.Hash, text []byte) error {
	if err := h.Put(text, h.Deadline()); err != nil {
		return err
	}
	c.Session.Update(c.Args[1], h.Head())
	return nil
}

func hset(c *Call) error {
	added, err := c.setFields()
	c.Reply.Int(added)
	return err
}

func hmset(c *Call) error {
	_, err := c.setFields()
	c.Reply.OK()
	return err
}

func (c *Call) setFields() (added int64, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.Last.WrongArity()
	}
	var h value.Hash
	if err := c.openHash(&h); err != nil {
		return 0, err
	}
	if added, err = h.PutAll(c.Args[2:], func([]byte, int64) int64 { return 0 }); err == nil {
		c.Session.Update(c.Args[1], h.Head())
	}
	return added, err
}

func hsetnx(c *Call) error {
	var h value.Hash
	found, err := c.openField(&h)
	if c.replyBool(!found); found || err != nil {
		return err
	}
	c.logAs(wordHset, c.Args[1], c.Args[2], c.Args[3])
	return c.storeField(&h, c.Args[3])
}

func hincrby(c *Call) error {
	delta, err := parseInt(c.Args[3])
	if err != nil {
		return err
	}
	var h value.Hash
	old, err := c.openNumber(&h)
	if err != nil {
		return err
	}
	n, ok := codec.ParseInt(old)
	if !ok {
		return Error("ERR hash value is not an integer")
	}
	if n, err = addInts(n, delta); err != nil {
		return err
	}
	text := c.number(n)
	if h.Expired() {
		c.logAs(wordHset, c.Args[1], c.Args[2], text)
	}
	c.Reply.Int(n)
	return c.storeField(&h, text)
}

func hincrbyfloat(c *Call) error {
	delta, err := parseLongDouble(c.Args[3])
	if err != nil {
		return err
	}
	if delta.IsInf() {
		return Error("ERR value is NaN or Infinity")
	}
	var h value.Hash
	old, err := c.openNumber(&h)
	if err != nil {
		return err
	}
	n, err := parseLongDouble(old)
	if err != nil {
		return Error("ERR hash value is not a float")
	}
	sum, finite := addLongDoubles(n, delta)
	if !finite {
		return Error("ERR increment would produce NaN or Infinity")
	}
	text := formatLongDouble(sum)
	c.logAs(wordHset, c.Args[1], c.Args[2], text)
	c.logKeptDeadline(c.Args[2], h.Deadline())
	c.Reply.Bulk(text)
	return c.storeField(&h, text)
}

var wordZero = []byte("0")

// openNumber is openField that returns the field's value, or "0" if it is absent.
func (c *Call) openNumber(h *value.Hash) ([]byte, error) {
	if found, err := c.openField(h); !found {
		return wordZero, err
	}
	return h.Value()
}

func hdel(c *Call) error {
	var h value.Hash
	if err := c.openHash(&h); err != nil {
		return err
	}
	n, err := c.removeFields(&h, c.Args[2:], 1)
	c.Reply.Int(n)
	return err
}

// removeFields deletes every step-th of args, stores the hash, and counts the fields that went.
func (c *Call) removeFields(h *value.Hash, args [][]byte, step int) (int64, error) {
	edit := c.startRemoval()
	err := h.SeekAnyOrder(args, step, func(i int, found bool) error {
		if !found {
			return nil
		}
		return edit.apply(c, h, args[i])
	})
	return edit.count, edit.finish(c, h, err)
}

// replyField replies with the value of the chosen field.
func (c *Call) replyField(h *value.Hash, found bool) error {
	if !found {
		c.Reply.Null()
		return c.stream()
	}
	text, err := h.Value()
	if err != nil {
		return err
	}
	c.Reply.Bulk(text)
	return c.stream()
}

func hget(c *Call) error {
	var h value.Hash
	found, err := c.peekField(&h)
	if err != nil {
		return err
	}
	return c.replyField(&h, found)
}

func hmget(c *Call) error {
	var h value.Hash
	if err := c.openHash(&h); err != nil {
		return err
	}
	return c.replyFields(&h, c.Args[2:])
}

func (c *Call) replyFields(h *value.Hash, fields [][]byte) error {
	c.Reply.Array(len(fields))
	return h.SeekEach(fields, 1, func(_ int, found bool) error { return c.replyField(h, found) })
}

func hlen(c *Call) error {
	head, err := c.open(c.Args[1], value.TypeHash)
	if err != nil {
		return err
	}
	h := c.values().PeekHash(head, c.fieldTime(head))
	n, err := h.Len()
	c.Reply.Int(n)
	return err
}

func hstrlen(c *Call) error {
	var h value.Hash
	found, err := c.peekField(&h)
	if !found {
		return c.replyCount(0, err)
	}
	return c.replyCount(h.ValueLen(), nil)
}

func hexists(c *Call) error {
	var h value.Hash
	found, err := c.peekField(&h)
	c.replyBool(found)
	return err
}

// openCounted is openHash that returns the number of fields.
func (c *Call) openCounted(h *value.Hash) (int64, error) {
	if err := c.openHash(h); err != nil {
		return 0, err
	}
	return h.Len()
}

// replyPair replies with a field, its value or both.
func (c *Call) replyPair(field, text []byte, fields, values bool) error {
	if fields {
		c.Reply.Bulk(field)
	}
	if values {
		c.Reply.Bulk(text)
	}
	return c.stream()
}

func listHash(fields, values bool) func(*Call) error {
	return func(c *Call) error {
		var h value.Hash
		n, err := c.openCounted(&h)
		if err != nil {
			return err
		}
		if fields && values {
			c.Reply.Map(int(n))
		} else {
			c.Reply.Array(int(n))
		}
		return h.Each(values, func(field, text []byte) error { return c.replyPair(field, text, fields, values) })
	}
}

func hrandfield(c *Call) error {
	r, err := parseRandom(c.Args[2:], "withvalues")
	if err != nil {
		return err
	}
	var h value.Hash
	n, err := c.openCounted(&h)
	if err != nil {
		return err
	}
	picks := c.pickRanks(r, n)
	switch {
	case r.single && n == 0:
		c.Reply.Null()
	case r.paired && !c.Reply.RESP3:
		c.Reply.Array(2 * int(picks.total))
	case !r.single:
		c.Reply.Array(int(picks.total))
	}
	for ranks := picks.next(); len(ranks) > 0 && err == nil; ranks = picks.next() {
		err = h.Pick(ranks, r.paired, func(field, text []byte) error {
			if r.paired && c.Reply.RESP3 {
				c.Reply.Array(2)
			}
			return c.replyPair(field, text, true, r.paired)
		})
	}
	return err
}

func hscan(c *Call) error {
	return c.scanValue(value.TypeHash, func(head value.Head, o *scanOptions) (n int, next uint64, err error) {
		h := c.values().Hash(head, c.fieldTime(head))
		next, err = h.Scan(o.cursor, o.count, !o.namesOnly, func(field, text []byte) error {
			if !o.matches(field) {
				return nil
			}
			if n++; !o.namesOnly {
				n++
			}
			return c.replyPair(field, text, true, !o.namesOnly)
		})
		return n, next, err
	})
}
