package command

import (
	"bytes"
	"math"

	"terrace/codec"
	"terrace/engine/value"
)

func sortCommands() []Command {
	const syntax = "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC|DESC] [ALPHA]"
	return inGroup("generic", []Command{
		{Name: "sort", Arity: -2, Flags: Write | DenyOOM | Dangerous, Keys: firstArg, findKeys: appendSortDestination,
			needsGate: sortReadsOtherKeys, KeyUse: "RO access, OW update", Run: sortAndStore,
			Syntax: syntax + " [STORE destination]", Summary: "Sort the elements of a list, set or sorted set, and perhaps store them as a list."},
		{Name: "sort_ro", Arity: -2, Flags: ReadOnly | Dangerous, Keys: firstArg, findKeys: func(dst, _ [][]byte) [][]byte { return dst },
			needsGate: sortReadsOtherKeys, KeyUse: "RO access, RO access", Run: sortReadOnly,
			Syntax: syntax, Summary: "Sort the elements of a list, set or sorted set."},
	})
}

type sortOptions struct {
	by                  sortPattern // names no key if the elements are their own weights
	gets                []sortPattern
	offset, count       int64
	destination         []byte
	store, readsKeys    bool
	descending, natural bool // natural: in the value's own order
	alpha               bool
}

// parseSortOptions returns, beside an error, the options that came before it.
func parseSortOptions(args [][]byte, mayStore bool) (o sortOptions, err error) {
	for o.count = -1; len(args) > 0 && err == nil; {
		used := 2
		switch word := args[0]; {
		case is(word, "asc"), is(word, "desc"):
			o.descending, used = is(word, "desc"), 1
		case is(word, "alpha"):
			o.alpha, used = true, 1
		case len(args) < 2:
			return o, ErrSyntax
		case is(word, "limit") && len(args) > 2:
			if o.offset, err = parseInt(args[1]); err == nil {
				o.count, err = parseInt(args[2])
			}
			used = 3
		case is(word, "store") && mayStore:
			o.destination, o.store = args[1], true
		case is(word, "by"):
			o.by = parseSortPattern(args[1])
			o.natural = o.natural || !o.by.namesKey
			o.readsKeys = o.readsKeys || o.by.namesKey
		case is(word, "get"):
			get := parseSortPattern(args[1])
			o.gets, o.readsKeys = append(o.gets, get), o.readsKeys || get.namesKey
		default:
			return o, ErrSyntax
		}
		args = args[used:]
	}
	return o, err
}

func appendSortDestination(dst, args [][]byte) [][]byte {
	if o, _ := parseSortOptions(args[2:], true); o.store {
		return append(dst, o.destination)
	}
	return dst
}

func sortReadsOtherKeys(args [][]byte) bool {
	o, err := parseSortOptions(args[2:], true)
	return err == nil && o.readsKeys
}

type elementVisitor func(element []byte) error

func sortAndStore(c *Call) error { return c.sort(true) }
func sortReadOnly(c *Call) error { return c.sort(false) }

func (c *Call) sort(mayStore bool) error {
	o, err := parseSortOptions(c.Args[2:], mayStore)
	if err != nil {
		return err
	}
	h, _, err := c.Session.Get(c.Args[1])
	if err != nil {
		return err
	}
	source, err := c.openSortSource(h)
	if err != nil {
		return err
	}
	if h.Kind.Paged() && !o.store && !o.readsKeys {
		c.Session.AllowDetach()
	}
	o.offset = min(max(o.offset, 0), source.length)
	if rest := source.length - o.offset; o.count < 0 || o.count > rest {
		o.count = rest
	}
	if o.natural && (o.store || c.origin == FromScript) && source.unordered {
		o.natural, o.alpha, o.by = false, true, sortPattern{}
	}

	each := func(visit elementVisitor) error { return source.walk(o.descending, o.offset, o.count, visit) }
	if !o.natural {
		sorter, err := c.sortElements(&o, source)
		if err != nil {
			return err
		}
		each = func(visit elementVisitor) error { return walkSorted(sorter, o.offset, o.count, visit) }
	}
	if o.store {
		return c.storeSorted(&o, each)
	}
	c.Reply.Array(int(o.count) * max(len(o.gets), 1))
	return c.getEach(o.gets, each, func(_, result []byte, found bool) error {
		if found {
			c.Reply.Bulk(result)
		} else {
			c.Reply.Null()
		}
		return c.stream()
	})
}

func (c *Call) storeSorted(o *sortOptions, each func(elementVisitor) error) error {
	list := c.values().List(value.Head{})
	err := c.getEach(o.gets, each, func(_, result []byte, _ bool) error { return list.Push(value.Right, result) })
	if err != nil {
		return err
	}
	c.Reply.Int(list.Len())
	return c.storeResult(o.destination, list.Head())
}

// sortSource is a list, a set or a sorted set.
type sortSource struct {
	length int64
	// A set's order depends on its form, and it has no reverse.
	unordered bool
	walk      func(reverse bool, skip, count int64, visit elementVisitor) error
}

func (c *Call) openSortSource(h value.Head) (sortSource, error) {
	switch x := c.values(); h.Kind.Type() {
	case value.TypeNone, value.TypeList:
		list := x.List(h)
		return sortSource{length: list.Len(), walk: func(reverse bool, skip, count int64, visit elementVisitor) error {
			return list.Walk(value.End(reverse), skip, count, visit)
		}}, nil
	case value.TypeZSet:
		zset := x.ZSet(h)
		return sortSource{length: zset.Len(), walk: func(reverse bool, skip, count int64, visit elementVisitor) error {
			if reverse {
				skip = zset.Len() - skip - count
			}
			ranks := value.ZRange{From: skip, To: skip + count, Reverse: reverse}
			return zset.Walk(ranks, false, func(member []byte, _ float64) error { return visit(member) })
		}}, nil
	case value.TypeSet:
		set := x.Set(h)
		return sortSource{length: set.Len(), unordered: true, walk: func(_ bool, skip, count int64, visit elementVisitor) error {
			return walkSet(&set, skip, count, visit)
		}}, nil
	}
	return sortSource{}, errWrongType
}

func walkSet(set *value.Set, skip, count int64, visit elementVisitor) error {
	if count == set.Len() {
		return set.Each(visit)
	}
	for rank := skip; rank < skip+count; rank++ {
		member, err := set.At(rank)
		if err != nil {
			return err
		}
		if err := visit(member); err != nil {
			return err
		}
	}
	return nil
}

func (c *Call) sortElements(o *sortOptions, source sortSource) (*value.Sorter, error) {
	sorter := c.values().NewSorter()
	var by []sortPattern
	if o.by.namesKey {
		by = append(by, o.by)
	}
	each := func(visit elementVisitor) error { return source.walk(false, 0, source.length, visit) }
	key := c.values().Buffer(256)
	return sorter, c.getEach(by, each, func(element, weight []byte, found bool) error {
		if o.alpha {
			key = o.appendAlphaKey(key[:0], weight, found)
		} else if n, ok := parseSortWeight(weight); ok {
			key = value.AppendNumberKey(key[:0], n, o.descending)
		} else {
			return Error("ERR One or more scores can't be converted into double")
		}
		// Redis leaves equal texts in the order of the source. What is stored must not depend
		// on the order of a set, which may be another when the log is replayed.
		if !o.alpha || o.store && source.unordered && o.by.namesKey {
			key = value.AppendTextKey(key, element, o.descending)
		}
		return sorter.Add(key, element)
	})
}

// appendAlphaKey puts a missing weight before the empty one.
func (o *sortOptions) appendAlphaKey(dst, weight []byte, found bool) []byte {
	if !o.store {
		weight = beforeNul(weight) // Redis then compares C strings
	}
	if found == o.descending {
		return value.AppendTextKey(append(dst, 0), weight, o.descending)
	}
	return value.AppendTextKey(append(dst, 1), weight, o.descending)
}

// parseSortWeight accepts what C's strtod reads to the end without a range error.
func parseSortWeight(text []byte) (float64, bool) {
	const leastNormal = 0x1p-1022
	if text = beforeNul(text); len(text) == 0 {
		return 0, true
	}
	n, ok := codec.ParseDouble(bytes.TrimLeft(text, " \t\n\v\f\r"))
	return n, ok && (n == 0 || math.Abs(n) >= leastNormal)
}

func walkSorted(sorter *value.Sorter, skip, count int64, visit elementVisitor) error {
	for rank := int64(0); rank < skip+count && sorter.Next(); rank++ {
		if rank < skip {
			continue
		}
		if err := visit(sorter.Value()); err != nil {
			return err
		}
	}
	return sorter.Err()
}
