package command

import (
	"math"
	"strconv"

	"terrace/codec"
	"terrace/engine/value"
)

func zsetCommands() []Command {
	return inGroup("sorted-set", []Command{
		{Name: "zadd", Arity: -4, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW update", Run: zadd,
			Syntax: "key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]", Summary: "Add members to a sorted set, or change their scores."},
		{Name: "zincrby", Arity: 4, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW access update", Run: zincrby,
			Syntax: "key increment member", Summary: "Add to a member's score, which starts at 0."},
		{Name: "zrem", Arity: -3, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW delete", Run: zrem,
			Syntax: "key member [member ...]", Summary: "Remove members from a sorted set."},
		{Name: "zcard", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: zcard,
			Syntax: "key", Summary: "Count the members of a sorted set."},
		{Name: "zscore", Arity: 3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zscore,
			Syntax: "key member", Summary: "Get a member's score."},
		{Name: "zmscore", Arity: -3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zmscore,
			Syntax: "key member [member ...]", Summary: "Get the scores of several members."},
		{Name: "zrank", Arity: -3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zrank(false),
			Syntax: "key member [WITHSCORE]", Summary: "Count the members that come before one."},
		{Name: "zrevrank", Arity: -3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zrank(true),
			Syntax: "key member [WITHSCORE]", Summary: "Count the members that come after one."},
		{Name: "zrandmember", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrandmember,
			Syntax: "key [count [WITHSCORES]]", Summary: "Pick members of a sorted set at random. A negative count allows repeats."},
		{Name: "zscan", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zscan,
			Syntax: "key cursor [MATCH pattern] [COUNT count] [NOSCORES]", Summary: "Walk through a sorted set, a few members at each call."},
	})
}

// zsetEditBatch is how many members' pages an edit reads together. Each may need two at once.
const zsetEditBatch = 32

func (c *Call) openZSet(key []byte) (value.ZSet, error) {
	h, err := c.open(key, value.TypeZSet)
	return c.values().ZSet(h), err
}

// storeBuiltZSet ends a STORE command.
func (c *Call) storeBuiltZSet(key []byte, b *value.ZSetBuilder) error {
	z, err := b.Finish()
	if err != nil {
		return err
	}
	c.Reply.Int(z.Len())
	return c.storeResult(key, z.Head())
}

// A scoredLayout is how a reply shows members.
type scoredLayout uint8

const (
	membersOnly scoredLayout = iota
	flatScores
	nestedScores
)

// layoutFor returns the layout of most commands.
func (c *Call) layoutFor(withScores bool) scoredLayout {
	switch {
	case !withScores:
		return membersOnly
	case c.Reply.RESP3:
		return nestedScores
	}
	return flatScores
}

func (l scoredLayout) elements(members int64) int {
	if l == flatScores {
		members *= 2
	}
	return int(members)
}

// replyMembers gives the elements for a range, after a header that the caller has written.
func (c *Call) replyMembers(z *value.ZSet, r value.ZRange, l scoredLayout) error {
	return z.Walk(r, l != membersOnly, func(member []byte, score float64) error {
		return c.streamScored(member, score, l)
	})
}

type zaddOptions struct {
	value.ZAddOptions
	countUpdates bool
}

// parse returns the arguments that follow the options.
func (o *zaddOptions) parse(args [][]byte) [][]byte {
	for ; len(args) > 0; args = args[1:] {
		switch word := args[0]; {
		case is(word, "nx"):
			o.OnlyNew = true
		case is(word, "xx"):
			o.OnlyExisting = true
		case is(word, "gt"):
			o.OnlyGreater = true
		case is(word, "lt"):
			o.OnlyLess = true
		case is(word, "ch"):
			o.countUpdates = true
		case is(word, "incr"):
			o.Increment = true
		default:
			return args
		}
	}
	return nil
}

type scoredMember struct {
	score  float64
	member []byte
}

func zadd(c *Call) error { return c.zadd(zaddOptions{}) }

func zincrby(c *Call) error {
	return c.zadd(zaddOptions{ZAddOptions: value.ZAddOptions{Increment: true}})
}

func (c *Call) zadd(o zaddOptions) error {
	args := o.parse(c.Args[2:])
	switch {
	case len(args) == 0 || len(args)%2 != 0:
		return ErrSyntax
	case o.OnlyNew && o.OnlyExisting:
		return Error("ERR XX and NX options at the same time are not compatible")
	case countTrue(o.OnlyNew, o.OnlyGreater, o.OnlyLess) > 1:
		return Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case o.Increment && len(args) > 2:
		return Error("ERR INCR option supports a single increment-element pair")
	}
	var buffer [10]scoredMember
	members := buffer[:0]
	for ; len(args) > 0; args = args[2:] {
		score, ok := codec.ParseDouble(args[0])
		if !ok {
			return errNotFloat
		}
		members = append(members, scoredMember{score, args[1]})
	}
	return c.addScored(c.Args[1], members, o)
}

// addScored is ZADD after its arguments are checked.
func (c *Call) addScored(key []byte, members []scoredMember, o zaddOptions) error {
	z, err := c.openZSet(key)
	if err != nil {
		return err
	}
	converted, err := z.Reserve(len(members))
	if err != nil {
		return err
	}
	var (
		outcomes [value.ZAdded + 1]int64
		outcome  value.ZAddOutcome
		score    float64
	)
	for i, m := range members {
		if i%zsetEditBatch == 0 && len(members) > 1 && z.Cold() {
			if err := expectScored(&z, members[i:min(i+zsetEditBatch, len(members))]); err != nil {
				return err
			}
		}
		if outcome, score, err = z.Add(m.member, m.score, o.ZAddOptions); err != nil {
			return err
		}
		outcomes[outcome]++
	}
	added, updated := outcomes[value.ZAdded], outcomes[value.ZUpdated]
	if added+updated > 0 || converted && z.Len() > 0 {
		c.storeEdit(key, z.Head(), added+updated > 0)
	}
	if added+updated > 0 && o.Increment {
		c.announceAs(eventZincr)
	}
	switch {
	case o.Increment && outcome == value.ZSkipped:
		c.Reply.Null()
	case o.Increment:
		c.Reply.Double(score)
	case o.countUpdates:
		c.Reply.Int(added + updated)
	default:
		c.Reply.Int(added)
	}
	return nil
}

func expectScored(z *value.ZSet, members []scoredMember) error {
	for _, m := range members {
		z.Expect(m.member)
		z.ExpectScore(m.member, m.score)
	}
	for _, m := range members {
		if err := z.ExpectChange(m.member); err != nil {
			return err
		}
	}
	return nil
}

func zrem(c *Call) error {
	z, err := c.openZSet(c.Args[1])
	if err != nil {
		return err
	}
	members, before := c.Args[2:], z.Len()
	for i, member := range members {
		if len(members) > 1 {
			for _, coming := range expectMembers(&z, members, i) {
				if err := z.ExpectChange(coming); err != nil {
					return err
				}
			}
		}
		if _, err := z.Remove(member); err != nil {
			return err
		}
	}
	if z.Len() < before {
		c.Session.Update(c.Args[1], z.Head())
	}
	c.Reply.Int(before - z.Len())
	return nil
}

// expectMembers comes before the look-up of members[i]. If that starts a batch in a cold
// set, it expects the batch and returns it.
func expectMembers(z *value.ZSet, members [][]byte, i int) (batch [][]byte) {
	if i%zsetEditBatch == 0 && z.Cold() {
		batch = members[i:min(i+zsetEditBatch, len(members))]
	}
	for _, member := range batch {
		z.Expect(member)
	}
	return batch
}

func zcard(c *Call) error {
	z, err := c.openZSet(c.Args[1])
	c.Reply.Int(z.Len())
	return err
}

func zscore(c *Call) error { return c.replyForScores((*codec.Reply).Null, (*codec.Reply).Double) }

func zmscore(c *Call) error {
	c.Reply.Array(len(c.Args) - 2)
	return zscore(c)
}

// replyForScores gives one element for each member that follows the key.
func (c *Call) replyForScores(absent func(*codec.Reply), present func(*codec.Reply, float64)) error {
	z, err := c.openZSet(c.Args[1])
	if err != nil {
		return err
	}
	members := c.Args[2:]
	for i, member := range members {
		expectMembers(&z, members, i)
		switch score, found, err := z.Score(member); {
		case err != nil:
			return err
		case found:
			present(&c.Reply, score)
		default:
			absent(&c.Reply)
		}
		if err := c.stream(); err != nil {
			return err
		}
	}
	return nil
}

func zrank(reverse bool) func(*Call) error {
	return func(c *Call) error {
		withScore := len(c.Args) == 4
		if len(c.Args) > 4 {
			return c.Last.WrongArity()
		}
		if withScore && !is(c.Args[3], "withscore") {
			return ErrSyntax
		}
		z, err := c.openZSet(c.Args[1])
		if err != nil {
			return err
		}
		rank, score, found, err := z.Rank(c.Args[2])
		if reverse {
			rank = z.Len() - 1 - rank
		}
		switch {
		case found && withScore:
			c.Reply.Array(2)
			c.Reply.Int(rank)
			c.Reply.Double(score)
		case found:
			c.Reply.Int(rank)
		case withScore:
			c.Reply.NullArray()
		default:
			c.Reply.Null()
		}
		return err
	}
}

func zrandmember(c *Call) error {
	request, err := parseRandom(c.Args[2:], "withscores")
	if err != nil {
		return err
	}
	z, err := c.openZSet(c.Args[1])
	if err != nil {
		return err
	}
	picks, layout := c.pickRanks(request, z.Len()), c.layoutFor(request.paired)
	c.openPicks(request, layout.elements(picks.total))
	if !request.repeats && picks.total == z.Len() {
		return c.replyMembers(&z, z.All(), layout)
	}
	for ranks := picks.next(); len(ranks) > 0; ranks = picks.next() {
		for _, rank := range ranks {
			z.ExpectRank(rank)
		}
		for _, rank := range ranks {
			if err := c.replyMembers(&z, value.ZRange{From: rank, To: rank + 1}, layout); err != nil {
				return err
			}
		}
	}
	return nil
}

func zscan(c *Call) error {
	return c.scanValue(value.TypeZSet, func(h value.Head, o *scanOptions) (n int, next uint64, err error) {
		z := c.values().ZSet(h)
		next, err = z.Scan(o.cursor, o.count, func(member []byte, score float64) error {
			if !o.matches(member) {
				return nil
			}
			var text [codec.MaxDoubleLen]byte
			c.Reply.Bulk(member)
			if n++; o.namesOnly {
				return c.stream()
			}
			if z.Packed() || math.IsInf(score, 0) {
				c.Reply.Bulk(codec.AppendDouble(text[:0], score))
			} else { // only here does Redis print all 17 digits
				c.Reply.Bulk(strconv.AppendFloat(text[:0], score, 'g', 17, 64))
			}
			n++
			return c.stream()
		})
		return n, next, err
	})
}
