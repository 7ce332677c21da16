package value

const (
	// An input up to so many times as long as the first is walked beside it, and not searched.
	walkedRatio = 16
	// maxSieveBytes ends a batch of long members early.
	maxSieveBytes = 64 << 10
)

// sieve passes on the members that all of its inputs have, for an intersection, or that none
// has. It takes them in batches, so that the cold pages of a batch are read together.
type sieve struct {
	x          *Context
	inputs     []input
	wanted     bool // whether a member must be found
	aggregate  Aggregate
	needsHash  bool
	keys       []byte
	count      int
	candidates [expectBatch]candidate
}

// A candidate's member key is a part of sieve.keys.
type candidate struct {
	start, end int
	score      float64
}

// newSieve returns a sieve for members that come from first, in its order.
func (a *Algebra) newSieve(first *input, inputs []input) sieve {
	s := sieve{x: a.x, inputs: inputs, wanted: a.operation == Intersection, aggregate: a.Aggregate, keys: a.x.Buffer(2 << 10)}
	walkers := 0
	for i := range inputs {
		in := &inputs[i]
		s.needsHash = s.needsHash || in.paged()
		if in.paged() && first.paged() && in.length/walkedRatio <= first.length && walkers < maxWalkers {
			in.walker = new(in.set.tree.Cursor())
			walkers++
		}
	}
	return s
}

func (s *sieve) addMember(member []byte, score float64, visit func([]byte, float64) error) error {
	start := len(s.keys)
	if s.needsHash {
		s.keys = s.x.appendMemberKey(s.keys, member)
	} else {
		s.keys = append(append(s.keys, make([]byte, memberHashSize)...), member...)
	}
	return s.added(start, score, visit)
}

func (s *sieve) addKey(key []byte, score float64, visit func([]byte, float64) error) error {
	s.keys = append(s.keys, key...)
	return s.added(len(s.keys)-len(key), score, visit)
}

func (s *sieve) added(start int, score float64, visit func([]byte, float64) error) error {
	s.candidates[s.count] = candidate{start, len(s.keys), score}
	if s.count++; s.count < len(s.candidates) && len(s.keys) < maxSieveBytes {
		return nil
	}
	return s.flush(visit)
}

// flush visits what passes of the batch, and starts another.
func (s *sieve) flush(visit func(member []byte, score float64) error) (err error) {
	batch := s.candidates[:s.count]
	for i := 0; i < len(s.inputs) && len(batch) > 0; i++ {
		if batch, err = s.sift(batch, &s.inputs[i]); err != nil {
			return err
		}
	}
	for _, c := range batch {
		if err := visit(memberOf(s.keys[c.start:c.end]), c.score); err != nil {
			return err
		}
	}
	s.keys, s.count = s.keys[:0], 0
	return nil
}

func (s *sieve) sift(batch []candidate, in *input) ([]candidate, error) {
	if s.x.Txn.Cold && in.paged() && in.walker == nil {
		for _, c := range batch {
			in.set.tree.Expect(s.keys[c.start:c.end])
		}
	}
	kept := batch[:0]
	for _, c := range batch {
		score, found, err := in.find(s.keys[c.start:c.end])
		if err != nil {
			return nil, err
		}
		if found {
			c.score = s.aggregate.combine(c.score, score)
		}
		if found == s.wanted {
			kept = append(kept, c)
		}
	}
	return kept, nil
}
