package command

import (
	"bytes"
	"slices"

	"terrace/engine/value"
)

func setCommands() []Command {
	return inGroup("set", []Command{
		{Name: "sadd", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW insert", Run: sadd,
			Syntax: "key member [member ...]", Summary: "Add members to a set, and count the new ones."},
		{Name: "srem", Arity: -3, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW delete", Run: srem,
			Syntax: "key member [member ...]", Summary: "Remove members from a set, and count those that were there."},
		{Name: "scard", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: scard,
			Syntax: "key", Summary: "Count the members of a set."},
		{Name: "sismember", Arity: 3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: sismember,
			Syntax: "key member", Summary: "Tell whether a set has a member."},
		{Name: "smismember", Arity: -3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: smismember,
			Syntax: "key member [member ...]", Summary: "Tell, for each member, whether a set has it."},
		{Name: "smembers", Arity: 2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: smembers,
			Syntax: "key", Summary: "List the members of a set."},
		{Name: "smove", Arity: 4, Flags: Write | Fast, Keys: twoArgs, KeyUse: "RW access delete, RW insert", Run: smove,
			Syntax: "source destination member", Summary: "Move a member from one set to another."},
		{Name: "spop", Arity: -2, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access delete", Run: spop,
			Syntax: "key [count]", Summary: "Remove random members from a set, and return them."},
		{Name: "srandmember", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: srandmember,
			Syntax: "key [count]", Summary: "Pick random members of a set. A negative count allows repeats."},
		{Name: "sscan", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: sscan,
			Syntax: "key cursor [MATCH pattern] [COUNT count]", Summary: "Walk through a set, a few members at each call."},
	})
}

var wordSrem = []byte("SREM")

func (c *Call) openSet(key []byte) (value.Set, error) {
	h, err := c.open(key, value.TypeSet)
	if err != nil {
		return value.Set{}, err
	}
	return c.values().Set(h), nil
}

func sadd(c *Call) error {
	h, err := c.open(c.Args[1], value.TypeSet)
	if err != nil {
		return err
	}
	set := c.values().Set(h)
	added, err := set.Add(c.Args[2:]...)
	if err != nil {
		return err
	}
	// Many members change the form even if none is new.
	if edited := set.Head(); added > 0 || edited.Kind != h.Kind {
		c.storeEdit(c.Args[1], edited, added > 0)
	}
	return c.replyCount(added, nil)
}

func srem(c *Call) error {
	set, err := c.openSet(c.Args[1])
	if err != nil {
		return err
	}
	removed, err := set.Remove(c.Args[2:]...)
	if err == nil && removed > 0 {
		c.Session.Update(c.Args[1], set.Head())
	}
	return c.replyCount(removed, err)
}

func scard(c *Call) error {
	set, err := c.openSet(c.Args[1])
	c.Reply.Int(set.Len())
	return err
}

func sismember(c *Call) error {
	set, err := c.openSet(c.Args[1])
	if err != nil {
		return err
	}
	found, err := set.Contains(c.Args[2])
	c.replyBool(found)
	return err
}

func smismember(c *Call) error {
	set, err := c.openSet(c.Args[1])
	if err != nil {
		return err
	}
	c.Reply.Array(len(c.Args) - 2)
	for members := range slices.Chunk(c.Args[2:], pickBatch) {
		set.Expect(members)
		for _, member := range members {
			found, err := set.Contains(member)
			if err != nil {
				return err
			}
			c.replyBool(found)
		}
	}
	return nil
}

func smembers(c *Call) error {
	set, err := c.openSet(c.Args[1])
	if err != nil {
		return err
	}
	return c.replySet(&set)
}

func (c *Call) replySet(set *value.Set) error {
	c.Reply.Set(int(set.Len()))
	return set.Each(c.streamMember)
}

func (c *Call) streamMember(member []byte) error {
	c.Reply.Bulk(member)
	return c.stream()
}

func smove(c *Call) error {
	from, to, member := c.Args[1], c.Args[2], c.Args[3:]
	source, err := c.openSet(from)
	if err != nil || source.Len() == 0 {
		return c.replyCount(0, err)
	}
	destination, err := c.openSet(to)
	if err != nil {
		return err
	}
	if bytes.Equal(from, to) {
		found, err := source.Contains(member[0])
		c.replyBool(found)
		return err
	}
	destination.Expect(member)
	if removed, err := source.Remove(member...); err != nil || removed == 0 {
		return c.replyCount(0, err)
	}
	// Even a member that is there already can change the destination's form.
	added, err := destination.Add(member...)
	if err != nil {
		return err
	}
	c.Session.Update(from, source.Head())
	c.announceAs(eventSrem)
	c.storeEdit(to, destination.Head(), added > 0)
	return c.replyCount(1, nil)
}

func spop(c *Call) (err error) {
	key, request := c.Args[1], randomRequest{count: 1, single: len(c.Args) == 2}
	if len(c.Args) > 3 {
		return ErrSyntax
	}
	if !request.single {
		if request.count, err = parseAtLeast(c.Args[2], 0, errNotPositive); err != nil {
			return err
		}
	}
	set, err := c.openSet(key)
	switch {
	case err != nil:
		return err
	case request.single && set.Len() == 0:
		c.Reply.Null()
		return nil
	case request.count == 0 || set.Len() == 0:
		c.Reply.Set(0)
		return nil
	case request.single:
	case request.count >= set.Len():
		if err := c.replySet(&set); err != nil {
			return err
		}
		c.logAs(wordDel, key)
		if _, err = c.Session.Delete(key); err == nil {
			c.announceAs(eventSpop)
		}
		return err
	default:
		c.Reply.Set(int(request.count))
	}
	c.logAs(wordSrem, key)
	if err := c.popMembers(&set, request); err != nil {
		return err
	}
	c.Session.Update(key, set.Head())
	return nil
}

// popMembers replies with random members as it removes them, and adds them to the effect.
func (c *Call) popMembers(set *value.Set, request randomRequest) error {
	length := set.Len()
	picks := c.pickRanks(request, length)
	for ranks := picks.next(); len(ranks) > 0; ranks = picks.next() {
		// The ranks are those before any removal. Earlier batches lie wholly below this one.
		for i := range ranks {
			ranks[i] -= length - set.Len()
		}
		set.ExpectRanks(ranks)
		for i, rank := range ranks {
			for _, gone := range ranks[:i] {
				if gone < ranks[i] {
					rank--
				}
			}
			member, err := set.RemoveAt(rank)
			if err != nil {
				return err
			}
			c.effect = append(c.effect, member)
			if err := c.streamMember(member); err != nil {
				return err
			}
		}
	}
	// Redis makes a new set of what remains, when that is little.
	if set.Len() > 0 && set.Len()*5 <= request.count {
		return set.Shrink()
	}
	return nil
}

func srandmember(c *Call) error {
	request, err := parseRandom(c.Args[2:], "")
	if err != nil {
		return err
	}
	set, err := c.openSet(c.Args[1])
	if err != nil {
		return err
	}
	picks := c.pickRanks(request, set.Len())
	c.openPicks(request, int(picks.total))
	if !request.repeats && picks.total == set.Len() {
		return set.Each(c.streamMember)
	}
	for ranks := picks.next(); len(ranks) > 0; ranks = picks.next() {
		set.ExpectRanks(ranks)
		for _, rank := range ranks {
			member, err := set.At(rank)
			if err == nil {
				err = c.streamMember(member)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func sscan(c *Call) error {
	return c.scanValue(value.TypeSet, func(h value.Head, o *scanOptions) (n int, next uint64, err error) {
		set := c.values().Set(h)
		next, err = set.Scan(o.cursor, o.count, func(member []byte) error {
			if !o.matches(member) {
				return nil
			}
			n++
			return c.streamMember(member)
		})
		return n, next, err
	})
}
