package tree

import "slices"

// Cursor is a place in a tree: an item, or the gap before the first or after the last.
// After an edit of the tree, it must seek again.
//
// Methods that move report whether the cursor is on an item. After an error they report
// false, and Err tells why.
type Cursor struct {
	txn    *Txn
	root   Ref
	height int // of the path; the last step is the leaf
	path   [maxHeight]step
	err    error

	// Leaves that were read ahead, in the order of travel, and how many to read next time.
	ahead      []*Page
	aheadCount int
}

type step struct {
	page *Page
	at   int
}

// Cursor returns a cursor that must seek before anything else.
func (t *Tree) Cursor() Cursor { return Cursor{txn: t.txn, root: t.Root} }

// Err returns the error that stopped the cursor, if any.
func (c *Cursor) Err() error { return c.err }

func (c *Cursor) leaf() *step { return &c.path[c.height-1] }

// Valid reports whether the cursor is on an item.
func (c *Cursor) Valid() bool {
	if c.height == 0 || c.err != nil {
		return false
	}
	s := c.leaf()
	return s.at >= 0 && s.at < s.page.items.count()
}

// enter extends the path, and returns the new step, or nil after an error.
func (c *Cursor) enter(l Link) *step {
	if c.height == maxHeight {
		c.err = ErrMalformed
		return nil
	}
	s := &c.path[c.height]
	if s.page, c.err = c.txn.page(l); c.err == nil && !s.page.isBranch() {
		c.err = c.txn.visit()
	}
	if c.err != nil {
		return nil
	}
	c.height++
	return s
}

func (c *Cursor) enterRoot() *step {
	if c.height = 0; c.root.Link == 0 || c.err != nil {
		return nil
	}
	return c.enter(c.root.Link)
}

// Find moves to the key, or else to where Tree.Insert must put it. That may be the end of
// a leaf, which is no item: Find reads only the one leaf that could hold the key.
func (c *Cursor) Find(key []byte) (found bool) {
	s, t := c.enterRoot(), targetOf(key)
	for ; s != nil && s.page.isBranch(); s = c.enter(s.page.children[s.at].Link) {
		s.at = t.descend(s.page)
	}
	if s != nil {
		s.at, found = t.search(s.page.items)
	}
	return found
}

// Seek moves to the first item that is not before the key.
func (c *Cursor) Seek(key []byte) bool {
	return c.Find(key) || c.Valid() || c.height > 0 && c.err == nil && c.cross(+1)
}

// SeekBefore moves to the last item that is before the key.
func (c *Cursor) SeekBefore(key []byte) bool {
	c.Find(key)
	return c.Prev()
}

// SeekRank moves to the item that has so many before it. The rank is from 0 to Len.
func (c *Cursor) SeekRank(rank int64) bool {
	count := c.root.Count
	s := c.enterRoot()
	for ; s != nil && s.page.isBranch(); s = c.enter(s.page.children[s.at].Link) {
		s.at, rank = s.page.childAt(rank, count)
		count = s.page.children[s.at].Count
	}
	if s != nil {
		s.at = int(rank)
	}
	return c.Valid()
}

// Rank returns how many items are before the cursor, also after a Find that failed.
func (c *Cursor) Rank() (rank int64) {
	if c.height == 0 || c.err != nil {
		return 0
	}
	for _, s := range c.path[:c.height-1] {
		for i := range s.page.children[:s.at] {
			rank += s.page.children[i].Count
		}
	}
	return rank + int64(c.leaf().at)
}

// Next moves to the following item.
func (c *Cursor) Next() bool { return c.Move(+1) }

// Prev moves to the preceding item.
func (c *Cursor) Prev() bool { return c.Move(-1) }

// Move is Next for +1 and Prev for -1.
func (c *Cursor) Move(direction int) bool {
	if c.height == 0 || c.err != nil {
		return false
	}
	s := c.leaf()
	count := s.page.items.count()
	s.at = min(max(s.at+direction, -1), count)
	return s.at >= 0 && s.at < count || c.cross(direction)
}

// cross moves to the nearest item of the neighbouring leaf, if there is one.
func (c *Cursor) cross(direction int) bool {
	level := c.height - 2
	for ; level >= 0; level-- {
		if s := &c.path[level]; s.at+direction >= 0 && s.at+direction < len(s.page.children) {
			break
		}
	}
	if level < 0 {
		return false
	}
	c.path[level].at += direction
	for ; level < c.height-1; level++ {
		parent, s := &c.path[level], &c.path[level+1]
		if level < c.height-2 {
			s.page, c.err = c.txn.page(parent.page.children[parent.at].Link)
		} else {
			s.page, c.err = c.nextLeaf(parent, direction)
		}
		if c.err != nil {
			return false
		}
		switch {
		case direction > 0:
			s.at = 0
		case s.page.isBranch():
			s.at = len(s.page.children) - 1
		default:
			s.at = s.page.items.count() - 1
		}
	}
	return true
}

// nextLeaf returns the parent's current child. The longer a walk has been, the further it reads ahead.
func (c *Cursor) nextLeaf(parent *step, direction int) (*Page, error) {
	const maxAhead, maxAheadBytes = 32, 128 << 10
	x, children := c.txn, parent.page.children
	x.Work.Walked++
	if err := x.visit(); err != nil {
		return nil, err
	}
	id := children[parent.at].Link.ID()
	if len(c.ahead) > 0 && c.ahead[0] != nil && c.ahead[0].ID == id {
		p := c.ahead[0]
		c.ahead[0], c.ahead = nil, c.ahead[1:]
		return p, nil
	}
	c.aheadCount = min(c.aheadCount*2+1, maxAhead)
	if p := x.store.Cached(children[parent.at].Link); p != nil {
		return p, nil
	}
	var buffer [maxAhead]PageID
	ids, size := append(buffer[:0], id), int64(0)
	for i := parent.at + direction; i >= 0 && i < len(children) && len(ids) < c.aheadCount; i += direction {
		if size += children[i].Bytes; size > maxAheadBytes {
			break
		}
		if l := children[i].Link; x.store.Cached(l) == nil {
			ids = append(ids, l.ID())
		}
	}
	pages, err := x.load(ids...)
	if err != nil {
		return nil, err
	}
	p := pages[0]
	c.ahead = slices.Clone(pages[1:len(ids)])
	clear(pages)
	return p, nil
}

// ForeseeBeyond has the next few leaves read in the background, if the command has met a
// cold page in a tree that is being edited. The cursor must be on an item.
func (c *Cursor) ForeseeBeyond(direction int) {
	const leaves = 16
	if !c.txn.Cold || c.txn.Mode == Probe || c.height < 2 || !c.txn.store.Recent(c.root.Link.ID()) {
		return
	}
	parent := &c.path[c.height-2]
	for i, n := parent.at+direction, 0; i >= 0 && i < len(parent.page.children) && n < leaves; i, n = i+direction, n+1 {
		if l := parent.page.children[i].Link; c.txn.store.Cached(l) == nil {
			c.txn.store.ReadAhead(l.ID())
		}
	}
}

// Key returns the item's key.
func (c *Cursor) Key() []byte {
	s := c.leaf()
	key, _ := s.page.items.item(s.at)
	return key
}

// Value returns the item's value. One of more than 32 KB is read now, and is nil if
// that fails, which stops the cursor.
func (c *Cursor) Value() []byte {
	s := c.leaf()
	if s.page.isChunked() {
		return c.joinChunks(s.page)
	}
	_, value := s.page.items.item(s.at)
	return value
}

// ValueLen returns the length of the item's value, and reads nothing.
func (c *Cursor) ValueLen() int {
	s := c.leaf()
	_, value := s.page.items.item(s.at)
	n := len(value)
	for i := range s.page.children {
		n += int(s.page.children[i].Bytes) - itemSize(nil, nil)
	}
	return n
}

func (c *Cursor) joinChunks(p *Page) []byte {
	value := make([]byte, 0, c.ValueLen())
	chunks := Cursor{txn: c.txn, aheadCount: len(p.children)}
	for at := (step{page: p}); at.at < len(p.children); at.at++ {
		chunk, err := chunks.nextLeaf(&at, +1)
		if err != nil {
			c.err = err
			return nil
		}
		_, part := chunk.items.item(0)
		value = append(value, part...)
	}
	return value
}
