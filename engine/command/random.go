package command

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// pickBatch is as many ranks as a tree reads the pages of together.
const pickBatch = 64

// randomRequest is what SRANDMEMBER, HRANDFIELD or ZRANDMEMBER asks for.
type randomRequest struct {
	count   int64
	single  bool // no count was given, so the reply is one member and no array
	repeats bool // the count was negative
	paired  bool // each member comes with its value or score
}

// parseRandom reads what follows the key. pairWord is the option that asks for pairs, in
// lower case, or empty if the command has none.
func parseRandom(args [][]byte, pairWord string) (randomRequest, error) {
	if len(args) == 0 {
		return randomRequest{count: 1, single: true}, nil
	}
	if len(args) > 1 && pairWord == "" {
		return randomRequest{}, ErrSyntax
	}
	count, err := parseInt(args[0])
	r := randomRequest{count: max(count, -count), repeats: count < 0, paired: len(args) > 1}
	switch {
	case err != nil:
	case count == math.MinInt64:
		err = Error("ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807")
	case len(args) > 2 || r.paired && !is(args[1], pairWord):
		err = ErrSyntax
	case r.paired && r.count > math.MaxInt64/2:
		err = Error("ERR value is out of range")
	}
	return r, err
}

// rankPicker chooses ranks, all equally likely, in memory that does not depend on how many:
//
//	picks := c.pickRanks(request, n)
//	for ranks := picks.next(); len(ranks) > 0; ranks = picks.next() {
//
// Distinct ranks come in rising order, unless they are one batch and not all that there are.
type rankPicker struct {
	source  rand.PCG
	total   int64 // how many ranks it gives in all
	repeats bool
	shuffle bool
	current rankSpan
	waiting []rankSpan // the spans above the current one, the nearest last
	batch   [pickBatch]int64
}

// rankSpan is size ranks, of which count are yet to be picked.
type rankSpan struct{ from, size, count int64 }

// pickRanks answers a request with ranks below n, which may be 0. The value must be open.
func (c *Call) pickRanks(r randomRequest, n int64) rankPicker {
	if r.repeats && c.Last.detaches {
		// Even a small value can give a reply that no disk holds.
		c.Session.AllowDetach()
	}
	// Every attempt at a command picks the same. One that chose afresh after a cold page
	// would favour the members in memory, and waste the read.
	if *c.seed == 0 {
		*c.seed = rand.Uint64()
	}
	count := r.count
	if !r.repeats || n == 0 {
		count = min(count, n)
	}
	return rankPicker{
		source: *rand.NewPCG(*c.seed, *c.seed), total: count, repeats: r.repeats,
		shuffle: count <= pickBatch && count < n, current: rankSpan{0, n, count},
	}
}

// below scales a random fraction, so a probe finds the right page even if n then changes a little.
func (p *rankPicker) below(n int64) int64 {
	scaled, _ := bits.Mul64(p.source.Uint64(), uint64(n))
	return int64(scaled)
}

// next returns up to pickBatch ranks, which are valid until the next call, or none at the end.
func (p *rankPicker) next() []int64 {
	s := &p.current
	for !p.repeats && (s.count == 0 && len(p.waiting) > 0 || s.count > pickBatch && s.count < s.size) {
		if last := len(p.waiting) - 1; s.count == 0 {
			*s, p.waiting = p.waiting[last], p.waiting[:last]
		} else {
			p.waiting = append(p.waiting, p.split(s))
		}
	}
	ranks := p.batch[:min(s.count, pickBatch)]
	switch {
	case p.repeats:
		for i := range ranks {
			ranks[i] = p.below(s.size)
		}
	case s.count == s.size:
		for i := range ranks {
			ranks[i] = s.from
			s.from, s.size = s.from+1, s.size-1
		}
	default:
		p.sample(s, ranks)
		if !p.shuffle {
			slices.Sort(ranks)
		}
	}
	s.count -= int64(len(ranks))
	return ranks
}

// split cuts off the upper half. It deals the picks to the halves one by one, each in
// proportion to the ranks that are still free there, so every choice stays equally likely.
func (p *rankPicker) split(s *rankSpan) (upper rankSpan) {
	half := s.size / 2
	upper = rankSpan{from: s.from + half, size: s.size - half}
	for dealt := range s.count {
		if p.below(s.size-dealt) < upper.size-upper.count {
			upper.count++
		}
	}
	s.size, s.count = half, s.count-upper.count
	return upper
}

// sample fills ranks with distinct ones in random order: Floyd's method, shuffling as it goes.
func (p *rankPicker) sample(s *rankSpan, ranks []int64) {
	for i := range ranks {
		highest := s.size - int64(len(ranks)-i)
		rank := s.from + p.below(highest+1)
		if slices.Contains(ranks[:i], rank) {
			rank = s.from + highest
		}
		place := p.below(int64(i) + 1)
		ranks[i] = ranks[place]
		ranks[place] = rank
	}
}

// openPicks starts a reply of so many elements. A request without a count gets no array.
func (c *Call) openPicks(request randomRequest, elements int) {
	if !request.single {
		c.Reply.Array(elements)
	} else if elements == 0 {
		c.Reply.Null()
	}
}
