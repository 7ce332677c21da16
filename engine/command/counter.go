package command

import (
	"math"
	"math/big"
	"strconv"

	"terrace/engine/value"
)

func counterCommands() []Command {
	const flags, use = Write | DenyOOM | Fast, "RW access update"
	return inGroup("string", []Command{
		{Name: "incr", Arity: 2, Flags: flags, Keys: firstArg, KeyUse: use, Run: incr,
			Syntax: "key", Summary: "Add 1 to an integer, which starts at 0."},
		{Name: "decr", Arity: 2, Flags: flags, Keys: firstArg, KeyUse: use, Run: decr,
			Syntax: "key", Summary: "Take 1 from an integer, which starts at 0."},
		{Name: "incrby", Arity: 3, Flags: flags, Keys: firstArg, KeyUse: use, Run: incrby,
			Syntax: "key increment", Summary: "Add to an integer, which starts at 0."},
		{Name: "decrby", Arity: 3, Flags: flags, Keys: firstArg, KeyUse: use, Run: decrby,
			Syntax: "key decrement", Summary: "Take from an integer, which starts at 0."},
		{Name: "incrbyfloat", Arity: 3, Flags: flags, Keys: firstArg, KeyUse: use, Run: incrbyfloat,
			Syntax: "key increment", Summary: "Add to a floating-point number, which starts at 0."},
	})
}

func incr(c *Call) error { return c.addInt(1) }
func decr(c *Call) error { return c.addInt(-1) }

func incrby(c *Call) error {
	delta, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	return c.addInt(delta)
}

func decrby(c *Call) error {
	delta, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if delta == math.MinInt64 {
		return Error("ERR decrement would overflow")
	}
	return c.addInt(-delta)
}

func (c *Call) addInt(delta int64) error {
	key := c.Args[1]
	h, err := c.open(key, value.TypeString)
	var old int64
	if h.Kind == value.StringPaged {
		return ErrNotInteger
	} else if h.Exists() {
		old, err = parseInt(h.Value)
	}
	if err != nil {
		return err
	}
	sum, err := addInts(old, delta)
	if err != nil {
		return err
	}
	c.scratch = strconv.AppendInt(c.scratch[:0], sum, 10)
	c.store(key, value.Head{Kind: value.StringInt, ExpireAt: h.ExpireAt, Value: c.scratch}, c.scratch)
	c.Reply.Int(sum)
	return nil
}

func addInts(old, delta int64) (int64, error) {
	sum := old + delta
	if (sum < old) != (delta < 0) {
		return 0, Error("ERR increment or decrement would overflow")
	}
	return sum, nil
}

func incrbyfloat(c *Call) error {
	key := c.Args[1]
	h, err := c.open(key, value.TypeString)
	old := new(big.Float)
	if h.Kind == value.StringPaged {
		return errNotFloat
	} else if h.Exists() {
		old, err = parseLongDouble(h.Value)
	}
	if err != nil {
		return err
	}
	delta, err := parseLongDouble(c.Args[2])
	if err != nil {
		return err
	}
	sum, finite := addLongDoubles(old, delta)
	if !finite {
		return Error("ERR increment would produce NaN or Infinity")
	}
	// Redis keeps the result as text even if it is a whole number.
	text := formatLongDouble(sum)
	c.store(key, value.Head{Kind: textKind(text), ExpireAt: h.ExpireAt, Value: text}, text)
	c.Reply.Bulk(text)
	return nil
}
