package pages

import (
	"cmp"
	"fmt"
	"slices"

	"terrace/disktier"
	"terrace/engine/tree"
)

const (
	// maxHeldBytes bounds the pages that a session keeps for its batch.
	maxHeldBytes = 512 << 10
	// MaxMissing is how many pages are worth collecting for one read.
	MaxMissing = 64
)

// Access is one session's way to the pages: the Store of its tree.Txn.
type Access struct {
	// Lane is the number of a stripe that the command has locked.
	Lane int

	store *Store
	// postpone is asked before a read. If it agrees, the command is to be run again.
	postpone func() bool
	missing  []tree.PageID
	// What was read for this batch, since the cache may be slow to take it, or refuse it.
	// Leaves are offered to the cache only afterwards, unless an edit has replaced them.
	held      map[tree.PageID]*tree.Page
	heldBytes int
	uses      int
	pin       pin // zero if there is none
}

// NewAccess returns an Access that needs no closing.
func (s *Store) NewAccess(postpone func() bool) *Access { return &Access{store: s, postpone: postpone} }

// Cached is part of tree.Store, as are the methods down to Pace.
func (a *Access) Cached(l tree.Link) *tree.Page {
	// Ristretto still hears of some uses, so that it knows which pages are much used.
	const reportEvery = 13
	id, c := l.ID(), a.store.cache
	if p := a.store.unwritten.get(id); p != nil {
		return p
	}
	if l.HasChildren() || c.roomy.Load() {
		if a.uses = (a.uses + 1) % reportEvery; a.uses != 0 {
			if p := c.front.get(id); p != nil {
				return p
			}
		}
	}
	if a.heldBytes > 0 {
		if p := a.held[id]; p != nil {
			return p
		}
	}
	return c.get(id)
}

func (a *Access) Load(dst []*tree.Page, ids []tree.PageID) ([]*tree.Page, error) {
	if a.postpone() {
		a.missing = append(a.missing, ids...)
		return dst, tree.ErrRetry
	}
	first := len(dst)
	dst = append(dst, make([]*tree.Page, len(ids))...)
	a.makeRoom()
	err := a.store.read(ids, func(i int, p *tree.Page) {
		dst[first+i] = p
		a.keep(p)
	})
	if dst[first] == nil {
		return dst, cmp.Or(err, errLost(ids[0]))
	}
	return dst, nil
}

func errLost(id tree.PageID) error { return fmt.Errorf("page %d is missing from the disk tier", id) }

func (a *Access) Hold() (unsealed, next tree.PageID) {
	s := a.store
	s.lanes[a.Lane].mu.Lock()
	return tree.PageID(s.sealed.Load()), tree.PageID(s.next.Load())
}

func (a *Access) Release() { a.store.lanes[a.Lane].mu.Unlock() }

func (a *Access) Add(p *tree.Page) {
	s := a.store
	p.ID = tree.PageID(s.next.Add(1) - 1)
	s.unwritten.add(p)
	s.writer.signalIfDue(&s.unwritten)
	// A burst of writes can outrun SetLimit.
	if p.ID%128 == 0 && s.unwritten.bytes.Load() > s.writer.peak.Load() {
		s.resizeCache()
	}
}

func (a *Access) Grew(bytes int) { a.store.unwritten.bytes.Add(int64(bytes)) }

func (a *Access) Free(l tree.Link) {
	if a.heldBytes > 0 {
		delete(a.held, l.ID())
	}
	a.store.free(&a.store.lanes[a.Lane], l)
}

func (a *Access) Pace() error { return a.store.AwaitRoom() }

// Missing returns how many pages the postponed commands have asked for.
func (a *Access) Missing() int { return len(a.missing) }

// LoadMissing reads them together. It is only a hint: a command that still misses
// reads again, and then meets any error.
func (a *Access) LoadMissing() {
	s := a.store
	slices.Sort(a.missing)
	own, joined := s.flights.join(slices.Compact(a.missing))
	a.missing = a.missing[:0]
	a.makeRoom()
	s.counters.misses.Add(uint64(len(own.ids)))
	_ = s.read(own.ids, func(i int, p *tree.Page) { own.pages[i] = p })
	s.flights.land(own)
	for _, seat := range joined {
		seat.flight.landed.Wait()
		if p := seat.flight.pages[seat.index]; p != nil {
			a.keep(p)
		}
	}
}

func (a *Access) makeRoom() {
	if a.heldBytes > maxHeldBytes {
		a.Forget()
	}
}

func (a *Access) keep(p *tree.Page) {
	if a.held == nil {
		a.held = map[tree.PageID]*tree.Page{}
	}
	a.held[p.ID] = p
	if a.heldBytes += p.Size(); p.HasChildren() {
		a.store.cache.add(p)
	}
}

// Forget lets go of the pages that were read.
func (a *Access) Forget() {
	if a.heldBytes > 0 {
		for _, p := range a.held {
			if !p.HasChildren() {
				a.store.cache.add(p)
			}
		}
		clear(a.held)
		a.heldBytes = 0
	}
}

// Pin keeps the locked keys' pages as they are, and readable with no lock, until Unpin.
func (a *Access) Pin() {
	if a.pin == (pin{}) {
		a.pin = a.store.pin()
	}
}

// Unpin does nothing if there is no pin.
func (a *Access) Unpin() {
	if a.pin != (pin{}) {
		a.store.unpin(a.pin)
		a.pin = pin{}
	}
}

// read calls found, afterwards, for those of the pages that the disk has.
func (s *Store) read(ids []tree.PageID, found func(i int, p *tree.Page)) error {
	batch := s.batches.Get().(*readBatch)
	defer s.batches.Put(batch)
	for _, id := range ids {
		batch.lookups, batch.pages = append(batch.lookups, disktier.PageLookup(uint64(id))), append(batch.pages, nil)
	}
	var malformed error
	err := s.options.Disk.Find(batch.lookups, func(i int, _ []byte, h disktier.Head) bool {
		var err error
		if batch.pages[i], err = tree.Decode(ids[i], h.Value); err != nil {
			malformed = fmt.Errorf("page %d: %w", ids[i], err)
		}
		return true
	})
	s.counters.reads.Add(uint64(len(ids)))
	for i, p := range batch.pages {
		if p != nil {
			found(i, p)
		}
	}
	clear(batch.lookups)
	clear(batch.pages)
	batch.lookups, batch.pages = batch.lookups[:0], batch.pages[:0]
	return cmp.Or(err, malformed)
}

type readBatch struct {
	lookups []disktier.Lookup
	pages   []*tree.Page
}
