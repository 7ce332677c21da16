package pages

import (
	"math"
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
}

const (
	// entryOverhead is what ristretto spends on an entry.
	entryOverhead = 120
	// Ristretto queues new entries without counting them, so every so many bytes
	// someone waits for it.
	maxQueuedBytes = 512 << 10
)

func newCache(maxMemory int64) (*cache, error) {
	const bytesPerCounter, maxCounters = 1 << 10, 1 << 26
	c, err := ristretto.NewCache(&ristretto.Config[uint64, *tree.Page]{
		NumCounters: min(maxMemory/bytesPerCounter, maxCounters), MaxCost: maxMemory, BufferItems: 64, IgnoreInternalCost: true,
	})
	return &cache{Cache: c}, err
}

func (c *cache) get(id tree.PageID) *tree.Page {
	p, _ := c.Get(uint64(id))
	return p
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
	if c.UpdateMaxCost(bytes); c.RemainingCost() < -bytes/32 {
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
}
