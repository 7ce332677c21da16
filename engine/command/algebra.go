package command

import (
	"slices"

	"terrace/codec"
	"terrace/engine/value"
)

func algebraCommands() []Command {
	const (
		keys     = "key [key ...]"
		counted  = "numkeys " + keys
		weighted = counted + " [WEIGHTS weight [weight ...]] [AGGREGATE <SUM|MIN|MAX>]"
		limited  = counted + " [LIMIT limit]"
		readUse  = "RO access"
		storeUse = "OW update, RO access"
		store    = Write | DenyOOM
	)
	return slices.Concat(inGroup("set", []Command{
		{Name: "sunion", Arity: -2, Flags: ReadOnly, Keys: everyArg, KeyUse: readUse, Run: combineSets(value.Union),
			Syntax: keys, Summary: "List the members that any of the sets has."},
		{Name: "sinter", Arity: -2, Flags: ReadOnly, Keys: everyArg, KeyUse: readUse, Run: combineSets(value.Intersection),
			Syntax: keys, Summary: "List the members that all the sets have."},
		{Name: "sdiff", Arity: -2, Flags: ReadOnly, Keys: everyArg, KeyUse: readUse, Run: combineSets(value.Difference),
			Syntax: keys, Summary: "List the members that only the first set has."},
		{Name: "sunionstore", Arity: -3, Flags: store, Keys: everyArg, KeyUse: storeUse, Run: storeSets(value.Union),
			Syntax: "destination " + keys, Summary: "Store the union of sets."},
		{Name: "sinterstore", Arity: -3, Flags: store, Keys: everyArg, KeyUse: storeUse, Run: storeSets(value.Intersection),
			Syntax: "destination " + keys, Summary: "Store the intersection of sets."},
		{Name: "sdiffstore", Arity: -3, Flags: store, Keys: everyArg, KeyUse: storeUse, Run: storeSets(value.Difference),
			Syntax: "destination " + keys, Summary: "Store the members that only the first set has."},
		{Name: "sintercard", Arity: -3, Flags: ReadOnly, KeyCountAt: 1, KeyUse: readUse, Run: sintercard,
			Syntax: limited, Summary: "Count the members that all the sets have."},
	}), inGroup("sorted-set", []Command{
		{Name: "zunion", Arity: -3, Flags: ReadOnly, KeyCountAt: 1, KeyUse: readUse, Run: combineZSets(value.Union),
			Syntax: weighted + " [WITHSCORES]", Summary: "List the members that any of the sorted sets has."},
		{Name: "zinter", Arity: -3, Flags: ReadOnly, KeyCountAt: 1, KeyUse: readUse, Run: combineZSets(value.Intersection),
			Syntax: weighted + " [WITHSCORES]", Summary: "List the members that all the sorted sets have."},
		{Name: "zdiff", Arity: -3, Flags: ReadOnly, KeyCountAt: 1, KeyUse: readUse, Run: combineZSets(value.Difference),
			Syntax: counted + " [WITHSCORES]", Summary: "List the members that only the first sorted set has."},
		{Name: "zunionstore", Arity: -4, Flags: store, Keys: firstArg, KeyCountAt: 2, KeyUse: storeUse, Run: storeZSets(value.Union),
			Syntax: "destination " + weighted, Summary: "Store the union of sorted sets."},
		{Name: "zinterstore", Arity: -4, Flags: store, Keys: firstArg, KeyCountAt: 2, KeyUse: storeUse, Run: storeZSets(value.Intersection),
			Syntax: "destination " + weighted, Summary: "Store the intersection of sorted sets."},
		{Name: "zdiffstore", Arity: -4, Flags: store, Keys: firstArg, KeyCountAt: 2, KeyUse: storeUse, Run: storeZSets(value.Difference),
			Syntax: "destination " + counted, Summary: "Store the members that only the first sorted set has."},
		{Name: "zintercard", Arity: -3, Flags: ReadOnly, KeyCountAt: 1, KeyUse: readUse, Run: zintercard,
			Syntax: limited, Summary: "Count the members that all the sorted sets have."},
	}))
}

// openAlgebra opens keys that hold sets, or else the other type.
func (c *Call) openAlgebra(operation value.Operation, keys [][]byte, other value.Type) (value.Algebra, error) {
	a := c.values().Algebra(operation, len(keys))
	for _, key := range keys {
		h, found, err := c.Session.Get(key)
		if found && h.Kind.Type() != value.TypeSet && h.Kind.Type() != other {
			err = errWrongType
		}
		if err != nil {
			return a, err
		}
		a.AddInput(h)
	}
	return a, nil
}

func combineSets(operation value.Operation) func(*Call) error {
	return func(c *Call) error {
		a, err := c.openAlgebra(operation, c.Args[1:], value.TypeSet)
		if err != nil {
			return err
		}
		start, n := c.deferHeader(), 0
		err = a.Members(func(member []byte) error {
			n++
			return c.streamMember(member)
		})
		c.setHeader(start, func(r *codec.Reply) { r.Set(n) })
		return err
	}
}

func storeSets(operation value.Operation) func(*Call) error {
	return func(c *Call) error {
		a, err := c.openAlgebra(operation, c.Args[2:], value.TypeSet)
		if err != nil {
			return err
		}
		result, err := a.Set()
		if err != nil {
			return err
		}
		c.Reply.Int(result.Len())
		return c.storeResult(c.Args[1], result.Head())
	}
}

func sintercard(c *Call) error {
	count, err := parseAtLeast(c.Args[1], 1, "ERR numkeys should be greater than 0")
	if err != nil {
		return err
	}
	if count > int64(len(c.Args)-2) {
		return Error("ERR Number of keys can't be greater than number of args")
	}
	limit, err := parseCountLimit(c.Args[2+count:])
	if err != nil {
		return err
	}
	a, err := c.openAlgebra(value.Intersection, c.Args[2:2+count], value.TypeSet)
	if err != nil {
		return err
	}
	n, err := a.Count(limit)
	return c.replyCount(int(n), err)
}

func zintercard(c *Call) error {
	a, options, err := c.openCountedInputs(value.Intersection)
	if err != nil {
		return err
	}
	limit, err := parseCountLimit(options)
	if err != nil {
		return err
	}
	n, err := a.Count(limit)
	return c.replyCount(int(n), err)
}

func parseCountLimit(options [][]byte) (limit int64, err error) {
	for ; len(options) > 0 && err == nil; options = options[2:] {
		if len(options) < 2 || !is(options[0], "limit") {
			return 0, ErrSyntax
		}
		limit, err = parseAtLeast(options[1], 0, "ERR LIMIT can't be negative")
	}
	return limit, err
}

// openCountedInputs opens the inputs of a command on sorted sets, and returns the arguments after them.
func (c *Call) openCountedInputs(operation value.Operation) (a value.Algebra, options [][]byte, err error) {
	args := c.Args[c.Last.KeyCountAt:]
	count, err := parseInt(args[0])
	switch {
	case err != nil:
		return a, nil, err
	case count < 1:
		return a, nil, Error("ERR at least 1 input key is needed for '" + c.Last.Name + "' command")
	case count >= int64(len(args)):
		return a, nil, ErrSyntax
	}
	a, err = c.openAlgebra(operation, args[1:1+count], value.TypeZSet)
	return a, args[1+count:], err
}

// openScored is openCountedInputs, and applies the options.
func (c *Call) openScored(operation value.Operation) (a value.Algebra, withScores bool, err error) {
	a, options, err := c.openCountedInputs(operation)
	inputs := len(c.Args) - len(options) - c.Last.KeyCountAt - 1
	for used := 0; len(options) > 0 && err == nil; options = options[used:] {
		switch name := options[0]; {
		case is(name, "withscores") && c.Last.Flags&ReadOnly != 0:
			used, withScores = 1, true
		case is(name, "weights") && operation != value.Difference && len(options) > inputs:
			used, err = 1+inputs, parseWeights(&a, options[1:1+inputs])
		case is(name, "aggregate") && operation != value.Difference && len(options) > 1:
			used = 2
			a.Aggregate, err = parseAggregate(options[1])
		default:
			return a, false, ErrSyntax
		}
	}
	return a, withScores, err
}

func parseWeights(a *value.Algebra, args [][]byte) error {
	for i, arg := range args {
		weight, ok := codec.ParseDouble(arg)
		if !ok {
			return Error("ERR weight value is not a float")
		}
		a.Weigh(i, weight)
	}
	return nil
}

func parseAggregate(arg []byte) (value.Aggregate, error) {
	switch {
	case is(arg, "sum"):
		return value.Sum, nil
	case is(arg, "min"):
		return value.Min, nil
	case is(arg, "max"):
		return value.Max, nil
	}
	return 0, ErrSyntax
}

func combineZSets(operation value.Operation) func(*Call) error {
	return func(c *Call) error {
		a, withScores, err := c.openScored(operation)
		if err != nil {
			return err
		}
		layout := c.layoutFor(withScores)
		return a.Ranked(func(n int64) { c.Reply.Array(layout.elements(n)) }, func(member []byte, score float64) error {
			return c.streamScored(member, score, layout)
		})
	}
}

func (c *Call) streamScored(member []byte, score float64, layout scoredLayout) error {
	if layout == nestedScores {
		c.Reply.Array(2)
	}
	if c.Reply.Bulk(member); layout != membersOnly {
		c.Reply.Double(score)
	}
	return c.stream()
}

func storeZSets(operation value.Operation) func(*Call) error {
	return func(c *Call) error {
		a, _, err := c.openScored(operation)
		if err != nil {
			return err
		}
		result, err := a.ZSet()
		if err != nil {
			return err
		}
		c.Reply.Int(result.Len())
		return c.storeResult(c.Args[1], result.Head())
	}
}
