package command

import (
	"math"

	"terrace/engine/value"
)

func listCommands() []Command {
	const push = Write | DenyOOM | Fast
	return inGroup("list", []Command{
		{Name: "lpush", Arity: -3, Flags: push, Keys: firstArg, KeyUse: "RW insert", Run: lpush,
			Syntax: "key element [element ...]", Summary: "Add elements at the start of a list, one after the other."},
		{Name: "rpush", Arity: -3, Flags: push, Keys: firstArg, KeyUse: "RW insert", Run: rpush,
			Syntax: "key element [element ...]", Summary: "Add elements at the end of a list."},
		{Name: "lpushx", Arity: -3, Flags: push, Keys: firstArg, KeyUse: "RW insert", Run: lpushx,
			Syntax: "key element [element ...]", Summary: "Add elements at the start of a list, if it exists."},
		{Name: "rpushx", Arity: -3, Flags: push, Keys: firstArg, KeyUse: "RW insert", Run: rpushx,
			Syntax: "key element [element ...]", Summary: "Add elements at the end of a list, if it exists."},
		{Name: "llen", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: llen,
			Syntax: "key", Summary: "Count the elements of a list."},
		{Name: "lindex", Arity: 3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: lindex,
			Syntax: "key index", Summary: "Get the element at an index."},
		{Name: "lrange", Arity: 4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: lrange,
			Syntax: "key start stop", Summary: "Get the elements from one index to another."},
		{Name: "lpos", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: lpos,
			Syntax: "key element [RANK rank] [COUNT num-matches] [MAXLEN len]", Summary: "Find the indexes of an element."},
		{Name: "lset", Arity: 4, Flags: Write | DenyOOM, Keys: firstArg, KeyUse: "RW update", Run: lset,
			Syntax: "key index element", Summary: "Replace the element at an index."},
		{Name: "linsert", Arity: 5, Flags: Write | DenyOOM, Keys: firstArg, KeyUse: "RW insert", Run: linsert,
			Syntax: "key <BEFORE|AFTER> pivot element", Summary: "Add an element beside the first occurrence of another."},
		{Name: "ltrim", Arity: 4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: ltrim,
			Syntax: "key start stop", Summary: "Keep only the elements from one index to another."},
		{Name: "lrem", Arity: 4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: lrem,
			Syntax: "key count element", Summary: "Remove occurrences of an element: the first, the last or all."},
	})
}

// openList gives an empty list for an absent key.
func (c *Call) openList(key []byte) (value.List, error) {
	h, err := c.open(key, value.TypeList)
	return c.values().List(h), err
}

func lpush(c *Call) error  { return c.push(value.Left, true) }
func rpush(c *Call) error  { return c.push(value.Right, true) }
func lpushx(c *Call) error { return c.push(value.Left, false) }
func rpushx(c *Call) error { return c.push(value.Right, false) }

func (c *Call) push(end value.End, create bool) error {
	list, err := c.openList(c.Args[1])
	if err != nil {
		return err
	}
	if create || list.Len() > 0 {
		if err := list.Push(end, c.Args[2:]...); err != nil {
			return err
		}
		c.Session.Update(c.Args[1], list.Head())
	}
	c.Reply.Int(list.Len())
	return nil
}

func llen(c *Call) error {
	list, err := c.openList(c.Args[1])
	c.Reply.Int(list.Len())
	return err
}

// parseListIndex gives the rank of an index, which counts from the end if it is negative.
func parseListIndex(arg []byte, length int64) (rank int64, inRange bool, err error) {
	if rank, err = parseInt(arg); rank < 0 {
		rank += length
	}
	return rank, err == nil && rank >= 0 && rank < length, err
}

func lindex(c *Call) error {
	list, err := c.openList(c.Args[1])
	if err != nil || list.Len() == 0 {
		c.Reply.Null()
		return err
	}
	rank, inRange, err := parseListIndex(c.Args[2], list.Len())
	if !inRange {
		c.Reply.Null()
		return err
	}
	element, err := list.At(rank)
	c.Reply.Bulk(element)
	return err
}

func lset(c *Call) error {
	list, err := c.openList(c.Args[1])
	if err != nil {
		return err
	}
	rank, inRange, err := parseListIndex(c.Args[2], list.Len())
	switch {
	case list.Len() == 0:
		return errNoSuchKey
	case err != nil:
		return err
	case !inRange:
		return Error("ERR index out of range")
	}
	if err := list.Set(rank, c.Args[3]); err != nil {
		return err
	}
	c.Session.Update(c.Args[1], list.Head())
	c.Reply.OK()
	return nil
}

// openListRange takes "key start stop".
func (c *Call) openListRange() (list value.List, from, to int64, err error) {
	start, err := parseInt(c.Args[2])
	if err != nil {
		return list, 0, 0, err
	}
	stop, err := parseInt(c.Args[3])
	if err != nil {
		return list, 0, 0, err
	}
	list, err = c.openList(c.Args[1])
	from, to = rankRange(start, stop, list.Len())
	return list, from, to, err
}

func lrange(c *Call) error {
	list, from, to, err := c.openListRange()
	if err != nil {
		return err
	}
	return c.replyElements(&list, value.Left, from, to-from)
}

func (c *Call) replyElements(list *value.List, start value.End, skip, count int64) error {
	c.Reply.Array(int(count))
	return list.Walk(start, skip, count, func(element []byte) error {
		c.Reply.Bulk(element)
		return c.stream()
	})
}

func ltrim(c *Call) error {
	list, from, to, err := c.openListRange()
	if err != nil {
		return err
	}
	if to-from < list.Len() {
		if err := list.Keep(from, to); err != nil {
			return err
		}
		c.Session.Update(c.Args[1], list.Head())
	} else if list.Len() > 0 {
		c.Session.ReportUpdate(c.Args[1]) // as Redis does
	}
	c.Reply.OK()
	return nil
}

func linsert(c *Call) error {
	after := is(c.Args[2], "after")
	if !after && !is(c.Args[2], "before") {
		return ErrSyntax
	}
	list, err := c.openList(c.Args[1])
	if err != nil || list.Len() == 0 {
		c.Reply.Int(0)
		return err
	}
	place := int64(-1)
	err = list.Search(c.Args[3], value.Left, 0, list.Len(), func(rank int64) bool {
		place = rank
		return false
	})
	if err != nil || place < 0 {
		c.Reply.Int(-1)
		return err
	}
	if after {
		place++
	}
	if err := list.Insert(place, c.Args[4]); err != nil {
		return err
	}
	c.Session.Update(c.Args[1], list.Head())
	c.Reply.Int(list.Len())
	return nil
}

// parseCountFromEnd takes a number whose sign tells from which end it counts.
func parseCountFromEnd(arg []byte) (count int64, start value.End, err error) {
	switch count, err = parseInt(arg); {
	case count == math.MinInt64:
		return 0, start, Error("ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807")
	case count < 0:
		return -count, value.Right, nil
	}
	return count, value.Left, err
}

// orAll makes a count of 0 stand for no limit.
func orAll(count int64) int64 {
	if count == 0 {
		return math.MaxInt64
	}
	return count
}

func lrem(c *Call) error {
	count, start, err := parseCountFromEnd(c.Args[2])
	if err != nil {
		return err
	}
	list, err := c.openList(c.Args[1])
	if err != nil {
		return err
	}
	removed, err := list.Remove(c.Args[3], start, orAll(count))
	if err != nil {
		return err
	}
	if removed > 0 {
		c.Session.Update(c.Args[1], list.Head())
	}
	c.Reply.Int(removed)
	return nil
}

type lposOptions struct {
	start               value.End
	rank, count, maxLen int64
	hasCount            bool
}

func parseLposOptions(args [][]byte) (o lposOptions, err error) {
	for o.rank, o.count = 1, 1; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) == 1:
			return o, ErrSyntax
		case is(args[0], "rank"):
			if o.rank, o.start, err = parseCountFromEnd(args[1]); err == nil && o.rank == 0 {
				err = Error("ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... " +
					"or use negative to start from the end of the list")
			}
		case is(args[0], "count"):
			o.count, err = parseAtLeast(args[1], 0, "ERR COUNT can't be negative")
			o.hasCount = true
		case is(args[0], "maxlen"):
			o.maxLen, err = parseAtLeast(args[1], 0, "ERR MAXLEN can't be negative")
		default:
			err = ErrSyntax
		}
	}
	return o, err
}

func lpos(c *Call) error {
	o, err := parseLposOptions(c.Args[3:])
	if err != nil {
		return err
	}
	list, err := c.openList(c.Args[1])
	if err != nil {
		return err
	}
	var header headerPlace
	if o.hasCount {
		header = c.deferHeader()
	}
	var matches int64
	var replyErr error
	err = list.Search(c.Args[2], o.start, 0, min(list.Len(), orAll(o.maxLen)), func(rank int64) bool {
		if o.rank--; o.rank > 0 {
			return true
		}
		c.Reply.Int(rank)
		matches, replyErr = matches+1, c.stream()
		return replyErr == nil && matches != o.count
	})
	switch {
	case replyErr != nil:
		return replyErr
	case o.hasCount:
		c.setArray(header, int(matches))
	case matches == 0:
		c.Reply.Null()
	}
	return err
}
