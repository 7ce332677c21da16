package value

import (
	"bytes"

	"terrace/codec"
)

// fitsZSetListpack reports whether a small sorted set of that many members and bytes may gain one.
func (x *Context) fitsZSetListpack(members, size int, member []byte) bool {
	const overhead = 2 * codec.MaxDoubleLen // a score, and the framing of both entries
	return members < x.Limits.ZSetMaxListpackEntries && len(member) <= x.Limits.ZSetMaxListpackValue &&
		size+len(member)+overhead <= maxPackedBytes
}

func (z *ZSet) findPacked(member []byte) int { return z.packed.Find(z.packed.First(), member, 1) }

// packedMember returns bytes that are valid until its next call.
func (z *ZSet) packedMember(at int) []byte {
	if z.digits == nil {
		z.digits = (*[20]byte)(z.context.Buffer(20)[:20])
	}
	return z.packed.Text(at, z.digits)
}

func (z *ZSet) packedScore(at int) float64 {
	if n, ok := z.packed.Int(at); ok {
		return float64(n)
	}
	var unused [20]byte
	score, _ := codec.ParseDouble(z.packed.Text(at, &unused))
	return score
}

// packedPlace returns where a member that is not in the listpack belongs.
func (z *ZSet) packedPlace(member []byte, score float64) int {
	l := z.packed
	follows := func(at int) bool {
		other := z.packedScore(l.Next(at))
		return score > other || score == other && bytes.Compare(member, z.packedMember(at)) > 0
	}
	// Scores are often times, and then the place is the end.
	if l.First() == l.End() || follows(l.Prev(l.Prev(l.End()))) {
		return l.End()
	}
	at := l.First()
	for follows(at) {
		at = l.Next(l.Next(at))
	}
	return at
}

func (z *ZSet) insertPacked(at int, member []byte, score float64) {
	if score == 0 {
		score = 0 // Redis packs -0 as the integer 0
	}
	var text [codec.MaxDoubleLen]byte
	z.packed = z.packed.Insert(at, member, codec.AppendDouble(text[:0], score))
}

// countPacked returns how many members, from the first on, pass a test of their offset.
func (z *ZSet) countPacked(passes func(at int) bool) (n int64) {
	l := z.packed
	for at := l.First(); at < l.End() && passes(at); at = l.Next(l.Next(at)) {
		n++
	}
	return n
}

func (z *ZSet) walkPacked(r ZRange, withScores bool, visit func(member []byte, score float64) error) error {
	l := z.packed
	at := l.Seek(int(2 * r.first()))
	for range r.Len() {
		scoreAt, score := l.Next(at), 0.0
		if withScores {
			score = z.packedScore(scoreAt)
		}
		if err := visit(z.packedMember(at), score); err != nil {
			return err
		}
		if r.Reverse {
			at = l.Skip(at, -2)
		} else {
			at = l.Next(scoreAt)
		}
	}
	return nil
}

// unpack converts the set to its large form.
func (z *ZSet) unpack() error {
	b := z.context.NewZSetBuilder(ScoreOrder)
	b.startTrees()
	if err := z.Walk(z.All(), true, b.Add); err != nil {
		return err
	}
	err := b.finishTrees()
	z.packed, z.scores, z.members = nil, b.scores.tree, b.members.tree
	return err
}
