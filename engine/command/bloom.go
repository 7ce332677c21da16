package command

import (
	"errors"
	"slices"

	"terrace/codec"
	"terrace/engine/value"
)

func bloomCommands() []Command {
	const grows, reads = Write | DenyOOM, ReadOnly | Fast
	const growsUse, readsUse = "RW access update", "RO access"
	return inGroup("bf", []Command{
		{Name: "bf.reserve", Arity: -4, Flags: grows, Keys: firstArg, KeyUse: growsUse, Run: bfReserve,
			Syntax: "key error-rate capacity [EXPANSION expansion] [NONSCALING]", Summary: "Make an empty Bloom filter."},
		{Name: "bf.add", Arity: 3, Flags: grows, Keys: firstArg, KeyUse: growsUse, Run: bfAdd,
			Syntax: "key item", Summary: "Add an item to a Bloom filter, which is made if need be."},
		{Name: "bf.madd", Arity: -3, Flags: grows, Keys: firstArg, KeyUse: growsUse, Run: bfMadd,
			Syntax: "key item [item ...]", Summary: "Add items to a Bloom filter, which is made if need be."},
		{Name: "bf.insert", Arity: -4, Flags: grows, Keys: firstArg, KeyUse: growsUse, Run: bfInsert,
			Syntax:  "key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item [item ...]",
			Summary: "Add items to a Bloom filter, and say how to make it if it is absent."},
		{Name: "bf.exists", Arity: 3, Flags: reads, Keys: firstArg, KeyUse: readsUse, Run: bfExists,
			Syntax: "key item", Summary: "Tell whether an item may have been added to a Bloom filter."},
		{Name: "bf.mexists", Arity: -3, Flags: reads, Keys: firstArg, KeyUse: readsUse, Run: bfMexists,
			Syntax: "key item [item ...]", Summary: "Tell for each item whether it may have been added to a Bloom filter."},
		{Name: "bf.card", Arity: 2, Flags: reads, Keys: firstArg, KeyUse: readsUse, Run: bfCard,
			Syntax: "key", Summary: "Count the items that a Bloom filter took for new."},
		{Name: "bf.info", Arity: -2, Flags: reads, Keys: firstArg, KeyUse: readsUse, Run: bfInfo,
			Syntax: "key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION]", Summary: "Describe a Bloom filter."},
	})
}

// The limits, defaults and errors are RedisBloom's, including the errors that have no code.
const (
	maxBloomErrorRate = 0.25 // a higher one is lowered to this
	maxBloomCapacity  = 1 << 30
	maxBloomExpansion = 1 << 15

	errNoBloom   Error = "ERR not found"
	errBloomFull Error = "ERR non scaling filter is full"
)

func defaultBloom() value.BloomOptions {
	return value.BloomOptions{ErrorRate: 0.01, Capacity: 100, Expansion: 2}
}

func setBloomErrorRate(o *value.BloomOptions, arg []byte) error {
	rate, ok := codec.ParseDouble(arg)
	if !ok {
		return Error("ERR bad error rate")
	} else if rate <= 0 || rate >= 1 {
		return Error("ERR error rate must be in the range (0.000000, 1.000000)")
	}
	o.ErrorRate = min(rate, maxBloomErrorRate)
	return nil
}

func setBloomCapacity(o *value.BloomOptions, arg []byte) error {
	n, ok := codec.ParseInt(arg)
	if !ok {
		return Error("ERR bad capacity")
	} else if n < 1 || n > maxBloomCapacity {
		return Error("ERR capacity must be in the range [1, 1073741824]")
	}
	o.Capacity = n
	return nil
}

func setBloomExpansion(o *value.BloomOptions, arg []byte) error {
	n, ok := codec.ParseInt(arg)
	if !ok {
		return Error("ERR bad expansion")
	} else if n < 0 || n > maxBloomExpansion {
		return Error("ERR expansion must be in the range [0, 32768]")
	}
	o.Expansion = uint16(n)
	return nil
}

func parseBloomReserve(args [][]byte) (o value.BloomOptions, err error) {
	o = defaultBloom()
	if err = setBloomErrorRate(&o, args[0]); err == nil {
		err = setBloomCapacity(&o, args[1])
	}
	var expands, fixed bool
	for i := 2; i < len(args) && err == nil; i++ {
		switch {
		case is(args[i], "nonscaling"):
			fixed = true
		case !is(args[i], "expansion"):
			err = ErrSyntax
		case i+1 == len(args):
			err = Error("ERR no expansion")
		default:
			i++
			err = setBloomExpansion(&o, args[i])
			expands = o.Expansion > 0
		}
	}
	if fixed && err == nil {
		if o.Expansion = 0; expands {
			err = Error("Nonscaling filters cannot expand")
		}
	}
	return o, err
}

// openBloom opens a key that must be absent or a filter. An absent one has no sub-filters.
func (c *Call) openBloom() (value.Bloom, error) {
	h, err := c.open(c.Args[1], value.TypeBloom)
	return c.values().Bloom(h), err
}

func reserveBloom(filter *value.Bloom, o value.BloomOptions) error {
	err := filter.Reserve(o)
	if errors.Is(err, value.ErrBloomTooLarge) {
		return Error("ERR Insufficient memory to create filter")
	}
	return err
}

func bfReserve(c *Call) error {
	if len(c.Args) > 7 {
		return c.Last.WrongArity()
	}
	o, err := parseBloomReserve(c.Args[2:])
	if err != nil {
		return err
	}
	filter, err := c.openBloom()
	if err != nil {
		return err
	} else if filter.SubFilters() > 0 {
		return Error("ERR item exists")
	}
	if err := reserveBloom(&filter, o); err != nil {
		return err
	}
	c.Session.Update(c.Args[1], filter.Head())
	c.Reply.OK()
	return nil
}

func bfAdd(c *Call) error {
	_, err := c.addToBloom(c.Args[2:], defaultBloom(), true)
	return err
}

func bfMadd(c *Call) error { return c.addAllToBloom(c.Args[2:], defaultBloom(), true) }

func bfInsert(c *Call) error {
	o, creates, fixed := defaultBloom(), true, false
	args := c.Args[2:]
	for ; len(args) > 0 && !is(args[0], "items"); args = args[1:] {
		switch name := args[0]; {
		case is(name, "nocreate"):
			creates = false
		case is(name, "nonscaling"):
			fixed = true
		case !is(name, "error") && !is(name, "capacity") && !is(name, "expansion"):
			return Error("Unknown argument received")
		case len(args) == 1:
			return c.Last.WrongArity()
		case is(name, "error") && setBloomErrorRate(&o, args[1]) != nil:
			return Error("Bad error rate")
		case is(name, "capacity") && setBloomCapacity(&o, args[1]) != nil:
			return Error("Bad capacity")
		case is(name, "expansion") && setBloomExpansion(&o, args[1]) != nil:
			return Error("Bad expansion")
		default:
			args = args[1:] // past the value that a case above has taken
		}
	}
	if len(args) < 2 {
		return c.Last.WrongArity()
	}
	if fixed {
		o.Expansion = 0
	}
	return c.addAllToBloom(args[1:], o, creates)
}

func (c *Call) addAllToBloom(items [][]byte, o value.BloomOptions, creates bool) error {
	header := c.deferHeader()
	replies, err := c.addToBloom(items, o, creates)
	c.setArray(header, replies)
	return err
}

// addToBloom replies once for each item, up to the first that finds the filter full.
func (c *Call) addToBloom(items [][]byte, o value.BloomOptions, creates bool) (replies int, err error) {
	filter, err := c.openBloom()
	if err == nil && filter.SubFilters() == 0 {
		if err = errNoBloom; creates {
			err = reserveBloom(&filter, o)
		}
	}
	if err != nil {
		return 0, err
	}
	before := filter.Len()
	for expected, full := 0, false; replies < len(items) && !full; replies++ {
		if replies == expected {
			expected += filter.Expect(items[replies:])
		}
		switch added, err := filter.Add(items[replies]); {
		case err == nil:
			c.Reply.Bool(added)
		case errors.Is(err, value.ErrBloomFull):
			c.replyError(errBloomFull)
			full = true
		case errors.Is(err, value.ErrBloomTooLarge):
			c.replyError(Error("ERR problem inserting into filter"))
		default:
			return 0, err
		}
	}
	if filter.Len() > before {
		c.Session.Update(c.Args[1], filter.Head())
	}
	return replies, nil
}

func bfMexists(c *Call) error {
	c.Reply.Array(len(c.Args) - 2)
	return bfExists(c)
}

// bfExists takes a key of another type for an empty filter, as RedisBloom does.
func bfExists(c *Call) error {
	filter, err := c.openBloom()
	if err != nil && !errors.Is(err, errWrongType) {
		return err
	}
	items, expected := c.Args[2:], 0
	for i, item := range items {
		if i == expected {
			expected += filter.Expect(items[i:])
		}
		found, err := filter.Contains(item)
		if err != nil {
			return err
		}
		c.Reply.Bool(found)
	}
	return nil
}

func bfCard(c *Call) error {
	filter, err := c.openBloom()
	c.Reply.Int(filter.Len())
	return err
}

type bloomFact struct {
	option, label string
	number        int64
}

func bfInfo(c *Call) error {
	if len(c.Args) > 3 {
		return c.Last.WrongArity()
	}
	filter, err := c.openBloom()
	if err != nil {
		return err
	} else if filter.SubFilters() == 0 {
		return errNoBloom
	}
	facts := []bloomFact{
		{"capacity", "Capacity", filter.Capacity()},
		{"size", "Size", filter.Size()},
		{"filters", "Number of filters", int64(filter.SubFilters())},
		{"items", "Number of items inserted", filter.Len()},
		{"expansion", "Expansion rate", filter.Expansion()},
	}
	if len(c.Args) == 3 {
		facts = slices.DeleteFunc(facts, func(f bloomFact) bool { return !is(c.Args[2], f.option) })
	}
	labelled := len(facts) > 1 || c.Reply.RESP3
	switch {
	case len(facts) == 0:
		return Error("Invalid information value")
	case labelled:
		c.Reply.Map(len(facts))
	default:
		c.Reply.Array(1)
	}
	for _, f := range facts {
		if labelled {
			c.Reply.Status(f.label)
		}
		if f.option == "expansion" && f.number == 0 {
			c.Reply.Null()
		} else {
			c.Reply.Int(f.number)
		}
	}
	return nil
}
