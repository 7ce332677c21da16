package memtier

import (
	"cmp"
	"slices"
)

const (
	// One round demotes the worst few of a large sample, which is both cheaper and
	// more exact than the worst one of a small sample, again and again.
	maxVictimsPerRound = 8
	// Neighbouring slots are sampled together, because they share a cache line.
	sampleRun       = 8
	maxSampledSlots = 16384
)

type candidate struct {
	slot  slot
	score int64
}

// demoteSome demotes a few records by the policy, and reports false if none is clean.
func (s *Shard) demoteSome(now Clock) bool {
	x, eligible, m := s.pickIndex()
	if x == nil {
		return false
	}
	victims := min(maxVictimsPerRound, 1+eligible/32)
	s.sample(x, m, min(eligible, victims*s.policy.Load().samples))

	// The worst gather at the front, in order.
	worst := s.candidates[:0]
	for _, c := range s.candidates {
		c.score = s.policy.Load().score(s.record(c.slot.ref()), now)
		if len(worst) == victims {
			if c.score <= worst[victims-1].score {
				continue
			}
			worst = worst[:victims-1]
		}
		at, _ := slices.BinarySearchFunc(worst, c, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
		worst = slices.Insert(worst, at, c)
	}
	// Records that came in together tend to be as bad as each other. Taking all of
	// those from one segment spares both more samples and moving the survivors.
	if least := worst[len(worst)-1].score; s.policy.Load().ranking != byChance {
		s.demoteNeighbours(x, worst[0].slot.ref().segment(), m, least, now)
		// Samples go by number, so a few large records would rarely be looked at.
		for range sampleRun {
			if n := uint32(s.below(len(s.segments))); s.segments[n].large() {
				s.demoteNeighbours(x, n, m, least, now)
			}
		}
	}
	for _, c := range worst {
		if p, ok := x.positionOf(c.slot.fragment(), c.slot.ref()); ok {
			x.demote(p)
		}
	}
	x.tighten()
	return true
}

// demoteNeighbours demotes x's records in a segment that match and score at least least.
func (s *Shard) demoteNeighbours(x *Index, number uint32, m matcher, least int64, now Clock) {
	bad := s.residents(number, func(b stored) bool { return b.number() == x.number && s.policy.Load().score(b, now) >= least })
	for _, r := range bad {
		if p, _ := x.positionOf(r.fragment, r.where); m.accepts(p.slot()) {
			x.demote(p)
		}
	}
}

// pickIndex draws an index with a chance in proportion to the records that it could
// give up, and returns their number and what matches them.
func (s *Shard) pickIndex() (*Index, int, matcher) {
	if s.policy.Load().volatileFirst {
		if x, n := s.drawIndex(func(x *Index) int { return x.cleanVolatile }); x != nil {
			return x, n, matcher{mask: anyDirty, anyOf: volatile}
		}
	}
	x, n := s.drawIndex(func(x *Index) int { return x.entries - x.dirty[0] - x.dirty[1] })
	return x, n, matcher{mask: anyDirty, anyOf: refMask}
}

func (s *Shard) drawIndex(weight func(*Index) int) (drawn *Index, drawnWeight int) {
	total := 0
	for _, x := range s.indexes {
		if x == nil {
			continue
		}
		w := weight(x)
		if total += w; w > 0 && s.below(total) < w {
			drawn, drawnWeight = x, w
		}
	}
	return drawn, drawnWeight
}

// sample fills s.candidates with n matching slots, of which x has at least as many.
// Where they are rare it settles for fewer, but at least one.
func (s *Shard) sample(x *Index, m matcher, n int) {
	s.candidates = s.candidates[:0]
	leaves := x.leaves()
	for budget := maxSampledSlots; len(s.candidates) < n; {
		i := s.below(len(leaves))
		// A leaf is drawn about as often as it has entries.
		if len(leaves) > 1 && s.below(maxLeafEntries) > leaves[i].entries {
			continue
		}
		at := s.below(len(leaves[i].slots))
		for end := min(n, len(s.candidates)+sampleRun); len(s.candidates) < end; budget-- {
			if budget <= 0 && len(s.candidates) > 0 {
				return
			}
			if sampled := leaves[i].slots[at]; m.accepts(sampled) {
				prefetch(s.address(sampled))
				s.candidates = append(s.candidates, candidate{slot: sampled})
			}
			if at++; at == len(leaves[i].slots) {
				i, at = (i+1)%len(leaves), 0
			}
		}
	}
}

// below returns a random number from 0 to n-1.
func (s *Shard) below(n int) int { return int(s.random.Uint64() >> 32 * uint64(n) >> 32) }
