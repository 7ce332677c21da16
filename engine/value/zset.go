package value

import (
	"bytes"
	"encoding/binary"
	"math"

	"terrace/codec"
	"terrace/engine/tree"
)

// ZSet is a sorted set. Its small form is a listpack of members and scores in turn, in order.
// Its large form is two trees, and never becomes small again:
//
//	scores:  ordered score u64 | member  ->  nothing, or one byte if the score is -0
//	members: member key                  ->  the score's bits, without trailing zero bytes
type ZSet struct {
	context         *Context
	packed          codec.Listpack // nil in the large form
	scores, members tree.Tree
	digits          *[20]byte
}

// ZSet opens a sorted set.
func (x *Context) ZSet(h Head) ZSet {
	z := ZSet{context: x}
	x.openTrees(h, &z.scores, &z.members)
	switch h.Kind {
	case None:
		z.packed = codec.NewListpack(x.editable(nil))
	case ZSetPacked:
		z.packed = x.editable(h.Value)
	}
	return z
}

// Head returns what the key must hold after the edits.
func (z *ZSet) Head() Head {
	switch {
	case z.Len() == 0:
		return Head{}
	case z.Packed():
		return Head{Kind: ZSetPacked, Value: z.packed}
	}
	return z.context.pagedHead(ZSetPaged, nil, &z.scores, &z.members)
}

// Packed reports whether the set is in its small form.
func (z *ZSet) Packed() bool { return z.packed != nil }

// Len returns the number of members.
func (z *ZSet) Len() int64 {
	if z.Packed() {
		return int64(z.packed.Len() / 2)
	}
	return z.scores.Len()
}

// Cold reports whether it is worth calling the Expect methods.
func (z *ZSet) Cold() bool { return !z.Packed() && z.context.Txn.Cold }

// Expect says that a member is about to be looked up.
func (z *ZSet) Expect(member []byte) {
	if z.Cold() {
		var buffer zsetKeyBuffer
		z.members.Expect(z.context.appendMemberKey(buffer[:0], member))
	}
}

// ExpectRank says that the member at a rank is about to be read.
func (z *ZSet) ExpectRank(rank int64) { z.scores.ExpectRank(rank) }

// Score returns a member's score.
func (z *ZSet) Score(member []byte) (score float64, found bool, err error) {
	if z.Packed() {
		at := z.findPacked(member)
		if at == z.packed.End() {
			return 0, false, nil
		}
		return z.packedScore(z.packed.Next(at)), true, nil
	}
	var buffer zsetKeyBuffer
	stored, found, err := z.members.Get(z.context.appendMemberKey(buffer[:0], member))
	return indexedScore(stored), found, err
}

// Rank returns how many members come before one, and its score.
func (z *ZSet) Rank(member []byte) (rank int64, score float64, found bool, err error) {
	if l := z.packed; z.Packed() {
		target := z.findPacked(member)
		if target == l.End() {
			return 0, 0, false, nil
		}
		for at := l.First(); at < target; at = l.Next(l.Next(at)) {
			rank++
		}
		return rank, z.packedScore(l.Next(target)), true, nil
	}
	if score, found, err = z.Score(member); !found {
		return 0, 0, false, err
	}
	var buffer zsetKeyBuffer
	rank, _, err = z.scores.Rank(appendScoreKey(buffer[:0], score, member))
	return rank, score, true, err
}

// Scan visits about count members from a cursor on, or all of a small set, and returns the
// next cursor.
func (z *ZSet) Scan(cursor uint64, count int, visit func(member []byte, score float64) error) (next uint64, err error) {
	if z.Packed() {
		return 0, z.Walk(z.All(), true, visit)
	}
	return scanMembers(&z.members, cursor, count, func(c *tree.Cursor) error {
		return visit(memberOf(c.Key()), indexedScore(c.Value()))
	})
}

// zsetKeyBuffer holds the key of a usual member in either tree.
type zsetKeyBuffer [96]byte

const scoreSize = 8

// orderedScore maps scores to numbers in the same order, and both zeros to one.
func orderedScore(score float64) uint64 {
	if score < 0 {
		return ^math.Float64bits(score)
	}
	return math.Float64bits(score) | 1<<63
}

func appendScoreKey(dst []byte, score float64, member []byte) []byte {
	return append(binary.BigEndian.AppendUint64(dst, orderedScore(score)), member...)
}

// appendZeroSign appends the value of an item in the tree of scores.
func appendZeroSign(dst []byte, score float64) []byte {
	if score == 0 && math.Signbit(score) {
		return append(dst, '-')
	}
	return dst
}

// scoreAt returns the score of an item in the tree of scores.
func scoreAt(c *tree.Cursor) float64 {
	switch bits := binary.BigEndian.Uint64(c.Key()); {
	case bits < 1<<63:
		return math.Float64frombits(^bits)
	case bits == 1<<63 && c.ValueLen() > 0:
		return math.Copysign(0, -1)
	default:
		return math.Float64frombits(bits &^ (1 << 63))
	}
}

// indexValue returns the value of an item in the tree of members. Whole numbers are short.
func indexValue(buffer *[scoreSize]byte, score float64) []byte {
	binary.BigEndian.PutUint64(buffer[:], math.Float64bits(score))
	return bytes.TrimRight(buffer[:], "\x00")
}

// indexedScore is the reverse of indexValue.
func indexedScore(stored []byte) float64 { return math.Float64frombits(tree.Prefix(stored)) }
