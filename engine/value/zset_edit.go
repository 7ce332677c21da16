package value

import (
	"errors"
	"math"

	"terrace/engine/tree"
)

// ErrScoreNaN says that an increment would add infinities of opposite signs.
var ErrScoreNaN = errors.New("resulting score is not a number (NaN)")

// ZAddOptions are the options of ZADD that bear on one member.
type ZAddOptions struct {
	OnlyNew, OnlyExisting bool
	OnlyGreater, OnlyLess bool
	Increment             bool
}

// ZAddOutcome is what Add did.
type ZAddOutcome uint8

// The outcomes. A member is skipped if the options forbid the change.
const (
	ZSkipped ZAddOutcome = iota
	ZUnchanged
	ZUpdated
	ZAdded
)

// decide returns what is to become of a member, and its score.
func (o ZAddOptions) decide(old float64, found bool, score float64) (ZAddOutcome, float64, error) {
	switch {
	case !found && o.OnlyExisting, found && o.OnlyNew:
		return ZSkipped, 0, nil
	case !found:
		return ZAdded, score, nil
	case o.Increment:
		score += old
	}
	switch {
	case math.IsNaN(score):
		return ZSkipped, 0, ErrScoreNaN
	case o.OnlyGreater && score <= old, o.OnlyLess && score >= old:
		return ZSkipped, 0, nil
	case score == old:
		return ZUnchanged, score, nil
	}
	return ZUpdated, score, nil
}

// Reserve converts the set at once if so many members are too many for the small form,
// as Redis does before it knows how many of them are new. It reports whether it did.
func (z *ZSet) Reserve(members int) (converted bool, err error) {
	if !z.Packed() || members <= z.context.Limits.ZSetMaxListpackEntries {
		return false, nil
	}
	return true, z.unpack()
}

// Add gives a member a score, and returns the score that results.
func (z *ZSet) Add(member []byte, score float64, o ZAddOptions) (ZAddOutcome, float64, error) {
	if !z.Packed() {
		return z.addPaged(member, score, o)
	}
	at, old := z.findPacked(member), 0.0
	found := at != z.packed.End()
	if found {
		old = z.packedScore(z.packed.Next(at))
	}
	outcome, score, err := o.decide(old, found, score)
	switch {
	case outcome < ZUpdated:
		return outcome, score, err
	case found:
		z.packed = z.packed.Delete(at, 2)
	case !z.context.fitsZSetListpack(int(z.Len()), len(z.packed), member):
		if err := z.unpack(); err != nil {
			return ZSkipped, 0, err
		}
		return z.addPaged(member, score, o)
	}
	z.insertPacked(z.packedPlace(member, score), member, score)
	return outcome, score, nil
}

// addPaged reads all its pages before its first edit, in at most two rounds: the member's
// with the new score's, and then the old score's.
func (z *ZSet) addPaged(member []byte, score float64, o ZAddOptions) (ZAddOutcome, float64, error) {
	var memberBuffer, scoreBuffer zsetKeyBuffer
	if !o.Increment {
		z.ExpectScore(member, score)
	}
	key, index, old := z.context.appendMemberKey(memberBuffer[:0], member), z.members.Cursor(), 0.0
	found := index.Find(key)
	if err := index.Err(); err != nil {
		if !o.Increment && errors.Is(err, tree.ErrRetry) {
			// Before a command's first miss, Expect does nothing. This adds to the same wait.
			_, _, _ = z.scores.Get(appendScoreKey(scoreBuffer[:0], score, member))
		}
		return ZSkipped, 0, err
	}
	if found {
		old = indexedScore(index.Value())
	}
	outcome, score, err := o.decide(old, found, score)
	if outcome < ZUpdated {
		return outcome, score, err
	}

	var sign [1]byte
	var stored [scoreSize]byte
	scoreKey := appendScoreKey(scoreBuffer[:0], score, member)
	if found {
		if err := z.leavePlace(member, old, scoreKey); err != nil {
			return ZSkipped, 0, err
		}
	}
	if _, err := z.scores.Put(scoreKey, appendZeroSign(sign[:0], score)); err != nil {
		return ZSkipped, 0, err
	}
	if found {
		return outcome, score, z.members.Replace(&index, indexValue(&stored, score))
	}
	return outcome, score, z.members.Insert(&index, key, indexValue(&stored, score))
}

// leavePlace takes a member out of the tree of scores, once the page of its next key is at hand.
func (z *ZSet) leavePlace(member []byte, score float64, next []byte) error {
	var buffer zsetKeyBuffer
	key := appendScoreKey(buffer[:0], score, member)
	if z.Cold() {
		z.scores.Expect(key)
		if _, _, err := z.scores.Get(next); err != nil {
			return err
		}
	}
	_, err := z.scores.Delete(key)
	return err
}

// ExpectScore says that a member is about to get, or lose, a score.
func (z *ZSet) ExpectScore(member []byte, score float64) {
	if z.Cold() {
		var buffer zsetKeyBuffer
		z.scores.Expect(appendScoreKey(buffer[:0], score, member))
	}
}

// ExpectChange says that a member is about to be moved or removed. It looks the member up,
// so a caller with several should first Expect them all.
func (z *ZSet) ExpectChange(member []byte) error {
	score, found, err := z.Score(member)
	if found {
		z.ExpectScore(member, score)
	}
	return err
}

// Remove deletes a member, and reports whether it was there.
func (z *ZSet) Remove(member []byte) (found bool, err error) {
	if z.Packed() {
		at := z.findPacked(member)
		if found = at != z.packed.End(); found {
			z.packed = z.packed.Delete(at, 2)
		}
		return found, nil
	}
	var buffer zsetKeyBuffer
	index := z.members.Cursor()
	if !index.Find(z.context.appendMemberKey(buffer[:0], member)) {
		return false, index.Err()
	}
	if _, err := z.scores.Delete(appendScoreKey(buffer[:0], indexedScore(index.Value()), member)); err != nil {
		return false, err
	}
	return true, z.members.Remove(&index)
}

// unindexBatch is how many members' pages are read together.
const unindexBatch = 64

// RemoveRange deletes a range. Its time grows with the members that go or with those that
// stay, whichever are fewer.
func (z *ZSet) RemoveRange(r ZRange) (err error) {
	switch staying := z.Len() - r.Len(); {
	case r.Len() == 0:
		return nil
	case z.Packed():
		z.packed = z.packed.Delete(z.packed.Seek(int(2*r.From)), int(2*r.Len()))
		return nil
	case staying == 0 || staying < r.Len() && r.Len() > unindexBatch:
		if err := z.scores.DeleteRange(r.From, r.To); err != nil {
			return err
		}
		return z.reindex()
	case r.Len() <= unindexBatch:
		err = z.unindexFew(r)
	default:
		err = z.unindexMany(r)
	}
	if err != nil {
		return err
	}
	return z.scores.DeleteRange(r.From, r.To)
}

func (z *ZSet) unindexFew(r ZRange) error {
	if z.Cold() && r.Len() > 1 {
		if err := z.Walk(r, false, func(member []byte, _ float64) error { z.Expect(member); return nil }); err != nil {
			return err
		}
	}
	err := z.Walk(r, false, func(member []byte, _ float64) error {
		var buffer zsetKeyBuffer
		_, err := z.members.Delete(z.context.appendMemberKey(buffer[:0], member))
		return err
	})
	if err != nil {
		return err
	}
	return z.foreseePops(r)
}

// foreseePops counts on a removal at one end being followed by others, and has the page of
// a member read some way before its turn.
func (z *ZSet) foreseePops(r ZRange) error {
	const distance = 256
	switch {
	case z.Len() < distance+r.Len() || !z.context.Txn.ReadingAhead():
		return nil
	case r.From == 0:
		r = ZRange{From: distance, To: distance + r.Len()}
	case r.To == z.Len():
		r = ZRange{From: r.From - distance, To: r.To - distance}
	default:
		return nil
	}
	return z.Walk(r, false, func(member []byte, _ float64) error {
		var buffer zsetKeyBuffer
		z.members.Foresee(z.context.appendMemberKey(buffer[:0], member))
		return nil
	})
}

func (z *ZSet) unindexMany(r ZRange) error {
	sorter, err := z.sortedIndexItems(r)
	if err != nil {
		return err
	}
	var keys [unindexBatch][]byte
	for n := len(keys); n == len(keys); {
		for n = 0; n < len(keys) && sorter.Next(); n++ {
			keys[n] = append(keys[n][:0], sorter.Key()...)
			z.members.Expect(keys[n])
		}
		for _, key := range keys[:n] {
			if _, err := z.members.Delete(key); err != nil {
				return err
			}
		}
	}
	return sorter.Err()
}

// reindex makes the tree of members anew.
func (z *ZSet) reindex() error {
	if err := z.members.Drop(); err != nil || z.Len() == 0 {
		return err
	}
	sorter, err := z.sortedIndexItems(z.All())
	if err != nil {
		return err
	}
	return appendSorted(&z.members, sorter)
}

// sortedIndexItems returns what the tree of members holds for a range.
func (z *ZSet) sortedIndexItems(r ZRange) (*Sorter, error) {
	sorter := z.context.NewSorter()
	return sorter, z.Walk(r, true, func(member []byte, score float64) error {
		var buffer zsetKeyBuffer
		var stored [scoreSize]byte
		return sorter.Add(z.context.appendMemberKey(buffer[:0], member), indexValue(&stored, score))
	})
}

func appendSorted(t *tree.Tree, s *Sorter) error {
	for s.Next() {
		if err := t.Append(s.Key(), s.Value()); err != nil {
			return err
		}
	}
	return s.Err()
}
