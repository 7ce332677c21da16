package command

import (
	"cmp"

	"terrace/codec"
	"terrace/engine/value"
)

func zsetRangeCommands() []Command {
	const limit = " [LIMIT offset count]"
	return inGroup("sorted-set", []Command{
		{Name: "zcount", Arity: 4, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zcount(byScore),
			Syntax: "key min max", Summary: "Count the members between two scores."},
		{Name: "zlexcount", Arity: 4, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: zcount(byLex),
			Syntax: "key min max", Summary: "Count the members between two strings."},
		{Name: "zrange", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{}),
			Syntax: "key start stop [BYSCORE|BYLEX] [REV]" + limit + " [WITHSCORES]", Summary: "Get the members between two ranks, scores or strings."},
		{Name: "zrangestore", Arity: -5, Flags: Write | DenyOOM, Keys: twoArgs, KeyUse: "OW update,RO access", Run: zrangestore,
			Syntax: "destination source start stop [BYSCORE|BYLEX] [REV]" + limit, Summary: "Store a range of a sorted set under another key."},
		{Name: "zrevrange", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{by: byRank, reverse: true}),
			Syntax: "key start stop [WITHSCORES]", Summary: "Get the members between two ranks, counted from the highest score."},
		{Name: "zrangebyscore", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{by: byScore}),
			Syntax: "key min max [WITHSCORES]" + limit, Summary: "Get the members between two scores."},
		{Name: "zrevrangebyscore", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{by: byScore, reverse: true}),
			Syntax: "key max min [WITHSCORES]" + limit, Summary: "Get the members between two scores, the highest first."},
		{Name: "zrangebylex", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{by: byLex}),
			Syntax: "key min max" + limit, Summary: "Get the members between two strings."},
		{Name: "zrevrangebylex", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: zrange(zrangeQuery{by: byLex, reverse: true}),
			Syntax: "key max min" + limit, Summary: "Get the members between two strings, the last first."},
		{Name: "zremrangebyrank", Arity: 4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: zremrange(byRank),
			Syntax: "key start stop", Summary: "Remove the members between two ranks."},
		{Name: "zremrangebyscore", Arity: 4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: zremrange(byScore),
			Syntax: "key min max", Summary: "Remove the members between two scores."},
		{Name: "zremrangebylex", Arity: 4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: zremrange(byLex),
			Syntax: "key min max", Summary: "Remove the members between two strings."},
	})
}

// A zrangeKind says what the two bounds of a range are.
type zrangeKind uint8

const (
	byOptions zrangeKind = iota // by rank, unless an option says otherwise
	byRank
	byScore
	byLex
)

// zrangeQuery is a range as a client asks for it.
type zrangeQuery struct {
	by                  zrangeKind
	reverse, withScores bool
	offset, count       int64

	// The bounds, of which one pair is used.
	start, stop         int64
	lowScore, highScore value.ScoreCut
	lowLex, highLex     value.LexCut
}

// parse takes two bounds and the options after them.
func (q *zrangeQuery) parse(args [][]byte, writes bool) error {
	if err := q.parseOptions(args[2:], writes); err != nil {
		return err
	}
	low, high := args[0], args[1]
	if q.reverse && q.by != byRank {
		low, high = high, low
	}
	var lowErr, highErr error
	switch q.by {
	case byScore:
		q.lowScore, lowErr = parseScoreCut(low, false)
		q.highScore, highErr = parseScoreCut(high, true)
	case byLex:
		q.lowLex, lowErr = parseLexCut(low, false)
		q.highLex, highErr = parseLexCut(high, true)
	default:
		q.start, lowErr = parseInt(low)
		q.stop, highErr = parseInt(high)
	}
	return cmp.Or(lowErr, highErr)
}

func (q *zrangeQuery) parseOptions(args [][]byte, writes bool) (err error) {
	mayReverse := q.by == byOptions
	for q.count = -1; len(args) > 0; args = args[1:] {
		switch word := args[0]; {
		case is(word, "withscores") && !writes:
			q.withScores = true
		case is(word, "limit") && len(args) > 2:
			if q.offset, err = parseInt(args[1]); err != nil {
				return err
			}
			if q.count, err = parseInt(args[2]); err != nil {
				return err
			}
			args = args[2:]
		case is(word, "rev") && mayReverse && !q.reverse:
			q.reverse = true
		case is(word, "byscore") && q.by == byOptions:
			q.by = byScore
		case is(word, "bylex") && q.by == byOptions:
			q.by = byLex
		default:
			return ErrSyntax
		}
	}
	switch q.by = cmp.Or(q.by, byRank); {
	case q.by == byRank && q.count != -1:
		return Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX")
	case q.by == byLex && q.withScores:
		return Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX")
	}
	return nil
}

func parseScoreCut(arg []byte, high bool) (value.ScoreCut, error) {
	score, exclusive, ok := codec.ParseScoreBound(arg)
	if !ok {
		return value.ScoreCut{}, Error("ERR min or max is not a float")
	}
	return value.ScoreCut{Score: score, After: exclusive != high}, nil
}

func parseLexCut(arg []byte, high bool) (value.LexCut, error) {
	switch word := string(clip(arg, 2)); {
	case word == "-":
		return value.LexCut{End: -1}, nil
	case word == "+":
		return value.LexCut{End: +1}, nil
	case word != "" && (word[0] == '[' || word[0] == '('):
		return value.LexCut{Member: arg[1:], After: (word[0] == '(') != high}, nil
	}
	return value.LexCut{}, Error("ERR min or max not valid string range item")
}

// ranks finds the range in a set.
func (q *zrangeQuery) ranks(z *value.ZSet) (r value.ZRange, err error) {
	switch q.by {
	case byScore:
		r, err = z.ByScore(q.lowScore, q.highScore)
	case byLex:
		r, err = z.ByLex(q.lowLex, q.highLex)
	default:
		from, to := rankRange(q.start, q.stop, z.Len())
		return value.ZRange{To: z.Len(), Reverse: q.reverse}.Limit(from, to-from), nil
	}
	r.Reverse = q.reverse
	return r.Limit(q.offset, q.count), err
}

// openRange takes a key, two bounds and options.
func (c *Call) openRange(q *zrangeQuery, args [][]byte) (z value.ZSet, r value.ZRange, err error) {
	if err = q.parse(args[1:], c.Last.Flags&Write != 0); err != nil {
		return z, r, err
	}
	if z, err = c.openZSet(args[0]); err == nil {
		r, err = q.ranks(&z)
	}
	return z, r, err
}

func zcount(by zrangeKind) func(*Call) error {
	return func(c *Call) error {
		_, r, err := c.openRange(&zrangeQuery{by: by}, c.Args[1:])
		c.Reply.Int(r.Len())
		return err
	}
}

func zrange(preset zrangeQuery) func(*Call) error {
	return func(c *Call) error {
		q := preset
		z, r, err := c.openRange(&q, c.Args[1:])
		if err != nil {
			return err
		}
		layout := c.layoutFor(q.withScores)
		c.Reply.Array(layout.elements(r.Len()))
		return c.replyMembers(&z, r, layout)
	}
}

func zrangestore(c *Call) error {
	var q zrangeQuery
	z, r, err := c.openRange(&q, c.Args[2:])
	if err != nil {
		return err
	}
	c.logRanks(q.by, r, wordZrangestore, c.Args[1], c.Args[2])
	result := c.values().NewZSetBuilder(value.ScoreOrder)
	if err := z.Walk(value.ZRange{From: r.From, To: r.To}, true, result.Add); err != nil {
		return err
	}
	return c.storeBuiltZSet(c.Args[1], result)
}

func zremrange(by zrangeKind) func(*Call) error {
	return func(c *Call) error {
		z, r, err := c.openRange(&zrangeQuery{by: by}, c.Args[1:])
		if err != nil {
			return err
		}
		c.logRanks(by, r, wordZremrangebyrank, c.Args[1])
		c.Reply.Int(r.Len())
		return c.removeRange(c.Args[1], &z, r)
	}
}

var wordZrangestore, wordZremrangebyrank = []byte("ZRANGESTORE"), []byte("ZREMRANGEBYRANK")

// logRanks logs a range by bytes as ranks. Among unequal scores it depends on the set's
// form, which a replay with other settings would not have.
func (c *Call) logRanks(by zrangeKind, r value.ZRange, command ...[]byte) {
	if by != byLex {
		return
	}
	if r.Len() == 0 {
		r = value.ZRange{From: 1, To: 1} // 0 to -1 would be everything
	}
	c.logAs(command...)
	c.effect = append(c.effect, c.number(r.From), c.number(r.To-1))
}

// removeRange deletes a range and stores the set.
func (c *Call) removeRange(key []byte, z *value.ZSet, r value.ZRange) error {
	err := z.RemoveRange(r)
	if err == nil && r.Len() > 0 {
		c.Session.Update(key, z.Head())
	}
	return err
}
