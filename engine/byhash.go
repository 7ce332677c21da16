package engine

import (
	"slices"

	"golang.org/x/sync/errgroup"

	"terrace/disktier"
	"terrace/memtier"
)

// withHeads calls use, under the key's lock, for each existing key of the database
// that has one of the hashes, wherever it is. It reads the disk with no lock held,
// from up to `parallel` goroutines.
func (e *Engine) withHeads(db *database, hashes []uint64, parallel int, use func(*Session, *place)) error {
	const minRun = 8
	slices.Sort(hashes)
	var group errgroup.Group
	for run := range slices.Chunk(hashes, max(len(hashes)/parallel+1, minRun)) {
		group.Go(func() error {
			s := &Session{engine: e, clock: memtier.ClockAt(e.now())}
			defer s.Release()
			for len(run) > 0 {
				n, err := s.withHeadsOnce(db, run, use)
				if err != nil {
					return err
				}
				run = run[n:]
			}
			return s.WaitLog()
		})
	}
	return group.Wait()
}

// withHeadsOnce goes on until a checkpoint outdates its view, and returns how far it got.
func (s *Session) withHeadsOnce(db *database, hashes []uint64, use func(*Session, *place)) (int, error) {
	e := s.engine
	r, err := e.disk.Reader()
	if err != nil {
		return 0, err
	}
	defer e.disk.Release(r)
	for i, hash := range hashes {
		st := e.stripeOf(hash)
		st.mu.Lock()
		var entry memtier.Entry
		id, skip := db.id, db.number == retired
		if !skip && db.parts[st.number].index.FindHash(hash, &entry) {
			if skip = true; s.place.inMemory(st, db, hash, entry.Key) && s.place.exists {
				use(s, &s.place)
			}
		}
		// Even "no such key" would be out of date.
		current := r.Generation() >= st.cleaned
		st.unlock(s.clock)
		if skip {
			continue
		}
		if current {
			err = r.EachWithHash(id, hash, func(key []byte, h disktier.Head) bool {
				current = s.withDiskHead(db, hash, key, h, r.Generation(), use)
				return current
			})
		}
		if err != nil || !current {
			return i, err
		}
	}
	return len(hashes), nil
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
