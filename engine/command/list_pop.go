package command

import (
	"bytes"
	"time"

	"terrace/engine/value"
)

func listPopCommands() []Command {
	const pop, move = "RW access delete", "RW access delete, RW insert"
	return inGroup("list", []Command{
		{Name: "lpop", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: pop, Run: lpop,
			Syntax: "key [count]", Summary: "Take elements from the start of a list."},
		{Name: "rpop", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: pop, Run: rpop,
			Syntax: "key [count]", Summary: "Take elements from the end of a list."},
		{Name: "blpop", Arity: -3, Flags: Write | Blocking, Keys: allButLast, KeyUse: pop, Run: blpop,
			Syntax: "key [key ...] timeout", Summary: "Take the first element of the first list that exists, or wait for one."},
		{Name: "brpop", Arity: -3, Flags: Write | Blocking, Keys: allButLast, KeyUse: pop, Run: brpop,
			Syntax: "key [key ...] timeout", Summary: "Take the last element of the first list that exists, or wait for one."},
		{Name: "lmpop", Arity: -4, Flags: Write, KeyCountAt: 1, KeyUse: pop, Run: lmpop,
			Syntax: "numkeys key [key ...] <LEFT|RIGHT> [COUNT count]", Summary: "Take elements from the first list that exists."},
		{Name: "blmpop", Arity: -5, Flags: Write | Blocking, KeyCountAt: 2, KeyUse: pop, Run: blmpop,
			Syntax:  "timeout numkeys key [key ...] <LEFT|RIGHT> [COUNT count]",
			Summary: "Take elements from the first list that exists, or wait for one."},
		{Name: "lmove", Arity: 5, Flags: Write | DenyOOM, Keys: twoArgs, KeyUse: move, Run: lmove,
			Syntax: "source destination <LEFT|RIGHT> <LEFT|RIGHT>", Summary: "Move an element from an end of one list to an end of another."},
		{Name: "blmove", Arity: 6, Flags: Write | DenyOOM | Blocking, Keys: twoArgs, KeyUse: move, Run: lmove,
			Syntax:  "source destination <LEFT|RIGHT> <LEFT|RIGHT> timeout",
			Summary: "Move an element from an end of one list to an end of another, or wait for one."},
		{Name: "rpoplpush", Arity: 3, Flags: Write | DenyOOM, Keys: twoArgs, KeyUse: move, Run: rpoplpush,
			Syntax: "source destination", Summary: "Move the last element of one list to the start of another."},
		{Name: "brpoplpush", Arity: 4, Flags: Write | DenyOOM | Blocking, Keys: twoArgs, KeyUse: move, Run: rpoplpush,
			Syntax: "source destination timeout", Summary: "Move the last element of one list to the start of another, or wait for one."},
	})
}

var (
	wordLpop      = []byte("LPOP")
	wordRpop      = []byte("RPOP")
	wordLmove     = []byte("LMOVE")
	wordRpoplpush = []byte("RPOPLPUSH")
)

func popWord(end value.End) []byte {
	if end == value.Right {
		return wordRpop
	}
	return wordLpop
}

func lpop(c *Call) error { return c.popList(value.Left) }
func rpop(c *Call) error { return c.popList(value.Right) }

func (c *Call) popList(end value.End) (err error) {
	if len(c.Args) > 3 {
		return c.Last.WrongArity()
	}
	key, count, hasCount := c.Args[1], int64(0), len(c.Args) == 3
	if hasCount {
		if count, err = parseAtLeast(c.Args[2], 0, errNotPositive); err != nil {
			return err
		}
	}
	h, err := c.open(key, value.TypeList)
	switch {
	case h.Exists() && hasCount:
		_, err = c.popElements(key, h, end, count)
	case h.Exists():
		err = c.popElement(key, h, end)
	case hasCount:
		c.Reply.NullArray()
	default:
		c.Reply.Null()
	}
	return err
}

func (c *Call) popElement(key []byte, h value.Head, end value.End) error {
	list := c.values().List(h)
	element, err := list.Pop(end)
	if err != nil {
		return err
	}
	c.Session.Update(key, list.Head())
	c.announceAs(popEvent(end))
	c.Reply.Bulk(element)
	return nil
}

func (c *Call) popElements(key []byte, h value.Head, end value.End, count int64) (popped int64, err error) {
	list := c.values().List(h)
	count = min(count, list.Len())
	if err := c.replyElements(&list, end, 0, count); err != nil || count == 0 {
		return 0, err
	}
	from, to := count, list.Len()
	if end == value.Right {
		from, to = 0, to-count
	}
	if err := list.Keep(from, to); err != nil {
		return 0, err
	}
	c.Session.Update(key, list.Head())
	c.announceAs(popEvent(end))
	return count, nil
}

func blpop(c *Call) error { return c.popListOrBlock(value.Left) }
func brpop(c *Call) error { return c.popListOrBlock(value.Right) }

func (c *Call) popListOrBlock(end value.End) error {
	keys := c.Args[1 : len(c.Args)-1]
	timeout, err := c.parseTimeout(c.Args[len(c.Args)-1])
	if err != nil {
		return err
	}
	key, h, err := c.firstToPop(keys, value.TypeList)
	if !h.Exists() {
		return c.awaitList(keys, timeout, err)
	}
	c.logAs(popWord(end), key)
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	return c.popElement(key, h, end)
}

// awaitList ends a command that has found no list, unless that was because of an error.
func (c *Call) awaitList(keys [][]byte, timeout time.Duration, err error) error {
	if err != nil {
		return err
	}
	return c.block(keys, timeout, holds(value.TypeList))
}

func lmpop(c *Call) error  { return c.popFirstList(nil, c.Args[1:]) }
func blmpop(c *Call) error { return c.popFirstList(c.Args[1:2], c.Args[2:]) }

// parseOptionalTimeout takes the timeout of a command's blocking form, or no arguments.
func (c *Call) parseOptionalTimeout(args [][]byte) (time.Duration, error) {
	if len(args) == 0 {
		return 0, nil
	}
	return c.parseTimeout(args[0])
}

func (c *Call) popFirstList(timeoutArg, args [][]byte) error {
	keys, isRight, count, err := parseMultiPop(args, "left", "right")
	if err != nil {
		return err
	}
	timeout, err := c.parseOptionalTimeout(timeoutArg)
	if err != nil {
		return err
	}
	key, h, err := c.firstToPop(keys, value.TypeList)
	switch {
	case h.Exists():
	case len(timeoutArg) > 0:
		return c.awaitList(keys, timeout, err)
	default:
		c.Reply.NullArray()
		return err
	}
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	popped, err := c.popElements(key, h, value.End(isRight), count)
	c.logAs(popWord(value.End(isRight)), key, c.number(popped))
	return err
}

func lmove(c *Call) error {
	for _, arg := range c.Args[3:5] {
		if !is(arg, "left") && !is(arg, "right") {
			return ErrSyntax
		}
	}
	c.logAs(wordLmove, c.Args[1], c.Args[2], c.Args[3], c.Args[4])
	return c.moveElement(value.End(is(c.Args[3], "right")), value.End(is(c.Args[4], "right")), c.Args[5:])
}

func rpoplpush(c *Call) error {
	c.logAs(wordRpoplpush, c.Args[1], c.Args[2])
	return c.moveElement(value.Right, value.Left, c.Args[3:])
}

func (c *Call) moveElement(from, to value.End, timeoutArg [][]byte) error {
	timeout, err := c.parseOptionalTimeout(timeoutArg)
	if err != nil {
		return err
	}
	sourceKey, h, err := c.firstToPop(c.Args[1:2], value.TypeList)
	switch {
	case h.Exists():
	case len(timeoutArg) > 0 && c.CanWait():
		return c.awaitList(c.Args[1:2], timeout, err)
	default:
		c.Reply.Null()
		return err
	}
	source := c.values().List(h)
	targetKey, target := c.Args[2], &source
	if !bytes.Equal(sourceKey, targetKey) {
		other, err := c.openList(targetKey)
		if target = &other; err != nil {
			return err
		}
	}
	element, err := source.Pop(from)
	if err != nil {
		return err
	}
	if err := target.Push(to, element); err != nil {
		return err
	}
	c.Session.Update(targetKey, target.Head())
	if c.announceAs(pushEvent(to)); target != &source {
		c.Session.Update(sourceKey, source.Head())
	}
	c.announceAs(popEvent(from))
	c.Reply.Bulk(element)
	return nil
}
