package pages

import (
	"math"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"

	"terrace/engine/tree"
)

// cache holds written pages, which never change. It may refuse any of them.
type cache struct {
	*ristretto.Cache[uint64, *tree.Page]
	queued  atomic.Int64 // bytes, ever
	clearMu sync.Mutex
	// front leads to pages that ristretto has, for less than it costs to ask it. But then
	// it does not hear of their use; so that is for branches, and for leaves while it is roomy.
	front pageTable
	roomy atomic.Bool
	// shared has leaves that were read ahead. Ristretto might refuse
	// them, since they have not been used yet.
	shared pageTable
	// Which they are, so that the oldest can go.
	sharedIDs   [maxShared]atomic.Uint64
	sharedCount atomic.Uint64
}

// pageTable has one slot for many numbers, and needs no lock.
type pageTable []atomic.Pointer[tree.Page]

func (t pageTable) slot(id tree.PageID) *atomic.Pointer[tree.Page] { return &t[int(id)&(len(t)-1)] }

func (t pageTable) get(id tree.PageID) *tree.Page {
	if p := t.slot(id).Load(); p != nil && p.ID == id {
		return p
	}
	return nil
}

func (t pageTable) remove(id tree.PageID) {
	if p := t.get(id); p != nil {
		t.slot(id).CompareAndSwap(p, nil)
	}
}

func (t pageTable) clear() {
	for i := range t {
		t[i].Store(nil)
	}
}

const (
	maxFrontSlots, sharedSlots = 1 << 16, 8192
	maxShared                  = 512
	maxSharedSize              = 8 << 10
	// entryOverhead is what ristretto spends on an entry.
	entryOverhead = 120
	// Ristretto queues new entries without counting them, so every so many bytes
	// someone waits for it.
	maxQueuedBytes = 512 << 10
)

func newCache(maxMemory int64) (*cache, error) {
	const bytesPerCounter, maxCounters = 1 << 10, 1 << 26
	c := &cache{front: make(pageTable, min(1<<bits.Len64(uint64(maxMemory>>14)), maxFrontSlots)), shared: make(pageTable, sharedSlots)}
	var err error
	c.Cache, err = ristretto.NewCache(&ristretto.Config[uint64, *tree.Page]{
		NumCounters: min(maxMemory/bytesPerCounter, maxCounters), MaxCost: maxMemory, BufferItems: 64, IgnoreInternalCost: true,
		OnExit: func(p *tree.Page) {
			if p != nil {
				c.front.remove(p.ID)
			}
		},
	})
	return c, err
}

func (c *cache) get(id tree.PageID) *tree.Page {
	p, found := c.Get(uint64(id))
	if !found {
		return c.shared.get(id)
	}
	if (p.HasChildren() || c.roomy.Load()) && c.front.get(id) == nil {
		c.front.slot(id).Store(p)
	}
	return p
}

// share is add for a page that was read ahead.
func (c *cache) share(p *tree.Page) {
	if p.Size() > maxSharedSize || p.HasChildren() {
		c.add(p)
	} else {
		c.shared.remove(tree.PageID(c.sharedIDs[c.sharedCount.Add(1)%maxShared].Swap(uint64(p.ID))))
		c.shared.slot(p.ID).Store(p)
	}
}

func (c *cache) remove(id tree.PageID) {
	c.shared.remove(id)
	c.Del(uint64(id))
}

func (c *cache) add(p *tree.Page) {
	cost := int64(p.Size() + entryOverhead)
	c.Set(uint64(p.ID), p, cost)
	if queued := c.queued.Add(cost); queued/maxQueuedBytes != (queued-cost)/maxQueuedBytes {
		c.Wait()
	}
}

// favour makes a page likely to be admitted.
func (c *cache) favour(id tree.PageID) {
	for range 6 {
		c.Get(uint64(id))
	}
}

func (c *cache) used() int64 { return max(c.MaxCost()-c.RemainingCost(), 0) }

// setLimit evicts at once. Ristretto does so only for a new entry, and only those that
// are used less than it; so it is offered one that has been asked for very often.
func (c *cache) setLimit(bytes int64) {
	const lever, uses = math.MaxUint64, 512
	bytes = max(bytes, 1)
	c.UpdateMaxCost(bytes)
	room := c.RemainingCost()
	if c.roomy.Store(room > bytes/4); room < -bytes/32 {
		for range uses {
			c.Get(lever)
		}
		c.Set(lever, nil, 1)
		c.Del(lever)
	}
}

func (c *cache) clear() {
	c.clearMu.Lock()
	defer c.clearMu.Unlock()
	c.Clear()
	c.front.clear()
	c.shared.clear()
}
