package engine

import (
	"cmp"
	"time"

	"terrace/engine/tree"
	"terrace/memtier"
)

// Demote moves the keys, with their pages, out of memory, and returns how many were there.
// A key that is written meanwhile stays. No lock may be held.
func (s *Session) Demote(keys [][]byte) (int, error) {
	inMemory, dirty := s.demoteClean(keys)
	if dirty {
		if err := s.engine.checkpoint(); err != nil {
			return 0, err
		}
		s.demoteClean(keys)
	}
	for _, key := range keys {
		if err := s.withPages(key, s.engine.pages.Demote); err != nil {
			return 0, err
		}
	}
	return inMemory, nil
}

// withPages calls use, with no lock held, if the key has pages.
func (s *Session) withPages(key []byte, use func([]tree.Link) error) error {
	defer s.End()
	s.attempts = 1 // a first attempt would count as a hit
	s.Lock([][]byte{key}, Inspect)
	h, _, err := s.Peek(key)
	links := h.AppendLinks(nil)
	if len(links) == 0 {
		s.Unlock()
		return err
	}
	s.Detach()
	return use(links)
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
	e.pages.DemoteAll()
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

// Warm loads the selected database's matching keys, with their pages, and returns how many it loaded.
// It stops when they would fill the memory by themselves. No lock may be held.
func (s *Session) Warm(match func(key []byte) bool) (loaded int, err error) {
	e := s.engine
	db := e.databases[s.db].Load()
	if db == nil {
		return 0, nil
	}
	now, room := e.now(), e.pool.Limit()
	s.clock = memtier.ClockAt(now)
	var paged []byte
	promote := func(s *Session, p *place) {
		if p.head.Kind.Paged() {
			paged = append([]byte{}, p.key...)
		}
		if !p.entry.Found() && !expired(&p.head, now) {
			p.promote(s.clock)
			// Asking for a key counts as a use, or it would be the first to go again.
			p.inMemory(p.stripe, db, p.hash, p.key)
			p.stripe.shard.Touch(&p.entry, s.clock)
			room -= int64(len(p.key) + len(p.head.Value) + recordOverhead)
			loaded++
		}
	}
	pageRoom := e.pages.Stats().CacheLimit
	warmPages := func(links []tree.Link) (err error) {
		pageRoom, err = e.pages.Warm(links, pageRoom)
		return err
	}
	for from, current := uint64(0), false; !current && err == nil; {
		generation := e.disk.Generation()
		cursor, openErr := e.disk.Cursor(e.idOf(db))
		if openErr != nil {
			return loaded, openErr
		}
		current = true
		for ok := cursor.Seek(from); ok && room > 0 && err == nil; ok = cursor.Next() {
			if match(cursor.Key) && !s.withDiskHead(db, cursor.Hash, cursor.Key, cursor.Head, generation, promote) {
				from, current = cursor.Hash, false
				break
			}
			if paged != nil {
				err, paged = s.withPages(paged, warmPages), nil
			}
		}
		err = cmp.Or(err, cursor.Err())
		cursor.Close()
	}
	return loaded, err
}
