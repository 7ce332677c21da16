package pages

import (
	"cmp"

	"terrace/disktier"
	"terrace/engine/tree"
)

// walk is the pages that are still to be visited, each with all that it leads to.
type walk struct {
	links []tree.Link
	// Links to pages before this number are not followed, but set aside.
	spareBefore tree.PageID
	spared      []tree.Link
}

// step visits a few pages, and reads those that have children or, if readAll is set, all.
// visit gets nil for a page that was not read. After an error the walk cannot go on.
func (s *Store) step(w *walk, readAll bool, visit func(tree.PageID, *tree.Page)) error {
	var buffer [disktier.ReadsAtOnce]tree.PageID
	var descend [disktier.ReadsAtOnce]bool
	ids := buffer[:0]
	reached := func(p *tree.Page, descend bool) {
		if visit(p.ID, p); descend {
			w.links = p.AppendLinks(w.links)
		}
	}
	for n := 0; len(w.links) > 0 && len(ids) < len(buffer) && n < 4096; n++ {
		link := w.links[len(w.links)-1]
		w.links = w.links[:len(w.links)-1]
		if link.ID() < w.spareBefore {
			w.spared = append(w.spared, link)
		} else if !readAll && !link.HasChildren() {
			visit(link.ID(), nil)
		} else if p := cmp.Or(s.unwritten.get(link.ID()), s.cache.get(link.ID())); p != nil {
			reached(p, link.HasChildren())
		} else {
			descend[len(ids)], ids = link.HasChildren(), append(ids, link.ID())
		}
	}
	var found [disktier.ReadsAtOnce]bool
	err := s.read(ids, func(i int, p *tree.Page) {
		found[i] = true
		reached(p, descend[i])
	})
	for i, id := range ids {
		if !found[i] {
			return cmp.Or(err, errLost(id))
		}
	}
	return nil
}

// Demote takes a pinned value's written pages out of memory.
func (s *Store) Demote(links []tree.Link) (err error) {
	for w := (walk{links: links}); len(w.links) > 0 && err == nil; {
		err = s.step(&w, false, func(id tree.PageID, _ *tree.Page) { s.cache.remove(id) })
	}
	s.cache.Wait()
	return err
}

// DemoteAll takes all written pages out of memory.
func (s *Store) DemoteAll() { s.cache.clear() }

// Warm brings a pinned value's pages into memory, until they pass room, and returns
// what is left of that.
func (s *Store) Warm(links []tree.Link, room int64) (left int64, err error) {
	for w := (walk{links: links}); len(w.links) > 0 && err == nil && room > 0; {
		err = s.step(&w, true, func(id tree.PageID, p *tree.Page) {
			if room -= int64(p.Size()); s.unwritten.get(id) == nil {
				s.cache.add(p)
			}
		})
	}
	s.cache.Wait()
	return room, err
}
