package command

import (
	"math"

	"terrace/codec"
	"terrace/engine"
	"terrace/engine/value"
)

func hyperLogLogCommands() []Command {
	const grows = Write | DenyOOM
	return inGroup("hyperloglog", []Command{
		{Name: "pfadd", Arity: -2, Flags: grows | Fast, Keys: firstArg, KeyUse: "RW insert", Run: pfadd,
			Syntax: "key [element [element ...]]", Summary: "Show elements to a counter of distinct elements."},
		{Name: "pfcount", Arity: -2, Flags: ReadOnly | MayReplicate, Keys: everyArg, KeyUse: "RW access", Run: pfcount,
			Syntax: "key [key ...]", Summary: "Estimate how many distinct elements some counters have seen."},
		{Name: "pfmerge", Arity: -2, Flags: grows, Keys: everyArg, KeyUse: "RW access insert, RO access", Run: pfmerge,
			Syntax: "destination [source [source ...]]", Summary: "Add to a counter all that others have seen."},
	})
}

const (
	errNotHyperLogLog     Error = "WRONGTYPE Key is not a valid HyperLogLog string value."
	errCorruptHyperLogLog Error = "INVALIDOBJ Corrupted HLL object detected"
)

var wordSetrange = []byte("SETRANGE")

// openHyperLogLog returns a key's counter, which is read-only, or nil if the key is absent.
func (c *Call) openHyperLogLog(key []byte) (h value.Head, counter codec.HyperLogLog, err error) {
	if h, err = c.open(key, value.TypeString); !h.Exists() {
		return h, nil, err
	}
	if counter = h.Value; h.Kind == value.StringPaged {
		s := c.values().String(h)
		counter = make([]byte, min(s.Len(), value.MaxWholeString))
		err = s.Read(counter, 0)
	}
	switch {
	case err != nil:
	case codec.CheckHyperLogLog(counter) != nil:
		err = errNotHyperLogLog
	case h.StringLen() > value.MaxWholeString: // more runs than there are registers
		err = errCorruptHyperLogLog
	}
	return h, counter, err
}

// editableHyperLogLog returns a copy with room to grow, or an empty counter for nil.
func (c *Call) editableHyperLogLog(counter codec.HyperLogLog) codec.HyperLogLog {
	buffer := c.values().Buffer(max(len(counter), codec.DenseHyperLogLogSize))
	if counter == nil {
		return codec.NewHyperLogLog(buffer)
	}
	return append(buffer, counter...)
}

// sparseMax has no say in a replay, which may run with another setting: a counter that
// turns dense is logged whole.
func (c *Call) sparseMax() int {
	if c.Session.Replaying() {
		return math.MaxInt
	}
	return c.values().Limits.HLLSparseMaxBytes
}

func (c *Call) storeHyperLogLog(key []byte, old value.Head, wasDense bool, counter codec.HyperLogLog) {
	h := value.Head{Kind: value.StringRaw, ExpireAt: old.ExpireAt, Value: counter}
	if counter.Dense() && !wasDense {
		c.store(key, h, counter)
	} else {
		c.Session.Set(key, h)
	}
}

func pfadd(c *Call) error {
	h, counter, err := c.openHyperLogLog(c.Args[1])
	if err != nil {
		return err
	}
	changed, wasDense, sparseMax := !h.Exists(), counter != nil && counter.Dense(), c.sparseMax()
	elements := c.Args[2:]
	// Most elements leave a dense counter as it is, and then it need not be copied.
	for len(elements) > 0 && wasDense && counter.Covers(elements[0]) {
		elements = elements[1:]
	}
	if changed || len(elements) > 0 {
		counter = c.editableHyperLogLog(counter)
	}
	for _, element := range elements {
		var raised bool
		if counter, raised, err = counter.Add(element, sparseMax); err != nil {
			return errCorruptHyperLogLog
		}
		changed = changed || raised
	}
	if changed {
		c.storeHyperLogLog(c.Args[1], h, wasDense, counter)
	}
	c.replyBool(changed)
	return nil
}

func pfcount(c *Call) error {
	if len(c.Args) > 2 {
		return pfcountUnion(c)
	}
	key := c.Args[1]
	h, counter, err := c.openHyperLogLog(key)
	if err != nil || !h.Exists() {
		return c.replyCount(0, err)
	}
	n, err := counter.Count()
	if err != nil {
		return errCorruptHyperLogLog
	}
	// A reader was not admitted, so it does without the cache when writes are held back.
	if _, cached := counter.CachedCount(); !cached && c.Session.Admits() {
		const cacheOffset, cacheSize = 8, 8
		counter = c.editableHyperLogLog(counter)
		counter.CacheCount(n)
		c.storeHyperLogLog(key, h, counter.Dense(), counter)
		c.effectAccess = engine.Write
		c.logAs(wordSetrange, key, c.number(cacheOffset), counter[cacheOffset:][:cacheSize])
	}
	c.Reply.Int(n)
	return nil
}

func pfcountUnion(c *Call) error {
	var union codec.HyperLogLogUnion
	if err := c.gatherHyperLogLogs(&union, c.Args[1:]); err != nil {
		return err
	}
	c.Reply.Int(union.Count())
	return nil
}

func (c *Call) gatherHyperLogLogs(union *codec.HyperLogLogUnion, keys [][]byte) error {
	for _, key := range keys {
		h, counter, err := c.openHyperLogLog(key)
		if err != nil {
			return err
		}
		if h.Exists() && union.Add(counter) != nil {
			return errCorruptHyperLogLog
		}
	}
	return nil
}

func pfmerge(c *Call) error {
	var union codec.HyperLogLogUnion
	h, counter, err := c.openHyperLogLog(c.Args[1])
	if err != nil {
		return err
	}
	if h.Exists() && union.Add(counter) != nil {
		return errCorruptHyperLogLog
	}
	if err := c.gatherHyperLogLogs(&union, c.Args[2:]); err != nil {
		return err
	}
	wasDense := counter != nil && counter.Dense()
	if counter, err = c.editableHyperLogLog(counter).Merge(&union, c.sparseMax()); err != nil {
		return errCorruptHyperLogLog
	}
	c.storeHyperLogLog(c.Args[1], h, wasDense, counter)
	c.Reply.OK()
	return nil
}
