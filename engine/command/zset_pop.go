package command

import "terrace/engine/value"

func zsetPopCommands() []Command {
	const use, multi = "RW access delete", "numkeys key [key ...] <MIN|MAX> [COUNT count]"
	return inGroup("sorted-set", []Command{
		{Name: "zpopmin", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: use, Run: zpop(false),
			Syntax: "key [count]", Summary: "Remove and return the members with the lowest scores."},
		{Name: "zpopmax", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: use, Run: zpop(true),
			Syntax: "key [count]", Summary: "Remove and return the members with the highest scores."},
		{Name: "zmpop", Arity: -4, Flags: Write, KeyCountAt: 1, KeyUse: use, Run: zmpop,
			Syntax: multi, Summary: "Pop from the first sorted set that has members."},
		{Name: "bzpopmin", Arity: -3, Flags: Write | Blocking | Fast, Keys: allButLast, KeyUse: use, Run: bzpop(false),
			Syntax: "key [key ...] timeout", Summary: "Pop the lowest member of the first sorted set that has one, or wait for one."},
		{Name: "bzpopmax", Arity: -3, Flags: Write | Blocking | Fast, Keys: allButLast, KeyUse: use, Run: bzpop(true),
			Syntax: "key [key ...] timeout", Summary: "Pop the highest member of the first sorted set that has one, or wait for one."},
		{Name: "bzmpop", Arity: -5, Flags: Write | Blocking, KeyCountAt: 2, KeyUse: use, Run: bzmpop,
			Syntax: "timeout " + multi, Summary: "Pop from the first sorted set that has members, or wait for some."},
	})
}

var (
	wordZpopmin = []byte("ZPOPMIN")
	wordZpopmax = []byte("ZPOPMAX")
)

func zpopWord(highest bool) []byte {
	if highest {
		return wordZpopmax
	}
	return wordZpopmin
}

// popScored removes up to count members, and replies with an array of them. A key that is
// to be named comes first in that array.
func (c *Call) popScored(key []byte, h value.Head, highest bool, count int64, l scoredLayout, nameKey bool) error {
	z := c.values().ZSet(h)
	r := value.ZRange{To: z.Len(), Reverse: highest}.Limit(0, count)
	if c.Reply.Array(l.elements(r.Len()) + countTrue(nameKey)); nameKey {
		c.Reply.Bulk(key)
	}
	if err := c.replyMembers(&z, r, l); err != nil {
		return err
	}
	err := c.removeRange(key, &z, r)
	c.announceAs(zpopEvent(highest))
	return err
}

func zpop(highest bool) func(*Call) error {
	return func(c *Call) (err error) {
		count, layout := int64(1), flatScores
		if len(c.Args) > 3 {
			return ErrSyntax
		}
		if len(c.Args) == 3 {
			if count, err = parseAtLeast(c.Args[2], 0, errNotPositive); err != nil {
				return err
			}
			layout = c.layoutFor(true)
		}
		h, err := c.open(c.Args[1], value.TypeZSet)
		if err != nil {
			return err
		}
		return c.popScored(c.Args[1], h, highest, count, layout, false)
	}
}

func bzpop(highest bool) func(*Call) error {
	return func(c *Call) error {
		last := len(c.Args) - 1
		timeout, err := c.parseTimeout(c.Args[last])
		if err != nil {
			return err
		}
		key, h, err := c.firstToPop(c.Args[1:last], value.TypeZSet)
		if err != nil {
			return err
		}
		if !h.Exists() {
			return c.block(c.Args[1:last], timeout, holds(value.TypeZSet))
		}
		c.logAs(zpopWord(highest), key)
		return c.popScored(key, h, highest, 1, flatScores, true)
	}
}

func zmpop(c *Call) error {
	keys, highest, count, err := parseMultiPop(c.Args[1:], "min", "max")
	if err != nil {
		return err
	}
	found, err := c.popFirstZSet(keys, highest, count)
	if !found {
		c.Reply.NullArray()
	}
	return err
}

func bzmpop(c *Call) error {
	keys, highest, count, err := parseMultiPop(c.Args[2:], "min", "max")
	if err != nil {
		return err
	}
	timeout, err := c.parseTimeout(c.Args[1])
	if err != nil {
		return err
	}
	if found, err := c.popFirstZSet(keys, highest, count); found || err != nil {
		return err
	}
	return c.block(keys, timeout, holds(value.TypeZSet))
}

// popFirstZSet replies only if it finds a set.
func (c *Call) popFirstZSet(keys [][]byte, highest bool, count int64) (found bool, err error) {
	key, h, err := c.firstToPop(keys, value.TypeZSet)
	if err != nil || !h.Exists() {
		return false, err
	}
	c.logAs(zpopWord(highest), key, c.number(count))
	c.Reply.Array(2)
	c.Reply.Bulk(key)
	return true, c.popScored(key, h, highest, count, nestedScores, false)
}
