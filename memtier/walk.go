package memtier

// Cursor is a place in an index's hash order. It survives any change to the index,
// so a long walk can let go of the lock between steps. Zero is the start.
type Cursor uint32

// End is the cursor after the last entry.
const End Cursor = 1 << fragmentBits

// A step ends with its leaf, or after changing about this many entries.
const changesPerStep = 512

// CursorAt returns a cursor at or just before the hash, which must be the shard's.
func (s *Shard) CursorAt(hash uint64) Cursor { return Cursor(s.fragment(hash)) }

// Offset returns how far from the shard's first hash the cursor is.
func (s *Shard) Offset(c Cursor) uint64 { return uint64(c) << fragmentShift >> s.bits }

// Filter chooses the entries of a walk.
type Filter uint8

// Newest entries are those that Find would give, tombstones included.
const (
	Newest           Filter = iota
	Unwritten               // newest, and not clean
	UnwrittenWithTTL        // and with an expiry
	Frozen                  // shadows included
	Unsettled
	FrozenUnsettled
)

// matcher accepts slots that have all bits of want, none of the rest of mask, and
// one of anyOf.
type matcher struct{ mask, want, anyOf slot }

func (m matcher) accepts(s slot) bool { return s&m.mask == m.want && s&m.anyOf != 0 }

func (x *Index) matcher(f Filter) matcher {
	frozen := x.shard.frozenBit()
	switch f {
	case Unwritten:
		return matcher{mask: shadow, anyOf: anyDirty}
	case UnwrittenWithTTL:
		return matcher{mask: shadow | volatile, want: volatile, anyOf: anyDirty}
	case Frozen:
		return matcher{anyOf: frozen}
	case Unsettled:
		return matcher{anyOf: unsettled}
	case FrozenUnsettled:
		return matcher{mask: unsettled, want: unsettled, anyOf: frozen}
	}
	return matcher{mask: shadow, anyOf: refMask}
}

// AtMost returns an upper bound on the entries that the filter chooses. It is exact
// for Frozen and Unsettled.
func (x *Index) AtMost(f Filter) int {
	frozen := x.dirty[parity(x.shard.frozenBit())]
	switch f {
	case Unwritten:
		return x.dirty[0] + x.dirty[1]
	case UnwrittenWithTTL:
		return x.dirtyVolatile
	case Frozen:
		return frozen
	case Unsettled:
		return x.unsettled
	case FrozenUnsettled:
		return min(frozen, x.unsettled)
	}
	return x.entries
}

// Walk visits entries from the cursor on, for one short step, and returns where to
// go on. The order is by hash, except among near-equal hashes; a step never ends
// between those, so a few more visits may follow one that returned false. visit must
// not change the index.
func (x *Index) Walk(from Cursor, f Filter, visit func(*Entry) bool) Cursor {
	if x.AtMost(f) == 0 {
		return End
	}
	var e Entry
	return x.step(from, x.matcher(f), func(p position) bool {
		// Records lie in no order, so each would otherwise be a cache miss.
		if ahead := p.leaf.slots[min(p.at+8, len(p.leaf.slots)-1)]; ahead != 0 {
			prefetch(x.shard.address(ahead))
		}
		x.read(p, &e)
		return visit(&e)
	})
}

// step is the one loop under all walks. visit may remove the entry that it is given.
func (x *Index) step(from Cursor, m matcher, visit func(position) bool) Cursor {
	if x.entries == 0 || from >= End {
		return End
	}
	p := x.seek(uint32(from))
	l, more, last := p.leaf, true, uint32(from)
	for p.at < len(l.slots) {
		s, entries := p.slot(), l.entries
		if s != 0 {
			if !more && s.fragment() != last {
				return Cursor(s.fragment())
			}
			last = s.fragment()
			if m.accepts(s) && !visit(p) {
				more = false
			}
		}
		if l.entries == entries {
			p.at++
		}
	}
	return Cursor(l.end)
}

// change is a step that alters each entry that it matches.
func (x *Index) change(from Cursor, m matcher, alter func(position)) Cursor {
	changes := 0
	return x.step(from, m, func(p position) bool {
		alter(p)
		changes++
		return changes < changesPerStep
	})
}

// Clean does one step of recording that the frozen entries are now on disk.
func (x *Index) Clean(from Cursor) Cursor {
	if x.AtMost(Frozen) == 0 {
		return End
	}
	return x.change(from, x.matcher(Frozen), func(p position) {
		if s := p.slot(); s&(shadow|tombstone) != 0 {
			x.discard(p)
		} else {
			x.replace(p, s&^anyDirty)
		}
	})
}

// DemoteAll does one step of demoting every clean entry.
func (x *Index) DemoteAll(from Cursor) Cursor {
	return x.change(from, matcher{mask: anyDirty, anyOf: refMask}, x.demote)
}

// Drop does one step of freeing the whole index, to which nothing may be added any more.
func (x *Index) Drop(from Cursor) Cursor {
	next := x.change(from, matcher{anyOf: refMask}, x.discard)
	if next == End {
		x.unregister()
	}
	return next
}
