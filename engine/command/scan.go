package command

import (
	"bytes"
	"math"
	"strconv"

	"terrace/codec"
	"terrace/engine"
)

func scanCommands() []Command {
	return inGroup("generic", []Command{
		{Name: "scan", Arity: -2, Flags: ReadOnly | Barrier, Run: scan,
			Syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]", Summary: "Walk through the keys, a few at each call."},
		{Name: "keys", Arity: 2, Flags: ReadOnly | Dangerous | Barrier, Run: keys,
			Syntax: "pattern", Summary: "List the keys that match a pattern. It reads every key on disk."},
		{Name: "randomkey", Arity: 1, Flags: ReadOnly | Barrier, Run: randomkey,
			Summary: "Pick a key at random."},
	})
}

const defaultScanCount = 10

type scanOptions struct {
	pattern  []byte
	count    int
	typeName []byte
	anyType  bool
}

func parseScanOptions(args [][]byte) (scanOptions, error) {
	o := scanOptions{pattern: []byte("*"), count: defaultScanCount, anyType: true}
	for ; len(args) > 0; args = args[2:] {
		switch name := args[0]; {
		case is(name, "novalues"):
			return o, Error("ERR NOVALUES option can only be used in HSCAN")
		case len(args) < 2:
			return o, ErrSyntax
		case is(name, "match"):
			o.pattern = args[1]
		case is(name, "type"):
			o.typeName, o.anyType = args[1], false
		case is(name, "count"):
			count, err := parseInt(args[1])
			if err != nil {
				return o, err
			}
			if count < 1 {
				return o, ErrSyntax
			}
			o.count = int(min(count, math.MaxInt32))
		default:
			return o, ErrSyntax
		}
	}
	return o, nil
}

// parseCursor is as lenient as C's strtoul, which Redis uses here.
func parseCursor(arg []byte) (uint64, error) {
	digits := bytes.TrimPrefix(bytes.TrimLeft(arg, " \t\n\v\f\r"), []byte("+"))
	cursor, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return 0, Error("ERR invalid cursor")
	}
	return cursor, nil
}

func scan(c *Call) error {
	cursor, err := parseCursor(c.Args[1])
	if err != nil {
		return err
	}
	o, err := parseScanOptions(c.Args[2:])
	if err != nil {
		return err
	}
	// The reply starts with the cursor and the count, which are known last.
	found, n := codec.Reply{Buf: c.scratch[:0]}, 0
	next, err := c.Session.Scan(cursor, o.count, func(key []byte, kind engine.Kind) {
		if (o.anyType || is(o.typeName, kind.Type())) && codec.Match(o.pattern, key, false) {
			found.Bulk(key)
			n++
		}
	})
	c.scratch = found.Buf
	c.Reply.Array(2)
	c.Reply.BulkString(strconv.FormatUint(next, 10))
	c.Reply.Array(n)
	c.Reply.Buf = append(c.Reply.Buf, found.Buf...)
	return err
}

func keys(c *Call) error {
	return c.Session.Keys(matcher(c.Args[1]), c.Reply.Array, func(key []byte) error {
		c.Reply.Bulk(key)
		return c.stream()
	})
}

func randomkey(c *Call) error {
	key, found, err := c.Session.RandomKey()
	if found {
		c.Reply.Bulk(key)
	} else {
		c.Reply.Null()
	}
	return err
}
