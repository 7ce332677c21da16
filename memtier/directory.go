package memtier

import "slices"

// directory lists an index's leaves, which together cover all fragments. It is
// replaced, never changed, so prefetching can read it without the lock.
type directory struct {
	ends   []uint32
	leaves []*leaf
}

func (d *directory) find(fragment uint32) int {
	// Hashes are spread evenly, so the guess is seldom far off.
	i := int(uint64(fragment) * uint64(len(d.ends)) >> fragmentBits)
	for d.ends[i] <= fragment {
		i++
	}
	for i > 0 && d.ends[i-1] > fragment {
		i--
	}
	return i
}

// leafOf needs an index that is registered.
func (x *Index) leafOf(fragment uint32) *leaf {
	d := x.directory.Load()
	return d.leaves[d.find(fragment)]
}

func (x *Index) leaves() []*leaf {
	if d := x.directory.Load(); d != nil {
		return d.leaves
	}
	return nil
}

// replaceLeaves puts new leaves, made of the entries and divided at the bounds, in
// the place of leaves i up to j.
func (x *Index) replaceLeaves(i, j int, entries []slot, bounds ...uint32) {
	old := x.leaves()
	d := &directory{leaves: slices.Clone(old[:i])}
	for _, l := range old[i:j] {
		x.shard.putBlock(l.block)
	}
	for k := 1; k < len(bounds); k++ {
		l, n := &leaf{first: bounds[k-1], end: bounds[k]}, 0
		for n < len(entries) && entries[n].fragment() < l.end {
			n++
		}
		l.fill(x.shard, entries[:n])
		d.leaves, entries = append(d.leaves, l), entries[n:]
	}
	d.leaves = append(d.leaves, old[j:]...)
	for _, l := range d.leaves {
		d.ends = append(d.ends, l.end)
	}
	x.directory.Store(d)
}

func (s *Shard) entriesOf(leaves ...*leaf) []slot {
	s.gathered = s.gathered[:0]
	for _, l := range leaves {
		s.gathered = l.appendEntries(s.gathered)
	}
	return s.gathered
}

func (x *Index) insert(s slot) {
	x.count(s, +1)
	for l := x.leafOf(s.fragment()); !l.insert(s); l = x.leafOf(s.fragment()) {
		entries := x.shard.entriesOf(l)
		if len(entries) >= maxLeafEntries && entries[len(entries)/2].fragment() > entries[0].fragment() {
			i := x.directory.Load().find(l.first)
			x.replaceLeaves(i, i+1, entries, l.first, entries[len(entries)/2].fragment(), l.end)
		} else {
			l.fill(x.shard, entries)
		}
	}
}

// tighten merges and shrinks emptied leaves, which make sampling slow and keep memory
// from records.
func (x *Index) tighten() {
	for i := 0; i < len(x.leaves()); {
		leaves := x.leaves()
		l := leaves[i]
		if i+1 < len(leaves) && l.entries+leaves[i+1].entries < maxLeafEntries/2 {
			x.replaceLeaves(i, i+2, x.shard.entriesOf(l, leaves[i+1]), l.first, leaves[i+1].end)
			continue
		}
		if l.sparse() {
			l.fill(x.shard, x.shard.entriesOf(l))
		}
		i++
	}
}

// MaxIndexes is how many indexes of a shard can hold records at once.
const MaxIndexes = 1 << 16

// register gives the index its first leaf, and the number by which its records name it.
func (x *Index) register() {
	s := x.shard
	number := slices.Index(s.indexes, nil)
	if number < 0 {
		if number = len(s.indexes); number == MaxIndexes {
			panic("memtier: too many indexes")
		}
		s.indexes = append(s.indexes, nil)
	}
	s.indexes[number], x.number = x, uint16(number)
	x.replaceLeaves(0, 0, nil, 0, uint32(End))
}

// unregister gives up the leaves and the number of an empty index.
func (x *Index) unregister() {
	if d := x.directory.Swap(nil); d != nil {
		for _, l := range d.leaves {
			x.shard.putBlock(l.block)
		}
		x.shard.indexes[x.number] = nil
	}
}
