package server

import (
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"terrace/engine/config"
)

const (
	// The table of keys may take this part of maxmemory, and so may the prefixes.
	trackingShare = 32
	// About what the maps spend on a key or a prefix beside its bytes, and on each of a key's readers.
	trackedOverhead = 96
	readerOverhead  = 16
	// maxDropsAtOnce bounds the pushes that are made under one hold of the lock.
	maxDropsAtOnce = 1024
)

// The tracker knows which clients may have cached which keys, in any database. A key is
// entered under its lock before it is read, and invalidated under the same lock after it is
// changed, so no change falls between the two. Pushes wait for the replies before them.
//
// Its lock may be taken under the engine's.
type tracker struct {
	clientCount atomic.Int64

	mu      sync.Mutex
	clients map[int64]*conn
	// The sorted IDs of each key's readers. Some may have stopped tracking.
	readers  map[string][]int64
	prefixes map[string]map[*conn]struct{}

	items, bytes, prefixBytes int64
	maxKeys, maxBytes         int64
}

func (t *tracker) setLimits(cfg *config.Config) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.maxKeys, t.maxBytes = cfg.TrackingTableMaxKeys, cfg.MaxMemory/trackingShare
}

func (t *tracker) sizes() (keys int, items int64, prefixes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.readers), t.items, len(t.prefixes)
}

// add makes a connection a client, with more prefixes. Like the methods that
// follow, it needs t.mu.
func (t *tracker) add(c *conn, prefixes []string) {
	if t.clients == nil {
		t.clients, t.readers, t.prefixes = map[int64]*conn{}, map[string][]int64{}, map[string]map[*conn]struct{}{}
	}
	t.clients[c.id] = c
	for _, prefix := range prefixes {
		if t.prefixes[prefix] == nil {
			t.prefixes[prefix] = map[*conn]struct{}{}
		}
		t.prefixes[prefix][c] = struct{}{}
	}
	t.prefixBytes += prefixCost(prefixes)
	t.clientCount.Store(int64(len(t.clients)))
}

func (t *tracker) remove(c *conn, prefixes []string) {
	delete(t.clients, c.id)
	for _, prefix := range prefixes {
		if delete(t.prefixes[prefix], c); len(t.prefixes[prefix]) == 0 {
			delete(t.prefixes, prefix)
		}
	}
	t.prefixBytes -= prefixCost(prefixes)
	if len(t.clients) == 0 { // maps never shrink
		t.clients, t.readers, t.prefixes, t.items, t.bytes = nil, nil, nil, 0, 0
	}
	t.clientCount.Store(int64(len(t.clients)))
}

func prefixCost(prefixes []string) (bytes int64) {
	for _, prefix := range prefixes {
		bytes += int64(len(prefix) + 3*trackedOverhead)
	}
	return bytes
}

func (t *tracker) remember(c *conn, key []byte) {
	readers := t.readers[string(key)]
	at, known := slices.BinarySearch(readers, c.id)
	switch cost := int64(len(key) + trackedOverhead); {
	case known:
		return
	case cost > t.maxBytes/4: // it is not worth all the keys that would have to go
		c.sendInvalidation(key)
		return
	case readers == nil:
		t.bytes += cost
	}
	t.readers[string(key)] = slices.Insert(readers, at, c.id)
	t.items++
	t.bytes += readerOverhead
	t.trim()
}

func (t *tracker) overfull() bool {
	return t.bytes > t.maxBytes || t.maxKeys > 0 && int64(len(t.readers)) > t.maxKeys
}

// trim invalidates some random keys, if there are too many.
func (t *tracker) trim() {
	if !t.overfull() {
		return
	}
	drops := 0
	for key := range t.readers {
		t.invalidate([]byte(key), nil)
		if drops++; drops == maxDropsAtOnce || !t.overfull() {
			return
		}
	}
}

// invalidate tells a key's readers, and forgets them. The writer may be nil.
func (t *tracker) invalidate(key []byte, writer *conn) {
	readers := t.readers[string(key)]
	if readers == nil {
		return
	}
	delete(t.readers, string(key))
	t.items -= int64(len(readers))
	t.bytes -= int64(len(key) + trackedOverhead + len(readers)*readerOverhead)
	for _, id := range readers {
		if c := t.clients[id]; c != nil && !c.tracking.broadcast && c.hearsOf(writer) {
			c.sendInvalidation(key)
		}
	}
}

func (t *tracker) invalidateAll() {
	for _, c := range t.clients {
		c.sendInvalidation()
	}
	if len(t.readers) > 0 {
		t.readers, t.items, t.bytes = map[string][]int64{}, 0, 0
	}
}

// broadcast sends each prefix's clients the keys that have it, in one message. The keys are sorted.
func (t *tracker) broadcast(keys [][]byte, writer *conn) {
	for prefix, clients := range t.prefixes {
		from := sort.Search(len(keys), func(i int) bool { return string(keys[i]) >= prefix })
		to := from
		for to < len(keys) && len(keys[to]) >= len(prefix) && string(keys[to][:len(prefix)]) == prefix {
			to++
		}
		if from == to {
			continue
		}
		for c := range clients {
			if c.hearsOf(writer) {
				c.sendInvalidation(keys[from:to]...)
			}
		}
	}
}

// invalidateExpired takes the lock itself.
func (t *tracker) invalidateExpired(key []byte) {
	if t.clientCount.Load() > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.invalidate(key, nil)
		t.broadcast([][]byte{key}, nil)
	}
}

// shrinkTrackingTable follows a change of the limits.
func (s *Server) shrinkTrackingTable(mayWait bool) {
	for t, more := &s.tracker, true; more; {
		t.mu.Lock()
		t.trim()
		more = t.overfull()
		t.mu.Unlock()
		if more && mayWait {
			s.courier.keepBelow(publishersWaitAbove)
		}
	}
}
