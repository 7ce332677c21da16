package command

import (
	"bytes"
	"math"
	"slices"

	"terrace/codec"
	"terrace/engine"
	"terrace/engine/value"
)

type overflowRule uint8

const (
	overflowWraps overflowRule = iota
	overflowSaturates
	overflowFails
)

// bitfieldStep is one GET, SET or INCRBY.
type bitfieldStep struct {
	offset, operand      int64
	width                int
	signed, writes, adds bool
	overflow             overflowRule
}

func varyBitfield(args [][]byte) (engine.Access, string) {
	if slices.ContainsFunc(args[2:], func(arg []byte) bool { return is(arg, "set") || is(arg, "incrby") }) {
		return engine.Write, "RW access update"
	}
	return engine.Read, "RO access"
}

func (c *Call) parseBitfieldSteps(steps []bitfieldStep, args [][]byte) (_ []bitfieldStep, err error) {
	var overflow overflowRule
	for used := 0; len(args) > 0 && err == nil; args = args[used:] {
		step := bitfieldStep{overflow: overflow, adds: is(args[0], "incrby")}
		switch {
		case is(args[0], "overflow") && len(args) >= 2:
			used = 2
			overflow, err = parseOverflowRule(args[1])
			continue
		case is(args[0], "get") && len(args) >= 3:
			used = 3
		case (step.adds || is(args[0], "set")) && len(args) >= 4:
			used, step.writes = 4, true
		default:
			return nil, ErrSyntax
		}
		if err = c.parseBitfieldPlace(&step, args[1], args[2]); err == nil && step.writes {
			step.operand, err = parseInt(args[3])
		}
		steps = append(steps, step)
	}
	return steps, err
}

func parseOverflowRule(arg []byte) (overflowRule, error) {
	switch {
	case is(arg, "wrap"):
		return overflowWraps, nil
	case is(arg, "sat"):
		return overflowSaturates, nil
	case is(arg, "fail"):
		return overflowFails, nil
	}
	return 0, Error("ERR Invalid OVERFLOW type specified")
}

func (c *Call) parseBitfieldPlace(step *bitfieldStep, kind, offset []byte) (err error) {
	var width int64
	if len(kind) > 0 && (kind[0] == 'i' || kind[0] == 'u') {
		step.signed = kind[0] == 'i'
		width, _ = codec.ParseInt(kind[1:])
	}
	if width < 1 || width > 64 || width == 64 && !step.signed {
		return Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	step.width = int(width)
	if index, counted := bytes.CutPrefix(offset, []byte("#")); counted {
		step.offset, err = c.parseBitOffset(index, width)
	} else {
		step.offset, err = c.parseBitOffset(offset, 1)
	}
	return err
}

// number is what the lowest bits of a word mean in the step's type.
func (step *bitfieldStep) number(word uint64) int64 {
	spare := 64 - step.width
	if step.signed {
		return int64(word<<spare) >> spare
	}
	return int64(word << spare >> spare)
}

// result returns what a step that writes makes of a number, or false if it fails.
func (step *bitfieldStep) result(old int64) (n int64, ok bool) {
	least, most := int64(0), int64(math.MaxInt64)>>max(63-step.width, 0)
	if step.signed {
		most = math.MaxInt64 >> (64 - step.width)
		least = -most - 1
	}
	if !step.adds {
		old = 0
	}
	sum := old + step.operand
	wrapped := step.number(uint64(sum))
	switch exact := (sum < old) == (step.operand < 0) && wrapped == sum; {
	case exact || step.overflow == overflowWraps:
		return wrapped, true
	case step.overflow == overflowFails:
		return 0, false
	case step.operand > 0:
		return most, true
	case !step.adds && (!step.signed || most-step.operand < 0):
		// Redis's SET takes a negative number for a huge one if the type is unsigned, or if the
		// number's distance from the top overflows.
		return most, true
	}
	return least, true
}

func bitfield(c *Call) error {
	var buffer [8]bitfieldStep
	steps, err := c.parseBitfieldSteps(buffer[:0], c.Args[2:])
	if err != nil {
		return err
	}
	var needed int64 // even for a step that fails
	for _, step := range steps {
		if step.writes {
			needed = max(needed, (step.offset+int64(step.width)+7)/8)
		}
	}
	if needed > 0 && c.Last.Flags&ReadOnly != 0 {
		return Error("ERR BITFIELD_RO only supports the GET subcommand")
	}
	s, err := c.openString(c.Args[1])
	grows, changed := needed > s.Len(), false
	reshapes := grows || needed > 0 && !s.Raw()
	if reshapes && err == nil {
		err = s.Grow(needed)
	}
	if err != nil {
		return err
	}
	c.Reply.Array(len(steps))
	for i := range steps {
		const pagesAtOnce = 64
		if i%pagesAtOnce == 0 {
			for _, step := range steps[i:min(i+pagesAtOnce, len(steps))] {
				s.Expect(step.offset / 8)
			}
		}
		wrote, err := c.runBitfieldStep(&s, &steps[i], grows)
		if err != nil {
			return err
		}
		changed = changed || wrote
	}
	if changed || reshapes {
		c.storeEdit(c.Args[1], s.Head(), changed || grows)
	}
	if grows && !changed { // every write has failed
		c.announceAs()
	}
	return nil
}

// runBitfieldStep takes any write to a string that has grown for a change.
func (c *Call) runBitfieldStep(s *value.String, step *bitfieldStep, grown bool) (changed bool, err error) {
	word, err := s.Bits(step.offset, step.width)
	old := step.number(word)
	if err != nil || !step.writes {
		c.Reply.Int(old)
		return false, err
	}
	n, ok := step.result(old)
	switch {
	case !ok:
		c.Reply.Null()
	case step.adds:
		c.Reply.Int(n)
	default:
		c.Reply.Int(old)
	}
	if !ok || n == old {
		return ok && grown, nil
	}
	return true, s.SetBits(step.offset, step.width, uint64(n))
}
