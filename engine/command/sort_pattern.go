package command

import (
	"bytes"

	"terrace/engine"
	"terrace/engine/value"
)

// sortPattern is an argument of BY or GET: "#" for the element itself, or a key in which
// the element replaces the first star, and then perhaps "->" and a field. Anything else
// finds nothing.
type sortPattern struct {
	isElement, namesKey   bool
	prefix, suffix, field []byte
}

func beforeNul(text []byte) []byte { return clip(text, len(text)) }

func parseSortPattern(pattern []byte) sortPattern {
	searched := beforeNul(pattern)
	star := bytes.IndexByte(searched, '*')
	if star < 0 {
		return sortPattern{isElement: string(searched) == "#"}
	}
	p := sortPattern{namesKey: true, prefix: pattern[:star], suffix: pattern[star+1:]}
	if suffix, field, _ := bytes.Cut(searched[star+1:], []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, p.suffix[len(suffix)+len("->"):]
	}
	return p
}

// resultVisitor is shown what a pattern has found for an element. Both are valid during the visit.
type resultVisitor func(element, result []byte, found bool) error

// getEach visits, for each element, what each pattern finds. No patterns stand for "#".
func (c *Call) getEach(patterns []sortPattern, each func(elementVisitor) error, visit resultVisitor) error {
	if len(patterns) == 0 {
		return each(func(element []byte) error { return visit(element, element, true) })
	}
	r := patternReader{call: c, visit: visit}
	err := each(func(element []byte) (err error) {
		for i := 0; i < len(patterns) && err == nil; i++ {
			err = r.add(&patterns[i], element)
		}
		return err
	})
	if err != nil {
		return err
	}
	return r.flush()
}

// patternReader collects look-ups, so that their cold keys are read together.
type patternReader struct {
	call    *Call
	visit   resultVisitor
	lookups []patternLookup
	keys    [][]byte
	data    []byte // of the elements and keys
}

type patternLookup struct {
	pattern      *sortPattern
	element, key []byte
}

func (r *patternReader) add(p *sortPattern, element []byte) error {
	const maxLookups, maxBytes = 256, 256 << 10
	start := len(r.data)
	r.data = append(append(append(r.data, p.prefix...), element...), p.suffix...)
	key := r.data[start:]
	r.lookups = append(r.lookups, patternLookup{p, key[len(p.prefix):][:len(element)], key})
	if p.namesKey {
		r.keys = append(r.keys, key)
	}
	if len(r.lookups) < maxLookups && len(r.data) < maxBytes {
		return nil
	}
	return r.flush()
}

func (r *patternReader) flush() error {
	if len(r.keys) > 0 {
		r.call.Session.Preload(r.keys)
		defer r.call.Session.Preload(nil) // the keys' bytes are about to be reused
	}
	for _, l := range r.lookups {
		result, found, err := r.call.lookUp(l)
		if err != nil {
			return err
		}
		if err := r.visit(l.element, result, found); err != nil {
			return err
		}
	}
	r.lookups, r.keys, r.data = r.lookups[:0], r.keys[:0], r.data[:0]
	return nil
}

// lookUp takes a key of the wrong type for a missing one.
func (c *Call) lookUp(l patternLookup) (result []byte, found bool, err error) {
	switch {
	case l.pattern.isElement:
		return l.element, true, nil
	case !l.pattern.namesKey:
		return nil, false, nil
	}
	h, _, err := c.Session.Peek(l.key)
	switch t := h.Kind.Type(); {
	case t == value.TypeString && l.pattern.field == nil:
		s := c.values().String(h)
		result, err = s.Bytes()
		return result, true, err
	case t == value.TypeHash && l.pattern.field != nil:
		return c.lookUpField(l.key, h, l.pattern.field)
	}
	return nil, false, err
}

func (c *Call) lookUpField(key []byte, h value.Head, field []byte) (result []byte, found bool, err error) {
	hash := c.values().PeekHash(h, c.fieldTime(h))
	if result, found, err = hash.Get(field); err == nil && hash.Expired() && c.Last.Flags&Write != 0 {
		// A replay would find the field alive. The sweeper is about to log the same, so this
		// record is true even if the command fails. An expired key has logged its own DEL.
		c.Session.Log(engine.Overwrite, [][]byte{wordHdel, key, field})
	}
	return result, found, err
}
