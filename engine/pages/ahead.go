package pages

import (
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"terrace/disktier"
	"terrace/engine/tree"
)

// readAhead is for pages that no command has asked for yet. The pops of a queue cannot
// overlap their reads otherwise, since each learns its page only after the one before.
type readAhead struct {
	wanted chan tree.PageID
	active atomic.Bool
}

// ReadAhead is part of tree.Store, as are the next two methods.
func (a *Access) ReadAhead(id tree.PageID) {
	select {
	case a.store.ahead.wanted <- id:
	default:
	}
}

func (a *Access) ReadingAhead() bool { return a.store.ahead.active.Load() }

func (a *Access) Recent(id tree.PageID) bool { return a.store.unwritten.get(id) != nil }

func (s *Store) readAheadLoop() {
	const gatherFor, activeFor, maxReaders = 500 * time.Microsecond, time.Second, 8
	r := &s.ahead
	idle := time.NewTimer(activeFor)
	var readers errgroup.Group
	readers.SetLimit(maxReaders)
	defer readers.Wait() //nolint:errcheck // whoever needs a page meets its error
	for {
		var ids []tree.PageID
		select {
		case <-s.running.Done():
			return
		case <-idle.C:
			r.active.Store(false)
			continue
		case id := <-r.wanted:
			ids = append(make([]tree.PageID, 0, disktier.ReadsAtOnce), id)
		}
		r.active.Store(true)
		idle.Reset(activeFor)
		if len(r.wanted) < disktier.ReadsAtOnce/2 {
			time.Sleep(gatherFor)
		}
		for len(r.wanted) > 0 && len(ids) < disktier.ReadsAtOnce {
			if id := <-r.wanted; !slices.Contains(ids, id) && s.cache.shared.get(id) == nil {
				ids = append(ids, id)
			}
		}
		readers.Go(func() error { return s.read(ids, func(_ int, p *tree.Page) { s.cache.share(p) }) })
	}
}
