package tree

import "slices"

// A leaf below this size is merged with a neighbour, if the two fit in one.
const sparseLeaf = leafSize / 4

// Remove deletes the cursor's item.
func (t *Tree) Remove(c *Cursor) error {
	if c.err != nil {
		return c.err
	}
	var rank int64
	if items := c.leaf().page.items; items.size()-len(items.raw(c.leaf().at)) < sparseLeaf+slotSize {
		rank = c.Rank()
	}
	untidy, err := t.removeItems(c, 1)
	if err != nil || !untidy {
		return err
	}
	return t.tidy(rank)
}

// removeItems deletes n items of the cursor's leaf, and reports whether that calls for tidy.
func (t *Tree) removeItems(c *Cursor, n int) (untidy bool, err error) {
	x := t.txn
	if err := t.begin(c); err != nil {
		return false, err
	}
	s := c.leaf()
	p, count := s.page, s.page.items.count()
	switch n {
	case count:
		x.free(p.ref().Link)
		t.splice(c, c.height-1, 1, nil)
		return true, x.finish()
	case 1:
		p = x.editableLeaf(p, 0)
		x.removeItem(p, s.at)
	default:
		p = x.rewrite(p, join(0, p.items.span(0, s.at), p.items.span(s.at+n, count)), nil)
	}
	t.update(c, c.height-1, p.ref())
	// The end of a queue is soon empty or full anyway.
	return p.items.size() < sparseLeaf && !c.onEdge(-1) && !c.onEdge(+1), x.finish()
}

// DeleteRange removes the items from one rank up to another, which stays. It reads only
// the pages at the two ends.
func (t *Tree) DeleteRange(from, to int64) error {
	untidy := false
	for to > from {
		before, c := t.Len(), t.Cursor()
		again, err := t.removeFrom(&c, from, to-from)
		if err != nil {
			return err
		}
		to, untidy = to-(before-t.Len()), untidy || again
	}
	if !untidy {
		return nil
	}
	if err := t.tidy(from - 1); err != nil {
		return err
	}
	return t.tidy(from)
}

// removeFrom deletes the largest run of siblings that starts at the rank, up to n items.
func (t *Tree) removeFrom(c *Cursor, rank, n int64) (untidy bool, err error) {
	x := t.txn
	run, count := []child{{Ref: t.Root}}, t.Len()
	for rank > 0 || run[0].Count > n {
		s := c.enter(run[0].Link)
		if s == nil {
			return false, c.err
		}
		if !s.page.isBranch() {
			s.at = int(rank)
			return t.removeItems(c, int(min(n, count-rank)))
		}
		s.at, rank = s.page.childAt(rank, count)
		run = s.page.children[s.at:]
		count = run[0].Count
	}
	if err := t.begin(c); err != nil {
		return false, err
	}
	whole := 0
	for ; whole < len(run) && run[whole].Count <= n; whole++ {
		n -= run[whole].Count
		x.free(run[whole].Link)
	}
	t.splice(c, c.height, whole, nil)
	return true, x.finish()
}

// tidy merges the sparse pages on the way to a rank with their neighbours, and drops a
// root that has one child.
func (t *Tree) tidy(rank int64) error {
	for again := true; again && t.Len() > 0; {
		c := t.Cursor()
		if c.SeekRank(min(max(rank, 0), t.Len()-1)); c.err != nil {
			return c.err
		}
		var err error
		again = false
		for level := c.height - 1; level >= 0 && !again && err == nil; level-- {
			again, err = t.tidyLevel(&c, level)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) tidyLevel(c *Cursor, level int) (changed bool, err error) {
	x, p := t.txn, c.path[level].page
	if level == 0 {
		if !p.isBranch() || len(p.children) > 1 {
			return false, nil
		}
		if err := t.begin(c); err != nil {
			return false, err
		}
		x.free(LinkTo(p.ID))
		t.Root = p.children[0].Ref
		return true, x.finish()
	}
	if p.isChunked() || len(p.children) >= maxChildren/4 || len(p.items) >= sparseLeaf {
		return false, nil
	}
	parent := &c.path[level-1]
	for _, first := range [...]int{parent.at - 1, parent.at} {
		if first < 0 || first+1 == len(parent.page.children) {
			continue
		}
		pair := parent.page.children[first : first+2]
		if !p.isBranch() && pair[0].Bytes+pair[1].Bytes > leafSize*7/8 {
			continue
		}
		left, err := x.page(pair[0].Link)
		if err != nil {
			return false, err
		}
		right, err := x.page(pair[1].Link)
		if err != nil {
			return false, err
		}
		var items leaf
		var children []child
		switch {
		case !p.isBranch():
			items = join(0, left.items.all(), right.items.all())
		case len(left.children)+len(right.children) > maxChildren*7/8:
			continue
		default:
			children = slices.Concat(left.children, right.children)
			children[len(left.children)] = right.children[0].withKeyOf(pair[1])
			if !fits(children, maxChildren) {
				continue
			}
		}
		if err := t.begin(c); err != nil {
			return false, err
		}
		x.free(LinkTo(right.ID))
		parent.at = first
		t.splice(c, level, 2, []child{{Ref: x.rewrite(left, items, children).ref()}})
		return true, x.finish()
	}
	return false, nil
}
