package tree

import (
	"bytes"
	"fmt"
)

// Check reads the whole tree and verifies its counts, order and balance. It calls visit
// for every page.
func (t *Tree) Check(visit func(PageID) error) error {
	if t.Root == (Ref{}) {
		return nil
	}
	k := checker{txn: t.txn, visit: visit}
	return k.check(t.Root, 1)
}

const readAhead = 32

type checker struct {
	txn    *Txn
	visit  func(PageID) error
	height int
	// The last key, and the last of the branches' keys, which the next key must not be before.
	last, floor []byte
}

func (k *checker) read(l Link) (*Page, error) {
	if err := k.visit(l.ID()); err != nil {
		return nil, err
	}
	return k.txn.page(l)
}

func (k *checker) check(r Ref, depth int) error {
	p, err := k.read(r.Link)
	if err != nil {
		return err
	}
	fault := func(what string) error { return fmt.Errorf("%w: page %d %s", ErrMalformed, p.ID, what) }
	if p.ref() != r || depth > maxHeight {
		return fault("is not what its parent says")
	}
	for i, c := range p.children {
		if i%readAhead == 0 && !c.Link.HasChildren() {
			for _, next := range p.children[i:min(i+readAhead, len(p.children))] {
				k.txn.expect(next.Link.ID())
			}
		}
		if p.isChunked() {
			_, err = k.read(c.Link)
		} else if key := c.appendKey(nil); i > 0 && len(key) > 0 && bytes.Compare(key, k.last) <= 0 {
			err = fault("has a key out of order")
		} else {
			if i > 0 {
				k.floor = key
			}
			err = k.check(c.Ref, depth+1)
		}
		if err != nil {
			return err
		}
	}
	if p.isBranch() {
		return nil
	}
	if k.height == 0 {
		k.height = depth
	}
	if depth != k.height {
		return fault("is at another depth than the other leaves")
	}
	for i := range p.items.count() {
		key, _ := p.items.item(i)
		if bytes.Compare(key, k.floor) < 0 || len(k.last) > 0 && bytes.Compare(key, k.last) <= 0 {
			return fault("has an item out of order")
		}
		k.last = key
	}
	return nil
}
