package tree

// Tree is one tree within a Txn. Edits change its Root, which the owner must keep.
type Tree struct {
	Root Ref
	txn  *Txn
}

// Len returns the number of items.
func (t *Tree) Len() int64 { return t.Root.Count }

// Get returns the value under a key.
func (t *Tree) Get(key []byte) (value []byte, found bool, err error) {
	c := t.Cursor()
	if found = c.Find(key); found {
		value = c.Value()
	}
	return value, found && c.err == nil, c.err
}

// Rank returns the number of items before the key, and whether the key is there.
func (t *Tree) Rank(key []byte) (rank int64, found bool, err error) {
	c := t.Cursor()
	found = c.Find(key)
	return c.Rank(), found, c.err
}

// At returns the item at a rank, which must be below Len.
func (t *Tree) At(rank int64) (key, value []byte, err error) {
	c := t.Cursor()
	if c.SeekRank(rank) {
		key, value = c.Key(), c.Value()
	}
	return key, value, c.err
}

// Put stores a value under a key, and reports whether the key is new.
func (t *Tree) Put(key, value []byte) (added bool, err error) {
	c := t.Cursor()
	if c.Find(key) {
		return false, t.Replace(&c, value)
	}
	return true, t.Insert(&c, key, value)
}

// Delete removes a key, and reports whether it was there.
func (t *Tree) Delete(key []byte) (found bool, err error) {
	c := t.Cursor()
	if !c.Find(key) {
		return false, c.err
	}
	return true, t.Remove(&c)
}

// InsertAt adds an item with no key, at a rank from 0 to Len.
func (t *Tree) InsertAt(rank int64, value []byte) error {
	c := t.Cursor()
	c.SeekRank(rank)
	return t.Insert(&c, nil, value)
}

// Append adds a last item. Its key must be empty, or after all others. A tree that is
// built this way has full pages, and each is written once.
func (t *Tree) Append(key, value []byte) error {
	c := t.Cursor()
	c.SeekRank(t.Len())
	return t.Insert(&c, key, value)
}

// Drop empties the tree, and reads nothing.
func (t *Tree) Drop() error { return t.DeleteRange(0, t.Len()) }

// Expect says that the key is about to be looked up. If the command then has to read
// the disk, it reads the key's page too. Up to 64 pages are read together. It is nearly
// free while the command has met no cold page.
func (t *Tree) Expect(key []byte) {
	if t.txn.Cold {
		t.txn.expect(t.firstMissingFor(key))
	}
}

// ExpectRank is Expect for a rank.
func (t *Tree) ExpectRank(rank int64) {
	if count := t.Len(); t.txn.Cold {
		t.txn.expect(t.firstMissing(func(p *Page) (i int) {
			i, rank = p.childAt(rank, count)
			count = p.children[i].Count
			return i
		}))
	}
}

// Foresee says that a later command will look the key up. Its page is read in the background.
func (t *Tree) Foresee(key []byte) {
	if id := t.firstMissingFor(key); id != 0 {
		t.txn.store.ReadAhead(id)
	}
}

func (t *Tree) firstMissingFor(key []byte) PageID {
	sought := targetOf(key)
	return t.firstMissing(sought.descend)
}

// firstMissing returns the first page on a way down that is not in memory, or 0.
func (t *Tree) firstMissing(choose func(*Page) int) PageID {
	for l := t.Root.Link; l != 0; {
		p := t.txn.store.Cached(l)
		if p == nil {
			return l.ID()
		}
		if !p.isBranch() {
			break
		}
		l = p.children[choose(p)].Link
	}
	return 0
}

// Copy returns a tree with the same items and pages of its own.
func (t *Tree) Copy() (Tree, error) {
	copied, c := t.txn.Open(Ref{}), t.Cursor()
	for ok := c.SeekRank(0); ok; ok = c.Next() {
		if value := c.Value(); c.err == nil {
			c.err = copied.Append(c.Key(), value)
		}
	}
	return copied, c.err
}
