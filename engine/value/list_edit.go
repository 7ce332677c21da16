package value

import (
	"math"
	"slices"

	"terrace/codec"
)

// Push adds elements at an end, one after the other.
func (l *List) Push(end End, elements ...[]byte) error {
	if err := l.makeRoom(elements...); err != nil {
		return err
	}
	for _, element := range elements {
		rank := int64(0)
		if end == Right {
			rank = l.Len()
		}
		if err := l.insert(rank, element); err != nil {
			return err
		}
	}
	return nil
}

// Insert adds an element at a rank from 0 to Len.
func (l *List) Insert(rank int64, element []byte) error {
	if err := l.makeRoom(element); err != nil {
		return err
	}
	return l.insert(rank, element)
}

func (l *List) insert(rank int64, element []byte) error {
	if l.packed != nil {
		l.packed = l.packed.Insert(l.packed.Seek(int(rank)), element)
		return nil
	}
	l.leastPacked += int64(codec.ListpackEntrySize(element))
	return l.tree.InsertAt(rank, element)
}

// Set replaces the element at a rank, which must be below Len.
func (l *List) Set(rank int64, element []byte) error {
	if err := l.makeRoom(element); err != nil {
		return err
	}
	if l.packed != nil {
		l.packed = l.packed.Replace(l.packed.Seek(int(rank)), element)
		return nil
	}
	c := l.tree.Cursor()
	if c.SeekRank(rank) {
		l.leastPacked += int64(codec.ListpackEntrySize(element) - c.ValueLen() - maxEntryOverhead)
	}
	if err := l.tree.Replace(&c, element); err != nil {
		return err
	}
	return l.shrink()
}

// Pop removes the element at an end of a list that is not empty. It lasts as long as the command.
func (l *List) Pop(end End) (element []byte, err error) {
	rank := l.rankFrom(end, 0)
	if l.packed != nil {
		at := l.packed.Seek(int(rank))
		element = l.context.Copy(l.packed.Text(at, l.digits))
		l.packed = l.packed.Delete(at, 1)
		return element, nil
	}
	c := l.tree.Cursor()
	if c.SeekRank(rank) {
		c.ForeseeBeyond(end.inward())
		element = l.context.Copy(c.Value())
	}
	if err := l.tree.Remove(&c); err != nil {
		return nil, err
	}
	l.leastPacked -= int64(codec.ListpackEntrySize(element))
	return element, l.shrink()
}

// Keep removes all but the elements from one rank up to another.
func (l *List) Keep(from, to int64) error {
	if from == to {
		from, to = 0, 0
	}
	if err := l.deleteRange(to, l.Len()); err != nil {
		return err
	}
	if err := l.deleteRange(0, from); err != nil {
		return err
	}
	return l.shrink()
}

func (l *List) deleteRange(from, to int64) error {
	if l.packed != nil {
		l.packed = l.packed.Delete(l.packed.Seek(int(from)), int(to-from))
		return nil
	}
	before := l.tree.Root.Bytes
	err := l.tree.DeleteRange(from, to)
	l.leastPacked -= before - l.tree.Root.Bytes + (to-from)*maxEntryOverhead
	return err
}

// Remove deletes up to limit occurrences of an element, those nearest to an end.
func (l *List) Remove(element []byte, start End, limit int64) (removed int64, err error) {
	// Many are found before any is deleted, since each edit ends the reading ahead.
	var buffer [256]int64
	for skip := int64(0); removed < limit; {
		ranks, wanted := buffer[:0], int(min(limit-removed, int64(len(buffer))))
		err := l.Search(element, start, skip, l.Len()-skip, func(rank int64) bool {
			ranks = append(ranks, rank)
			return len(ranks) < wanted
		})
		if err != nil {
			return 0, err
		}
		if len(ranks) == 0 {
			break
		}
		skip = l.rankFrom(start, ranks[len(ranks)-1]) + 1 - int64(len(ranks))
		if start == Left {
			slices.Reverse(ranks)
		}
		if err := l.deleteRanks(ranks); err != nil {
			return 0, err
		}
		if removed += int64(len(ranks)); len(ranks) < wanted {
			break
		}
	}
	if removed == 0 {
		return 0, nil
	}
	return removed, l.shrink()
}

// deleteRanks takes them in falling order.
func (l *List) deleteRanks(ranks []int64) error {
	for len(ranks) > 0 {
		run := 1
		for run < len(ranks) && ranks[run] == ranks[0]-int64(run) {
			run++
		}
		if err := l.deleteRange(ranks[run-1], ranks[0]+1); err != nil {
			return err
		}
		ranks = ranks[run:]
	}
	return nil
}

// maxEntryOverhead is the most that a listpack entry takes beside its text.
const maxEntryOverhead = 10

// listBounds are the most that a listpack may hold.
type listBounds struct{ elements, bytes int64 }

// bounds reads list-max-listpack-size: a number of elements, or from -1 to -5 for 4 to 64 KB.
// A list becomes a listpack again only at half of that.
func (l *List) bounds() (growing, shrinking listBounds) {
	setting := int64(l.context.Limits.ListMaxListpackSize)
	if setting >= 0 {
		const bytes = 8 << 10
		return listBounds{max(setting, 1), bytes}, listBounds{setting / 2, bytes}
	}
	bytes := int64(2<<10) << min(-setting, 5)
	return listBounds{math.MaxInt64, bytes}, listBounds{math.MaxInt64, bytes / 2}
}

// makeRoom leaves the small form if it cannot take the elements.
func (l *List) makeRoom(elements ...[]byte) error {
	packed := l.packed
	if packed == nil {
		return nil
	}
	size := len(packed)
	for _, element := range elements {
		size += len(element)
	}
	if most, _ := l.bounds(); int64(size) <= most.bytes && int64(packed.Len()+len(elements)) <= most.elements {
		return nil
	}
	l.packed, l.leastPacked = nil, int64(len(packed))
	for at := packed.First(); at < packed.End(); at = packed.Next(at) {
		if err := l.tree.Append(nil, packed.Text(at, l.digits)); err != nil {
			return err
		}
	}
	return nil
}

// shrink returns to the small form if the list has become small enough.
func (l *List) shrink() error {
	// No element takes this many times more in a tree than in a listpack.
	const maxSaving = 4
	_, most := l.bounds()
	if l.packed != nil || l.leastPacked > most.bytes || l.Len() > most.elements || l.tree.Root.Bytes > maxSaving*most.bytes {
		return nil
	}
	packed := codec.NewListpack(l.context.Buffer(int(l.tree.Root.Bytes) + 256))
	err := l.Walk(Left, 0, l.Len(), func(element []byte) error {
		packed = packed.Append(element)
		return nil
	})
	if l.leastPacked = int64(len(packed)); err != nil || l.leastPacked > most.bytes {
		return err
	}
	l.packed = packed
	return l.tree.Drop()
}
