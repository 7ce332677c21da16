package command

import (
	"bytes"
	"math"
	"strconv"
	"strings"

	"terrace/codec"
	"terrace/engine/value"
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
	cursor    uint64
	pattern   []byte // nil matches all
	count     int
	typeName  []byte // nil matches all
	namesOnly bool
}

func (o *scanOptions) matches(name []byte) bool {
	return o.pattern == nil || codec.Match(o.pattern, name, false)
}

// parse takes the options of SCAN, for TypeNone, or those of a scan of that type.
func (o *scanOptions) parse(args [][]byte, of value.Type) error {
	for o.count = defaultScanCount; len(args) > 0; args = args[1:] {
		name := args[0]
		if is(name, "novalues") && of != value.TypeHash {
			return Error("ERR NOVALUES option can only be used in HSCAN")
		}
		if is(name, "noscores") && of != value.TypeZSet {
			return Error("ERR NOSCORES option can only be used in ZSCAN")
		}
		if is(name, "novalues") || is(name, "noscores") {
			o.namesOnly = true
			continue
		}
		switch args = args[1:]; {
		case len(args) == 0:
			return ErrSyntax
		case is(name, "match"):
			o.pattern = append([]byte{}, args[0]...)
		case is(name, "type") && of == value.TypeNone:
			o.typeName = append([]byte{}, args[0]...)
		case is(name, "count"):
			count, err := parseInt(args[0])
			if err != nil {
				return err
			}
			if count < 1 {
				return ErrSyntax
			}
			o.count = int(min(count, math.MaxInt32))
		default:
			return ErrSyntax
		}
	}
	return nil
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

func scan(c *Call) (err error) {
	var o scanOptions
	if o.cursor, err = parseCursor(c.Args[1]); err != nil {
		return err
	}
	if err := o.parse(c.Args[2:], value.TypeNone); err != nil {
		return err
	}
	start, n := c.deferHeader(), 0
	next, err := c.Session.Scan(o.cursor, o.count, func(key []byte, kind value.Kind) {
		if (o.typeName == nil || is(o.typeName, strings.ToLower(kind.Type().String()))) && o.matches(key) {
			c.Reply.Bulk(key)
			n++
		}
	})
	c.setScanHeader(start, next, n)
	return err
}

// scanValue is HSCAN, SSCAN or ZSCAN. walk replies with the elements that match, and
// returns their number and the next cursor.
func (c *Call) scanValue(of value.Type, walk func(h value.Head, o *scanOptions) (n int, next uint64, err error)) (err error) {
	var o scanOptions
	if o.cursor, err = parseCursor(c.Args[2]); err != nil {
		return err
	}
	h, err := c.open(c.Args[1], of)
	if err != nil {
		return err
	}
	start, n, next := c.deferHeader(), 0, uint64(0)
	if h.Exists() {
		if err = o.parse(c.Args[3:], of); err == nil {
			n, next, err = walk(h, &o)
		}
	}
	c.setScanHeader(start, next, n)
	return err
}

func (c *Call) setScanHeader(start headerPlace, next uint64, n int) {
	c.setHeader(start, func(r *codec.Reply) {
		r.Array(2)
		r.BulkInt(int64(next))
		r.Array(n)
	})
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
