package tree

import "slices"

// Insert adds an item before the cursor, which Find or SeekRank has placed. Like every
// edit, it returns the cursor's error if it has one.
func (t *Tree) Insert(c *Cursor, key, value []byte) error { return t.put(c, key, value, false) }

// Replace changes the value of the cursor's item.
func (t *Tree) Replace(c *Cursor, value []byte) error {
	if c.err != nil {
		return c.err
	}
	if len(value) == c.ValueLen() && !c.leaf().page.isChunked() {
		return t.Patch(c, 0, value)
	}
	var buffer [64]byte
	return t.put(c, append(buffer[:0], c.Key()...), value, true)
}

// Patch overwrites a part of the item's value, which must be at most 32 KB long.
func (t *Tree) Patch(c *Cursor, offset int, patch []byte) error {
	x := t.txn
	if err := t.begin(c); err != nil {
		return err
	}
	s := c.leaf()
	p := x.editableLeaf(s.page, 0)
	_, value := p.items.item(s.at)
	old := value[offset : offset+len(patch)]
	x.note(undo{page: p, kind: undoPatch, at: p.items.start(s.at+1) - len(value) + offset}, old)
	copy(old, patch)
	if p != s.page {
		t.update(c, c.height-1, p.ref())
	}
	return x.finish()
}

func (t *Tree) begin(c *Cursor) error {
	if c.err != nil {
		return c.err
	}
	if c.root != t.Root {
		panic("tree: an edit through a cursor that is older than the last edit")
	}
	return t.txn.begin()
}

func (t *Tree) put(c *Cursor, key, value []byte, replace bool) error {
	x := t.txn
	if err := t.begin(c); err != nil {
		return err
	}
	if c.height == 0 {
		p, err := x.newLeaf(key, value, 0)
		if err != nil {
			return err
		}
		t.Root = p.ref()
		return x.finish()
	}

	s := c.leaf()
	growth, alone := itemSize(key, value), false
	if replace {
		growth, alone = growth-len(s.page.items.raw(s.at))-slotSize, s.page.items.count() == 1
	}
	if s.page.isChunked() || len(value) > chunkSize || !alone && len(s.page.items)+growth > leafSize {
		return t.overflow(c, key, value, replace)
	}
	p := x.editableLeaf(s.page, growth)
	if replace {
		x.removeItem(p, s.at)
	}
	x.note(undo{page: p, kind: undoInsert, at: s.at}, nil)
	p.items = p.items.insert(s.at, key, value)
	x.remeasure(p)
	t.update(c, c.height-1, p.ref())
	return x.finish()
}

func (x *Txn) removeItem(p *Page, i int) {
	x.note(undo{page: p, kind: undoRemove, at: i}, p.items.raw(i))
	p.items = p.items.remove(i)
}

// newLeaf makes a leaf of one item. Pages may be sealed while it writes a long value.
func (x *Txn) newLeaf(key, value []byte, capacity int) (*Page, error) {
	var chunks []child
	if len(value) > chunkSize {
		// slices.Chunk would move every caller's value to the heap.
		for at := 0; at < len(value); at += chunkSize {
			chunk, _ := x.newLeaf(nil, value[at:min(at+chunkSize, len(value))], 0)
			chunks = append(chunks, child{Ref: Ref{Link: LinkTo(chunk.ID), Bytes: chunk.ref().Bytes}})
			if err := x.finish(); err != nil {
				return nil, err
			}
			if err := x.begin(); err != nil {
				return nil, err
			}
		}
		value, capacity = nil, 0
	}
	return x.newPage(newLeaf(max(capacity, itemSize(key, value))).insert(0, key, value), chunks), nil
}

// overflow is put for an item that does not fit in its leaf.
func (t *Tree) overflow(c *Cursor, key, value []byte, replace bool) error {
	x, s := t.txn, c.leaf()
	old, count, next := s.page, s.page.items.count(), s.at
	if replace {
		next++
	}
	left, right := old.items.span(0, s.at), old.items.span(next, count)
	// A queue, or a tree that is built in order, leaves full pages behind.
	atEnd := s.at == 0 && c.onEdge(-1) || next == count && c.onEdge(+1)
	apart := atEnd || count == 1 || itemSize(key, value) > leafSize/2
	var buffer [3]*Page
	pages, rank := buffer[:0], c.Rank()

	if apart {
		capacity := 0
		if atEnd {
			capacity = leafSize
		}
		own, err := x.newLeaf(key, value, capacity)
		if err != nil {
			return err
		}
		switch {
		case !replace && s.at == 0:
			pages = append(pages, own, old)
		case !replace && s.at == count:
			pages = append(pages, old, own)
		case count == 1:
			x.free(old.ref().Link)
			pages = append(pages, own)
		case s.at == 0:
			pages = append(pages, own, x.rewrite(old, join(0, right), nil))
		default:
			pages = append(pages, x.rewrite(old, join(0, left), nil), own)
			if next < count {
				pages = append(pages, x.newPage(join(0, right), nil))
			}
		}
	} else {
		all := join(itemSize(key, value), left, right).insert(s.at, key, value)
		middle := 1
		for middle < all.count()-1 && all.span(0, middle).size() < all.size()/2 {
			middle++
		}
		pages = append(pages, x.rewrite(old, join(0, all.span(0, middle)), nil), x.newPage(join(0, all.span(middle, all.count())), nil))
	}

	var children [3]child
	for i, p := range pages {
		if children[i].Ref = p.ref(); i > 0 {
			children[i] = children[i].withKey(separator(pages[i-1].items, p.items))
		}
	}
	t.splice(c, c.height-1, 1, children[:len(pages)])
	if err := x.finish(); err != nil || !apart || atEnd {
		return err
	}
	return t.tidy(rank)
}

// separator returns the shortest key that is after all of left, and not after any of right.
func separator(left, right leaf) []byte {
	before, _ := left.item(left.count() - 1)
	key, _ := right.item(0)
	n := 0
	for n < len(before) && n < len(key) && before[n] == key[n] {
		n++
	}
	return key[:min(n+1, len(key))]
}

// onEdge reports whether the cursor's leaf is the tree's first (-1) or last (+1).
func (c *Cursor) onEdge(direction int) bool { return c.onEdgeAt(c.height-1, direction) }

func (c *Cursor) onEdgeAt(level, direction int) bool {
	for _, s := range c.path[:level] {
		if at := s.at + direction; at >= 0 && at < len(s.page.children) {
			return false
		}
	}
	return true
}

// update tells the branches above a level of the path what has become of its page.
func (t *Tree) update(c *Cursor, level int, r Ref) {
	x := t.txn
	for level--; level >= 0; level-- {
		s := &c.path[level]
		old := s.page.children[s.at].Ref
		if old == r {
			return
		}
		p := x.editableBranch(s.page)
		x.note(undo{page: p, kind: undoRef, at: s.at, ref: old}, nil)
		p.children[s.at].Ref = r

		above := t.Root
		if level > 0 {
			above = c.path[level-1].page.children[c.path[level-1].at].Ref
		}
		r = Ref{LinkTo(p.ID) | 1, above.Count + r.Count - old.Count, above.Bytes + r.Bytes - old.Bytes}
	}
	t.Root = r
}

// splice replaces the page at a level of the path, and the n-1 after it under the same
// branch, by others. The first of those takes over the first's key.
func (t *Tree) splice(c *Cursor, level, n int, with []child) {
	x := t.txn
	switch {
	case n == 1 && len(with) == 1:
		t.update(c, level, with[0].Ref)
		return
	case level == 0 && len(with) == 0:
		t.Root = Ref{}
		return
	case level == 0:
		t.Root = x.newPage(nil, slices.Clone(with)).ref()
		return
	}
	s := &c.path[level-1]
	old := s.page.children
	children := slices.Concat(old[:s.at], with, old[s.at+n:])
	if len(with) > 0 {
		children[s.at] = with[0].withKeyOf(old[s.at])
	}
	switch {
	case len(children) == 0:
		x.free(LinkTo(s.page.ID))
		t.splice(c, level-1, 1, nil)
	case len(children) <= len(old) || fits(children, maxChildren):
		t.update(c, level-1, x.rewrite(s.page, nil, children).ref())
	default:
		middle := len(children) / 2
		if c.onEdgeAt(level, +1) {
			middle = len(children) - 2
		} else if c.onEdgeAt(level, -1) {
			middle = 2
		}
		right := children[middle]
		right.Ref = x.newPage(nil, slices.Clone(children[middle:])).ref()
		left := child{Ref: x.rewrite(s.page, nil, slices.Clone(children[:middle])).ref()}
		t.splice(c, level-1, 1, []child{left, right})
	}
}

func fits(children []child, limit int) bool {
	return len(children) <= limit && (len(children) < minSplitBranch || keyBytes(children) <= maxBranchKeys)
}
