package engine

import (
	"time"

	"terrace/memtier"
)

// Demote moves the keys out of memory, and returns how many were there. A key that is
// written meanwhile stays. No lock may be held.
func (s *Session) Demote(keys [][]byte) (int, error) {
	inMemory, dirty := s.demoteClean(keys)
	if dirty {
		if err := s.engine.checkpoint(); err != nil {
			return 0, err
		}
		s.demoteClean(keys)
	}
	return inMemory, nil
}

func (s *Session) demoteClean(keys [][]byte) (inMemory int, dirty bool) {
	e, p := s.engine, &s.place
	seen := map[uint64]bool{}
	for _, key := range keys {
		hash := e.hash(key)
		st := e.stripeOf(hash)
		st.mu.Lock()
		if p.inMemory(st, e.database(s.db), hash, key) {
			if p.exists && !seen[hash] {
				inMemory++
			}
			if seen[hash] = true; p.entry.Clean() {
				p.part.index.Demote(&p.entry)
			} else {
				dirty = true
			}
		}
		st.mu.Unlock()
	}
	return inMemory, dirty
}

// DemoteAll is Demote for every key of every database.
func (s *Session) DemoteAll() (demoted int, err error) {
	e := s.engine
	if err := e.checkpoint(); err != nil {
		return 0, err
	}
	e.eachPart(e.liveDatabases(), func(st *stripe, p *part, from memtier.Cursor) memtier.Cursor {
		before := p.index.Live()
		next := p.index.DemoteAll(from)
		if demoted += before - p.index.Live(); next == memtier.End {
			st.shard.Tidy()
		}
		return next
	})
	return demoted, nil
}

func (e *Engine) debugDemoteLoop() {
	s := e.NewSession()
	for {
		interval := e.settings.Load().DemoteInterval
		if interval > 0 && e.sleep(interval) {
			_, _ = s.DemoteAll() // a failed checkpoint is logged
		} else if !e.sleep(100 * time.Millisecond) {
			return
		}
	}
}

// Warm loads the selected database's matching keys, and returns how many it loaded.
// It stops when they would fill the memory by themselves. No lock may be held.
func (s *Session) Warm(match func(key []byte) bool) (loaded int, err error) {
	e := s.engine
	db := e.databases[s.db].Load()
	if db == nil {
		return 0, nil
	}
	now, room := e.now(), e.pool.Limit()
	s.clock = memtier.ClockAt(now)
	promote := func(s *Session, p *place) {
		if !p.entry.Found() && !p.head.expired(now) {
			p.promote(s.clock)
			// Asking for a key counts as a use, or it would be the first to go again.
			p.inMemory(p.stripe, db, p.hash, p.key)
			p.stripe.shard.Touch(&p.entry, s.clock)
			room -= int64(len(p.key) + len(p.head.Value) + recordOverhead)
			loaded++
		}
	}
	for from, current := uint64(0), false; !current && err == nil; {
		generation := e.disk.Generation()
		cursor, openErr := e.disk.Cursor(e.idOf(db))
		if openErr != nil {
			return loaded, openErr
		}
		current = true
		for ok := cursor.Seek(from); ok && room > 0; ok = cursor.Next() {
			if match(cursor.Key) && !s.withDiskHead(db, cursor.Hash, cursor.Key, cursor.Head, generation, promote) {
				from, current = cursor.Hash, false
				break
			}
		}
		err = cursor.Err()
		cursor.Close()
	}
	return loaded, err
}
