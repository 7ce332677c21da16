package engine

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"terrace/disktier"
	"terrace/memtier"
)

// withHeads calls use, under the key's lock, for the database's key of each hash,
// wherever it is, if it exists. It reads the disk with no lock held, from up to
// `parallel` goroutines.
func (e *Engine) withHeads(db *database, hashes []uint64, parallel int, use func(*Session, *place)) error {
	const minRun = 32
	slices.Sort(hashes)
	var group errgroup.Group
	for run := range slices.Chunk(hashes, max(len(hashes)/parallel+1, minRun)) {
		group.Go(func() (err error) {
			s := &Session{engine: e, clock: memtier.ClockAt(e.now())}
			defer s.Release()
			for len(run) > 0 {
				if run, err = s.withHeadsOnce(db, run, use); err != nil {
					return err
				}
			}
			return s.WaitLog()
		})
	}
	return group.Wait()
}

// withHeadsOnce returns the hashes whose reads a checkpoint outdated.
func (s *Session) withHeadsOnce(db *database, hashes []uint64, use func(*Session, *place)) (again []uint64, err error) {
	e := s.engine
	var lookups []disktier.Lookup
	for _, hash := range hashes {
		st := e.stripeOf(hash)
		st.mu.Lock()
		var entry memtier.Entry
		switch {
		case db.number == retired:
		case !db.parts[st.number].index.FindHash(hash, &entry):
			lookups = append(lookups, disktier.Lookup{DB: db.id, Hash: hash, AnyKey: true})
		case s.place.inMemory(st, db, hash, entry.Key) && s.place.exists:
			use(s, &s.place)
		}
		st.unlock(s.clock)
	}
	generation := e.disk.Generation()
	err = e.disk.Find(lookups, func(i int, key []byte, h disktier.Head) bool {
		if !s.withDiskHead(db, lookups[i].Hash, key, h, generation, use) {
			again = append(again, lookups[i].Hash)
		}
		return true
	})
	return again, err
}

// withDiskHead takes a head that was read with no lock held, and calls use, under the
// lock, with the key as it is now. It reports false if that cannot be told any more.
func (s *Session) withDiskHead(db *database, hash uint64, key []byte, h disktier.Head, generation uint64, use func(*Session, *place)) bool {
	st, p := s.engine.stripeOf(hash), &s.place
	st.mu.Lock()
	defer st.unlock(s.clock)
	if db.number == retired {
		return true
	}
	if !p.inMemory(st, db, hash, key) {
		if generation < st.cleaned {
			return false
		}
		p.onDisk(headOfDisk(h), true)
	}
	if p.exists {
		use(s, p)
	}
	return true
}
