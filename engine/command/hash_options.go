package command

import (
	"math"
	"strings"

	"terrace/engine/value"
)

// hashOptionCommands are from Redis 8.
func hashOptionCommands() []Command {
	const times = "EX seconds|PX milliseconds|EXAT unix-seconds|PXAT unix-milliseconds"
	return inGroup("hash", []Command{
		{Name: "hgetdel", Arity: -5, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access delete", Run: hgetdel,
			Syntax: "key " + fieldList, Summary: "Get the values of fields, and delete them."},
		{Name: "hgetex", Arity: -5, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access update", Run: hgetex,
			Syntax: "key [" + times + "|PERSIST] " + fieldList, Summary: "Get the values of fields, and change when they expire."},
		{Name: "hsetex", Arity: -6, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW update", Run: hsetex,
			Syntax:  "key [FNX|FXX] [" + times + "|KEEPTTL] FIELDS numfields field value [field value ...]",
			Summary: "Set fields and when they expire, perhaps only if none or all of them exist."},
	})
}

type fieldOptions struct {
	fields   [][]byte // for HSETEX, with their values
	deadline int64
	noTime   bool // PERSIST or KEEPTTL
	fnx, fxx bool
}

// parseFieldOptions takes options before and after the fields. There are width arguments for
// each field, and noTime is the option that may stand in place of a time.
func (c *Call) parseFieldOptions(width int, noTime string) (o fieldOptions, err error) {
	for args := c.Args[2:]; len(args) > 0 && err == nil; {
		arg := args[0]
		args = args[1:]
		switch clock, isTime := clockOption(arg); {
		case is(arg, "fields"):
			args, err = o.takeFields(c, args, width)
		case (isTime || is(arg, noTime)) && (o.deadline != 0 || o.noTime):
			err = Error("ERR Only one of EX, PX, EXAT, PXAT or " + strings.ToUpper(noTime) + " arguments can be specified")
		case is(arg, noTime):
			o.noTime = true
		case isTime && len(args) == 0:
			err = Error("ERR missing expire time")
		case isTime:
			o.deadline, err = c.fieldDeadline(args[0], clock)
			args = args[1:]
		case width == 1 || !is(arg, "fnx") && !is(arg, "fxx"):
			err = Error("ERR unknown argument: " + string(clip(arg, maxQuoted)))
		case o.fnx || o.fxx:
			err = Error("ERR Only one of FXX or FNX arguments can be specified")
		default:
			o.fnx, o.fxx = is(arg, "fnx"), is(arg, "fxx")
		}
	}
	// The arity leaves no room for options alone, so there are fields.
	return o, err
}

func (o *fieldOptions) takeFields(c *Call, args [][]byte, width int) (rest [][]byte, err error) {
	if o.fields != nil {
		return nil, Error("ERR FIELDS keyword specified multiple times")
	}
	if len(args) == 0 {
		return nil, c.Last.WrongArity()
	}
	n, err := parseInt(args[0])
	if err != nil || n < 1 || n > math.MaxInt32 {
		return nil, Error("ERR invalid number of fields")
	}
	if n *= int64(width); n >= int64(len(args)) {
		return nil, Error("ERR wrong number of arguments")
	}
	o.fields = args[1:][:n]
	return args[1+n:], nil
}

// replyAndEdit replies with the values of fields, and applies an edit to each.
func (c *Call) replyAndEdit(h *value.Hash, fields [][]byte, edit fieldEdit) error {
	c.Reply.Array(len(fields))
	err := h.SeekEach(fields, 1, func(i int, found bool) error {
		if err := c.replyField(h, found); err != nil || !found || !edit.removes && h.Deadline() == edit.deadline {
			return err
		}
		return edit.apply(c, h, fields[i])
	})
	return edit.finish(c, h, err)
}

func hgetdel(c *Call) error {
	var h value.Hash
	fields, err := c.openFieldList(&h)
	if err != nil {
		return err
	}
	return c.replyAndEdit(&h, fields, c.startRemoval())
}

func hgetex(c *Call) error {
	var h value.Hash
	if err := c.openHash(&h); err != nil {
		return err
	}
	o, err := c.parseFieldOptions(1, "persist")
	if err != nil {
		return err
	}
	if o.deadline == 0 && !o.noTime {
		return c.replyFields(&h, o.fields)
	}
	return c.replyAndEdit(&h, o.fields, c.startRetiming(o.deadline))
}

func hsetex(c *Call) error {
	o, err := c.parseFieldOptions(2, "keepttl")
	if err != nil {
		return err
	}
	var h value.Hash
	if err := c.openHash(&h); err != nil {
		return err
	}
	allowed := true
	if o.fnx || o.fxx {
		err = h.SeekAnyOrder(o.fields, 2, func(_ int, found bool) error {
			allowed = allowed && found == o.fxx
			return nil
		})
	}
	if c.replyBool(allowed); !allowed || err != nil {
		return err
	}
	if o.deadline != 0 && c.isPast(o.deadline) {
		removed, err := c.removeFields(&h, o.fields, 2)
		if removed > 0 {
			c.announceAs(eventHset, eventHexpire, eventHexpired)
		}
		return err
	}

	key := c.Args[1]
	c.logAs(wordHset, key)
	if c.effect = append(c.effect, o.fields...); o.deadline != 0 {
		c.logAlso(wordHpexpireat, key, c.number(o.deadline), wordFields, c.number(int64(len(o.fields)/2)))
		for i := 0; i < len(o.fields); i += 2 {
			c.effect = append(c.effect, o.fields[i])
		}
	}
	_, err = h.PutAll(o.fields, func(field []byte, old int64) int64 {
		if !o.noTime {
			return o.deadline
		}
		c.logKeptDeadline(field, old)
		return old
	})
	if err != nil {
		return err
	}
	if c.Session.Update(key, h.Head()); o.deadline != 0 {
		c.announceAs(eventHset, eventHexpire)
	}
	return nil
}
