package command

import (
	"math"

	"terrace/codec"
	"terrace/engine/value"
)

func bitmapCommands() []Command {
	const grows = Write | DenyOOM
	return inGroup("bitmap", []Command{
		{Name: "getbit", Arity: 3, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: getbit,
			Syntax: "key offset", Summary: "Read one bit of a string; those past its end are 0."},
		{Name: "setbit", Arity: 4, Flags: grows, Keys: firstArg, KeyUse: "RW access update", Run: setbit,
			Syntax: "key offset value", Summary: "Change one bit of a string, which grows to hold it, and return the old bit."},
		{Name: "bitcount", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: bitcount,
			Syntax: "key [start [end [BYTE|BIT]]]", Summary: "Count the ones in a string, or in a part of it."},
		{Name: "bitpos", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: bitpos,
			Syntax: "key bit [start [end [BYTE|BIT]]]", Summary: "Find the first one or zero in a string, or in a part of it."},
		{Name: "bitop", Arity: -4, Flags: grows, Keys: KeyRange{2, -1, 1}, KeyUse: "OW update, RO access", Run: bitop,
			Syntax: "<AND|OR|XOR|NOT> destination key [key ...]", Summary: "Combine strings bit by bit, and store the result."},
		{Name: "bitfield", Arity: -2, Flags: grows, Keys: firstArg, KeyUse: "RW access update variable_flags", Run: bitfield, vary: varyBitfield,
			Syntax:  "key [GET type offset|SET type offset value|INCRBY type offset increment|OVERFLOW <WRAP|SAT|FAIL> ...]",
			Summary: "Read and change integers of any width at any bit of a string."},
		{Name: "bitfield_ro", Arity: -2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO access", Run: bitfield,
			Syntax: "key [GET type offset ...]", Summary: "Read integers of any width at any bit of a string."},
	})
}

// parseBitOffset takes an offset that counts in units of so many bits.
func (c *Call) parseBitOffset(arg []byte, unit int64) (int64, error) {
	n, ok := codec.ParseInt(arg)
	if !ok || n < 0 || n > math.MaxInt64/64 || n*unit/8 >= min(c.MaxBulk, maxGrownString) {
		return 0, Error("ERR bit offset is not an integer or out of range")
	}
	return n * unit, nil
}

func getbit(c *Call) error {
	offset, err := c.parseBitOffset(c.Args[2], 1)
	if err != nil {
		return err
	}
	s, err := c.openString(c.Args[1])
	if err != nil {
		return err
	}
	bit, err := s.Bits(offset, 1)
	return c.replyCount(int(bit), err)
}

func setbit(c *Call) error {
	offset, err := c.parseBitOffset(c.Args[2], 1)
	if err != nil {
		return err
	}
	bit, ok := codec.ParseInt(c.Args[3])
	if !ok || bit&^1 != 0 {
		return Error("ERR bit is not an integer or out of range")
	}
	s, err := c.openString(c.Args[1])
	if err != nil {
		return err
	}
	old, err := s.Bits(offset, 1)
	if changed := old != uint64(bit) || offset/8 >= s.Len(); err == nil && (changed || !s.Raw()) {
		if err = s.SetBits(offset, 1, uint64(bit)); err == nil {
			c.storeEdit(c.Args[1], s.Head(), changed)
		}
	}
	return c.replyCount(int(old), err)
}

// bitRange is the inclusive range of BITCOUNT and BITPOS.
type bitRange struct {
	start, end int64
	inBits     bool
}

func (r *bitRange) parseUnit(arg []byte) error {
	if r.inBits = is(arg, "bit"); !r.inBits && !is(arg, "byte") {
		return ErrSyntax
	}
	return nil
}

// within gives the range as from one bit up to another.
func (r *bitRange) within(s *value.String) (from, to int64) {
	if r.inBits {
		return stringRange(r.start, r.end, s.Len()*8)
	}
	from, to = stringRange(r.start, r.end, s.Len())
	return from * 8, to * 8
}

func parseBitcountRange(args [][]byte) (r bitRange, err error) {
	if r.end = -1; len(args) > 3 {
		return r, ErrSyntax
	}
	if len(args) > 0 {
		r.start, err = parseInt(args[0])
	}
	if len(args) > 1 && err == nil {
		r.end, err = parseInt(args[1])
	}
	if len(args) == 3 && err == nil {
		err = r.parseUnit(args[2])
	}
	return r, err
}

func bitcount(c *Call) error {
	r, err := parseBitcountRange(c.Args[2:])
	if err != nil {
		return err
	}
	s, err := c.openString(c.Args[1])
	if err != nil || r.end < r.start && r.start < 0 {
		return c.replyCount(0, err)
	}
	n, err := s.CountBits(r.within(&s))
	c.Reply.Int(n)
	return err
}

// parseBitposRange checks the unit before the end, as Redis does here.
func parseBitposRange(args [][]byte) (r bitRange, err error) {
	if r.end = -1; len(args) > 3 {
		return r, ErrSyntax
	}
	if len(args) > 0 {
		r.start, err = parseInt(args[0])
	}
	if len(args) > 2 && err == nil {
		err = r.parseUnit(args[2])
	}
	if len(args) > 1 && err == nil {
		r.end, err = parseInt(args[1])
	}
	return r, err
}

func bitpos(c *Call) error {
	bit, err := parseInt(c.Args[2])
	if err != nil {
		return err
	}
	if bit&^1 != 0 {
		return Error("ERR The bit argument must be 1 or 0.")
	}
	r, err := parseBitposRange(c.Args[3:])
	if err != nil {
		return err
	}
	h, err := c.open(c.Args[1], value.TypeString)
	if !h.Exists() {
		return c.replyCount(int(-bit), err)
	}
	s := c.values().String(h)
	from, to := r.within(&s)
	at, err := s.FindBit(bit == 1, from, to)
	// If no end was given, zeros follow the string.
	if endGiven := len(c.Args) > 4; from == to || at == to && (bit == 1 || endGiven) {
		at = -1
	}
	c.Reply.Int(at)
	return err
}

func bitop(c *Call) error {
	var op value.BitOperation
	switch name := c.Args[1]; {
	case is(name, "and"):
		op = value.BitAnd
	case is(name, "or"):
		op = value.BitOr
	case is(name, "xor"):
		op = value.BitXor
	case !is(name, "not"):
		return ErrSyntax
	case len(c.Args) != 4:
		return Error("ERR BITOP NOT must be called with a single source key.")
	default:
		op = value.BitNot
	}
	sources := make([]value.String, 0, 4)
	for _, key := range c.Args[3:] {
		s, err := c.openString(key)
		if err != nil {
			return err
		}
		sources = append(sources, s)
	}
	result, err := c.values().CombineBits(op, sources)
	if err != nil {
		return err
	}
	c.Reply.Int(result.Len())
	return c.storeResult(c.Args[2], result.Head())
}
