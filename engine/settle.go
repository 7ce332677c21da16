package engine

import (
	"golang.org/x/sync/errgroup"

	"terrace/disktier"
	"terrace/engine/tree"
	"terrace/memtier"
)

// A plain SET does not ask the disk whether its key exists. Settling asks later, for
// many keys at once and in the disk's order, and corrects the counts and the expiry
// index, and frees the old value's pages. The answer cannot change meanwhile: only the key's own checkpoint changes it,
// and that settles first.

// parallelReaders is how many batches of reads background work keeps going.
const parallelReaders = 8

// settle looks up the unsettled entries that the filter chooses. advance hears of
// progress, from several goroutines.
func (e *Engine) settle(dbs []*database, f memtier.Filter, advance func(keys int)) error {
	e.settleMu.Lock()
	defer e.settleMu.Unlock()
	var group errgroup.Group
	group.SetLimit(parallelReaders)
	for _, db := range dbs {
		for i := range db.parts {
			st := &e.stripes[i]
			st.mu.Lock()
			some := db.parts[i].index.AtMost(f) > 0
			st.mu.Unlock()
			if some {
				group.Go(func() error { return e.NewSession().settlePart(st, db, f, advance) })
			}
		}
	}
	return group.Wait()
}

// settleGated needs no settleMu: no checkpoint gets past an unsettled key while the gate is closed.
func (s *Session) settleGated() error {
	e := s.engine
	for _, db := range e.liveDatabases() {
		for i := range db.parts {
			if db.parts[i].index.AtMost(memtier.Unsettled) == 0 {
				continue
			}
			if err := s.settlePart(&e.stripes[i], db, memtier.Unsettled, func(int) {}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Session) settlePart(st *stripe, db *database, f memtier.Filter, advance func(keys int)) error {
	const keysPerStep = 256
	e, p := s.engine, &db.parts[st.number]
	var keys copies
	var lookups []disktier.Lookup
	var replaced []replacedHead
	for at := memtier.Cursor(0); at != memtier.End; {
		keys.reset()
		var id disktier.DatabaseID
		s.visit(st, func(*stripe) {
			id = db.id
			at = p.index.Walk(at, f, func(entry *memtier.Entry) bool {
				keys.addKey(e.hash(entry.Key), entry)
				return len(keys.items) < keysPerStep
			})
		})

		lookups, replaced = lookups[:0], replaced[:0]
		for i := range keys.items {
			lookups = append(lookups, disktier.Lookup{DB: id, Hash: keys.items[i].hash, Key: keys.key(&keys.items[i])})
			replaced = append(replaced, replacedHead{})
		}
		err := e.disk.Find(lookups, func(i int, key []byte, h disktier.Head) bool {
			head := headOfDisk(h)
			replaced[i].correction.count(-1, len(key), &head)
			replaced[i].due, replaced[i].links = head.Due(), head.AppendLinks(nil)
			return true
		})
		if err != nil {
			return err
		}

		s.visit(st, func(*stripe) {
			for i := range lookups {
				e.settleKey(st, p, lookups[i].Hash, lookups[i].Key, &replaced[i])
			}
		})
		advance(len(lookups))
	}
	return nil
}

// replacedHead is what an unsettled write replaced; zero if its key was new.
type replacedHead struct {
	correction totals
	due        int64
	links      []tree.Link
}

func (e *Engine) settleKey(st *stripe, p *part, hash uint64, key []byte, old *replacedHead) {
	frozen, found := p.index.Settle(hash, key)
	if !found {
		return
	}
	p.now.totals.add(old.correction)
	changes := &p.now
	if frozen {
		changes = &p.cut
		changes.totals.add(old.correction)
	}
	changes.outdate(hash, old.due)
	// The pages are freed by the checkpoint that has the write, neither sooner nor later.
	switch {
	case len(old.links) == 0:
	case frozen:
		e.checkpoints.pages.Load().Free(old.links)
	default:
		e.pages.Free(st.number, old.links)
	}
	e.pressure.freed.Add(-old.correction.PageBytes)
}

// Size describes a database.
type Size struct {
	Keys, Volatile int64
	Timed          int64 // hashes with fields that expire
	AverageTTL     int64 // milliseconds
}

// Sizes returns the exact size of each database at one instant. Only a unit may hold a lock: the gate.
func (s *Session) Sizes() ([]Size, error) {
	e := s.engine
	if sizes := s.settledSizes(); sizes != nil {
		return sizes, nil
	}
	e.counting.Add(1)
	defer e.counting.Add(-1)
	for {
		var err error
		if s.gated {
			err = s.settleGated()
		} else {
			err = e.settle(e.liveDatabases(), memtier.Unsettled, func(int) {})
		}
		if err != nil {
			return nil, err
		}
		if sizes := s.settledSizes(); sizes != nil {
			return sizes, nil
		}
	}
}

// settledSizes returns nil if any write is unsettled.
func (s *Session) settledSizes() []Size {
	s.LockAll()
	defer s.Unlock()
	sizes := make([]Size, s.engine.Databases())
	for _, db := range s.engine.liveDatabases() {
		for i := range db.parts {
			if db.parts[i].index.AtMost(memtier.Unsettled) > 0 {
				return nil
			}
		}
		t := db.total()
		sizes[db.number] = Size{Keys: t.Keys, Volatile: t.Volatile, Timed: t.Timed}
		if t.Volatile > 0 {
			const roundedAway = 500 // from each deadline, on average
			sizes[db.number].AverageTTL = max(t.Deadlines/t.Volatile*1000+roundedAway-s.Now(), 0)
		}
	}
	return sizes
}
