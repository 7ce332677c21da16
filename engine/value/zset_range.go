package value

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"sort"
)

// ZRange is the members of a sorted set from one rank up to another, which is not below it.
// Ranks count from the lowest score, also if the range is to be walked in Reverse.
type ZRange struct {
	From, To int64
	Reverse  bool
}

// Len returns the number of members.
func (r ZRange) Len() int64 { return r.To - r.From }

func (r ZRange) first() int64 {
	if r.Reverse {
		return r.To - 1
	}
	return r.From
}

// Limit skips some members in the direction of the walk, and keeps up to count of the rest.
// A negative count keeps all, and a negative offset none.
func (r ZRange) Limit(offset, count int64) ZRange {
	if offset < 0 || offset >= r.Len() {
		return ZRange{}
	}
	if rest := r.Len() - offset; count < 0 || count > rest {
		count = rest
	}
	if r.Reverse {
		return ZRange{r.To - offset - count, r.To - offset, true}
	}
	return ZRange{r.From + offset, r.From + offset + count, false}
}

// All returns the range of all members.
func (z *ZSet) All() ZRange { return ZRange{To: z.Len()} }

// Walk visits a range. Unless withScores is set, the scores that it shows mean nothing.
// A member is valid until visit returns.
func (z *ZSet) Walk(r ZRange, withScores bool, visit func(member []byte, score float64) error) error {
	if r.Len() == 0 {
		return nil
	}
	if z.Packed() {
		return z.walkPacked(r, withScores, visit)
	}
	c, direction := z.scores.Cursor(), +1
	if r.Reverse {
		direction = -1
	}
	for left, ok := r.Len(), c.SeekRank(r.first()); ok; ok = c.Move(direction) {
		if err := visit(c.Key()[scoreSize:], scoreAt(&c)); err != nil {
			return err
		}
		if left--; left == 0 {
			break
		}
	}
	return c.Err()
}

// ScoreCut is a place between members: before all that have the score, or After them.
type ScoreCut struct {
	Score float64
	After bool
}

func (cut ScoreCut) ordered() uint64 {
	if cut.After {
		return orderedScore(cut.Score) + 1
	}
	return orderedScore(cut.Score)
}

// ByScore returns the members between two cuts.
func (z *ZSet) ByScore(low, high ScoreCut) (ZRange, error) {
	start, end := low.ordered(), high.ordered()
	if start >= end {
		return ZRange{}, nil
	}
	if z.Packed() {
		var r ZRange
		r.To = z.countPacked(func(at int) bool {
			score := orderedScore(z.packedScore(z.packed.Next(at)))
			if score < start {
				r.From++
			}
			return score < end
		})
		return r, nil
	}
	var startKey, endKey [scoreSize]byte
	binary.BigEndian.PutUint64(startKey[:], start)
	binary.BigEndian.PutUint64(endKey[:], end)
	// The second search is made even if the first meets a cold page, so that one wait serves both.
	from, _, startErr := z.scores.Rank(startKey[:])
	to, _, endErr := z.scores.Rank(endKey[:])
	return ZRange{From: from, To: to}, cmp.Or(startErr, endErr)
}

// LexCut is a place between members: before Member or After it; or, whatever those say,
// before all members if End is negative and after all if it is positive.
type LexCut struct {
	Member []byte
	After  bool
	End    int
}

func (cut LexCut) follows(member []byte) bool {
	order := bytes.Compare(cut.Member, member)
	return order > 0 || order == 0 && cut.After
}

// ByLex returns the members between two cuts. As in Redis, that has a meaning only if the
// order by score is also the order by bytes.
func (z *ZSet) ByLex(low, high LexCut) (ZRange, error) {
	from, lowErr := z.lexRank(low)
	to, highErr := z.lexRank(high)
	return ZRange{From: from, To: max(from, to)}, cmp.Or(lowErr, highErr)
}

func (z *ZSet) lexRank(cut LexCut) (int64, error) {
	switch {
	case cut.End < 0:
		return 0, nil
	case cut.End > 0:
		return z.Len(), nil
	case z.Packed():
		return z.countPacked(func(at int) bool { return cut.follows(z.packedMember(at)) }), nil
	}
	c := z.scores.Cursor()
	if !c.SeekRank(0) {
		return 0, c.Err()
	}
	var buffer zsetKeyBuffer
	key := appendScoreKey(buffer[:0], scoreAt(&c), cut.Member)
	if cut.After {
		key = append(key, 0)
	}
	if !c.Seek(key) || !cut.follows(c.Key()[scoreSize:]) {
		return c.Rank(), c.Err()
	}
	// The scores differ, so the keys are no guide.
	from := c.Rank()
	n := sort.Search(int(z.Len()-from), func(i int) bool {
		return !c.SeekRank(from+int64(i)) || !cut.follows(c.Key()[scoreSize:])
	})
	return from + int64(n), c.Err()
}
