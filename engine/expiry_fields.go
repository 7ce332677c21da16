package engine

import (
	"golang.org/x/sync/errgroup"

	"terrace/engine/value"
	"terrace/memtier"
)

// Commands take an expired field of a hash for absent. Only the sweeper deletes it.

var hdelCommand = []byte("HDEL")

// countExpiry counts and reports a key that has expired as a whole. As in Redis, a hash that
// ends with its last field counts as so many fields, and not as a key.
func (e *Engine) countExpiry(p *place) {
	if h, c := &p.head, &p.stripe.counters; h.End() == h.ExpireAt {
		c.expired++
		e.reportExpiry(p.db.number, p.key, Expired)
	} else {
		c.expiredFields += uint64(h.TimedFields())
		e.reportExpiry(p.db.number, p.key, FieldsExpired, Deleted)
	}
}

// expireFields deletes some of a hash's expired fields, and reports whether there are more.
// Clients get the key between the steps.
func (s *Session) expireFields(db *database, key []byte) (more bool, err error) {
	const stepsPerTurn = 32
	for range stepsPerTurn {
		if more, err = s.expireFieldsStep(db, key); !more || err != nil {
			break
		}
	}
	return more, err
}

func (s *Session) expireFieldsStep(db *database, key []byte) (more bool, err error) {
	const fieldsPerStep = 64
	e := s.engine
	if err := s.Admit(); err != nil {
		return false, err
	}
	st := e.stripeOf(e.hash(key))
	st.mu.Lock()
	s.db = db.number
	st.mu.Unlock()
	if s.db == retired {
		return false, nil
	}
	// After a SWAPDB this is another database's key, and what is due there may go as well.
	err = s.run(key, func() error {
		h, _, err := s.Peek(key)
		if !value.Passed(h.FieldDeadlines().First, s.Now()) {
			return err
		}
		h, fields, err := s.Values().ExpireFields(h, s.Now(), fieldsPerStep)
		if err != nil {
			return err
		}
		more = value.Passed(h.FieldDeadlines().First, s.Now())
		s.Update(key, h)
		s.Log(Write, append([][]byte{hdelCommand, key}, fields...))
		st.counters.expiredFields += uint64(len(fields))
		if e.reportExpiry(s.db, key, FieldsExpired); !h.Exists() {
			e.reportExpiry(s.db, key, Deleted)
		}
		return nil
	})
	s.publish()
	return more, err
}

// expireFieldsOf makes a start on each key. What it leaves is dirty, and so is found
// by the walk of memory.
func (e *Engine) expireFieldsOf(db *database, keys <-chan []byte) error {
	var group errgroup.Group
	for range min(len(keys), parallelReaders) {
		group.Go(func() error {
			s := &Session{engine: e, clock: memtier.ClockAt(e.now())}
			defer s.Release()
			for key := range keys {
				if _, err := s.expireFields(db, key); err != nil {
					return err
				}
			}
			return s.WaitLog()
		})
	}
	return group.Wait()
}
