package command

import "terrace/engine/value"

const fieldList = "FIELDS numfields field [field ...]"

func hashExpireCommands() []Command {
	const changes, reads, rest = Write | DenyOOM | Fast, ReadOnly | Fast, " [NX|XX|GT|LT] " + fieldList
	return inGroup("hash", []Command{
		{Name: "hexpire", Arity: -6, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: hexpire(inSeconds),
			Syntax: "key seconds" + rest, Summary: "Make fields expire after some seconds."},
		{Name: "hpexpire", Arity: -6, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: hexpire(inMilliseconds),
			Syntax: "key milliseconds" + rest, Summary: "Make fields expire after some milliseconds."},
		{Name: "hexpireat", Arity: -6, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: hexpire(atSeconds),
			Syntax: "key unix-seconds" + rest, Summary: "Make fields expire at a Unix time in seconds."},
		{Name: "hpexpireat", Arity: -6, Flags: changes, Keys: firstArg, KeyUse: "RW update", Run: hexpire(atMilliseconds),
			Syntax: "key unix-milliseconds" + rest, Summary: "Make fields expire at a Unix time in milliseconds."},
		{Name: "hpersist", Arity: -5, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW update", Run: hpersist,
			Syntax: "key " + fieldList, Summary: "Keep fields from expiring."},
		{Name: "httl", Arity: -5, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: httl(inSeconds),
			Syntax: "key " + fieldList, Summary: "Tell how many seconds fields have left."},
		{Name: "hpttl", Arity: -5, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: httl(inMilliseconds),
			Syntax: "key " + fieldList, Summary: "Tell how many milliseconds fields have left."},
		{Name: "hexpiretime", Arity: -5, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: httl(atSeconds),
			Syntax: "key " + fieldList, Summary: "Tell when fields expire, as Unix times in seconds."},
		{Name: "hpexpiretime", Arity: -5, Flags: reads, Keys: firstArg, KeyUse: "RO access", Run: httl(atMilliseconds),
			Syntax: "key " + fieldList, Summary: "Tell when fields expire, as Unix times in milliseconds."},
	})
}

// What these commands reply for each field.
const (
	noSuchField    = -2
	noDeadline     = -1
	fieldUnchanged = 0
	fieldChanged   = 1
	fieldDeleted   = 2
)

var (
	wordHdel       = []byte("HDEL")
	wordHpexpireat = []byte("HPEXPIREAT")
	wordHpersist   = []byte("HPERSIST")
	wordFields     = []byte("FIELDS")
)

// fieldDeadline parses a time into Unix milliseconds, and never gives 0.
func (c *Call) fieldDeadline(arg []byte, clock clock) (int64, error) {
	if n, err := parseInt(arg); err == nil && n < 0 {
		return 0, Error("ERR invalid expire time, must be >= 0")
	}
	deadline, err := c.deadline(arg, clock, 0)
	if deadline > value.MaxFieldDeadline {
		err = c.invalidExpireTime()
	}
	return max(deadline, 1), err
}

// parseFieldList reads FIELDS, a number and so many fields, which end the command.
func parseFieldList(args [][]byte, badNumber Error) ([][]byte, error) {
	if !is(args[0], "fields") {
		return nil, Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	}
	n, err := parseAtLeast(args[1], 1, badNumber)
	if err == nil && n != int64(len(args)-2) {
		err = Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return args[2:], err
}

// openFieldList is for a command that has only a key and a list of fields.
func (c *Call) openFieldList(h *value.Hash) ([][]byte, error) {
	if err := c.openHash(h); err != nil {
		return nil, err
	}
	return parseFieldList(c.Args[2:], "ERR Number of fields must be a positive integer")
}

// A fieldEdit deletes fields, or gives them all one deadline. It is logged without conditions,
// and with only the fields that it was applied to.
type fieldEdit struct {
	removes  bool
	deadline int64
	count    int64
	event    Event // none for a removal, which has the command's own
}

func (c *Call) startRemoval() fieldEdit {
	c.logAs(wordHdel, c.Args[1])
	return fieldEdit{removes: true}
}

// startRetiming takes 0 for no deadline. One that has passed deletes the fields.
func (c *Call) startRetiming(deadline int64) fieldEdit {
	switch {
	case deadline == 0:
		c.logAs(wordHpersist, c.Args[1], wordFields, nil)
		return fieldEdit{event: eventHpersist}
	case c.isPast(deadline):
		return c.startRemoval()
	}
	c.logAs(wordHpexpireat, c.Args[1], c.number(deadline), wordFields, nil)
	return fieldEdit{deadline: deadline, event: eventHexpire}
}

// apply is for the field that the hash has just found.
func (e *fieldEdit) apply(c *Call, h *value.Hash, field []byte) error {
	e.count, c.effect = e.count+1, append(c.effect, field)
	if e.removes {
		return h.Remove()
	}
	return h.SetDeadline(e.deadline)
}

// finish stores the hash, unless nothing has changed or the edit has failed with err.
func (e *fieldEdit) finish(c *Call, h *value.Hash, err error) error {
	if e.count == 0 || err != nil {
		return err
	}
	if !e.removes {
		c.effect[len(c.effect)-int(e.count)-1] = c.number(e.count)
	}
	c.Session.Update(c.Args[1], h.Head())
	if e.event.Name != "" {
		c.announceAs(e.event)
	}
	return nil
}

// logKeptDeadline gives a field back the deadline, if any, that a logged HSET has taken.
func (c *Call) logKeptDeadline(field []byte, deadline int64) {
	if deadline != 0 {
		c.logAlso(wordHpexpireat, c.Args[1], c.number(deadline), wordFields, c.number(1), field)
	}
}

// retime gives a deadline to the fields that meet the conditions, and replies for each.
func (c *Call) retime(h *value.Hash, fields [][]byte, deadline int64, only expireConditions, otherwise int64) error {
	edit := c.startRetiming(deadline)
	c.Reply.Array(len(fields))
	err := h.SeekEach(fields, 1, func(i int, found bool) error {
		switch {
		case !found:
			c.Reply.Int(noSuchField)
			return nil
		case !only.allow(h.Deadline(), deadline):
			c.Reply.Int(otherwise)
			return nil
		case edit.removes:
			c.Reply.Int(fieldDeleted)
		default:
			c.Reply.Int(fieldChanged)
		}
		return edit.apply(c, h, fields[i])
	})
	return edit.finish(c, h, err)
}

func hexpire(clock clock) func(*Call) error {
	return func(c *Call) error {
		var h value.Hash
		if err := c.openHash(&h); err != nil {
			return err
		}
		deadline, err := c.fieldDeadline(c.Args[2], clock)
		if err != nil {
			return err
		}
		rest := c.Args[3:]
		var only expireConditions
		if !is(rest[0], "fields") {
			if only, err = parseExpireConditions(rest[:1]); err == nil {
				rest = rest[1:]
			}
		}
		fields, err := parseFieldList(rest, "ERR Parameter `numFields` should be greater than 0")
		if err != nil {
			return err
		}
		return c.retime(&h, fields, deadline, only, fieldUnchanged)
	}
}

func hpersist(c *Call) error {
	var h value.Hash
	fields, err := c.openFieldList(&h)
	if err != nil {
		return err
	}
	return c.retime(&h, fields, 0, expireConditions{xx: true}, noDeadline)
}

func httl(clock clock) func(*Call) error {
	return func(c *Call) error {
		var h value.Hash
		fields, err := c.openFieldList(&h)
		if err != nil {
			return err
		}
		origin := c.startOf(clock)
		c.Reply.Array(len(fields))
		return h.SeekEach(fields, 1, func(_ int, found bool) error {
			switch {
			case !found:
				c.Reply.Int(noSuchField)
			case h.Deadline() == 0:
				c.Reply.Int(noDeadline)
			default:
				// Unlike TTL, this rounds up.
				c.Reply.Int((h.Deadline() - origin + clock.unit - 1) / clock.unit)
			}
			return c.stream()
		})
	}
}
