package value

import "terrace/engine/tree"

// input is a set or a sorted set, as the algebra reads it. The member index of a large sorted
// set is read as a set's tree. All the scores that it shows are weighted, and may be NaN.
type input struct {
	set    Set
	scored bool
	length int64
	weight float64
	// walker, if not nil, answers look-ups that come in the order of keys.
	walker *tree.Cursor
}

func (x *Context) input(h Head) input {
	in := input{set: x.viewSet(h), scored: h.Kind.Type() == TypeZSet, weight: 1}
	if h.Kind == ZSetPaged {
		in.set.kind, in.set.tree = SetPaged, x.ZSet(h).members
	}
	if in.length = in.set.Len(); h.Kind == ZSetPacked {
		in.length = int64(in.set.packed().Len() / 2)
	}
	return in
}

func (in *input) paged() bool { return in.set.kind == SetPaged }

func (in *input) packedZSet() ZSet { return ZSet{context: in.set.x, packed: in.set.small} }

// weigh rounds the product, which must not be fused with a sum.
func (in *input) weigh(score float64) float64 { return float64(score * in.weight) }

func (in *input) scoreAt(c *tree.Cursor) float64 {
	if !in.scored {
		return in.weight
	}
	return in.weigh(indexedScore(c.Value()))
}

func (in *input) eachSmall(visit func(member []byte, score float64) error) error {
	if !in.scored {
		return in.set.Each(func(member []byte) error { return visit(member, in.weight) })
	}
	z := in.packedZSet()
	return z.Walk(z.All(), true, func(member []byte, score float64) error { return visit(member, in.weigh(score)) })
}

// eachKey visits the member keys, which are in order if the input is paged.
func (in *input) eachKey(visit func(key []byte, score float64) error) error {
	if !in.paged() {
		key := in.set.x.Buffer(64)
		return in.eachSmall(func(member []byte, score float64) error {
			key = in.set.x.appendMemberKey(key[:0], member)
			return visit(key, score)
		})
	}
	c := in.set.tree.Cursor()
	for ok := c.SeekRank(0); ok; ok = c.Next() {
		if err := visit(c.Key(), in.scoreAt(&c)); err != nil {
			return err
		}
	}
	return c.Err()
}

// find looks up a member key, of which a small input ignores the hash.
func (in *input) find(key []byte) (score float64, found bool, err error) {
	switch {
	case in.walker != nil:
		c := in.walker
		if !c.Valid() {
			c.Seek(key)
		}
		for ok := c.Valid(); ok && string(c.Key()) < string(key); {
			ok = c.Next()
		}
		if found = c.Valid() && string(c.Key()) == string(key); found {
			score = in.scoreAt(c)
		}
		return score, found, c.Err()
	case in.paged():
		c := in.set.tree.Cursor()
		if found = c.Find(key); found {
			score = in.scoreAt(&c)
		}
		return score, found, c.Err()
	case in.scored:
		z := in.packedZSet()
		score, found, err = z.Score(memberOf(key))
		return in.weigh(score), found, err
	}
	_, found = in.set.findSmall(memberOf(key))
	return in.weight, found, nil
}
