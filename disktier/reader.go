package disktier

import (
	"bytes"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Reader looks up heads. Look-ups in ascending order of hash are the cheapest.
type Reader struct {
	it         *pebble.Iterator
	generation uint64
	age        uint64 // the pool's, when it was made
	key        []byte
}

// readerPool reuses iterators. Each is a frozen view that pins tables, so all are
// dropped whenever the tables change.
type readerPool struct {
	mu   sync.Mutex
	idle []*Reader
	age  uint64
}

func (p *readerPool) expire() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.age++
	p.mu.Unlock()
	for _, r := range idle {
		_ = r.it.Close() // its errors went to those who read
	}
}

// Reader returns a view of the last committed checkpoint, to be released soon.
func (s *Store) Reader() (*Reader, error) {
	p := &s.readers
	p.mu.Lock()
	if n := len(p.idle); n > 0 {
		r := p.idle[n-1]
		p.idle = p.idle[:n-1]
		p.mu.Unlock()
		return r, nil
	}
	r := &Reader{age: p.age, generation: s.Generation()}
	p.mu.Unlock()
	var err error
	r.it, err = s.db.NewIter(&pebble.IterOptions{UseL6Filters: s.allFilters.Load()})
	return r, err
}

// Release gives the reader back.
func (s *Store) Release(r *Reader) {
	p := &s.readers
	p.mu.Lock()
	reusable := r.age == p.age && r.it.Error() == nil
	if reusable {
		p.idle = append(p.idle, r)
	}
	p.mu.Unlock()
	if !reusable {
		_ = r.it.Close() // its errors went to those who read
	}
}

// Generation returns a generation of the store that the view includes.
func (r *Reader) Generation() uint64 { return r.generation }

// Get returns the key's head.
func (r *Reader) Get(db DatabaseID, hash uint64, key []byte) (head Head, found bool, err error) {
	err = r.EachWithHash(db, hash, func(k []byte, h Head) bool {
		if bytes.Equal(k, key) {
			head, found = h, true
		}
		return !found
	})
	return head, found, err
}

// EachWithHash visits the keys that have the hash, until visit returns false.
func (r *Reader) EachWithHash(db DatabaseID, hash uint64, visit func(key []byte, h Head) bool) error {
	r.key = appendHeadKey(r.key[:0], db, hash, nil)
	for ok := r.it.SeekPrefixGE(r.key); ok; ok = r.it.Next() {
		_, key, h, err := currentHead(r.it)
		if err != nil || !visit(key, h) {
			return err
		}
	}
	return r.it.Error()
}
