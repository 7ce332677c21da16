package engine

import (
	"time"

	"terrace/aof"
	"terrace/memtier"
)

// Counters count from the start, or from ResetStats.
type Counters struct {
	Hits, Misses           uint64 // of reading commands, as in Redis
	Expired, ExpiredFields uint64
	// Look-ups by who answered them: memory, the disk with a value, the disk with "absent".
	MemoryLookups, DiskHits, DiskMisses uint64
	// Loads are shared by all who miss on a key at once.
	Loads uint64
	// DiskReads are reads of table files, by look-ups and scans.
	DiskReads                             uint64
	Demotions, Promotions                 uint64
	PageReads, PageWrites, PagesReclaimed uint64
	Checkpoints                           uint64
	// How often writers were held back, and for how long in all.
	Throttles, ThrottledMicros uint64
}

func (c *Counters) fields() []*uint64 {
	return []*uint64{
		&c.Hits, &c.Misses, &c.Expired, &c.MemoryLookups, &c.DiskHits, &c.DiskMisses, &c.Loads, &c.DiskReads,
		&c.Demotions, &c.Promotions, &c.Checkpoints, &c.Throttles, &c.ThrottledMicros,
		&c.ExpiredFields, &c.PageReads, &c.PageWrites, &c.PagesReclaimed,
	}
}

// Stats describes the engine. Sizes are in bytes.
type Stats struct {
	Counters
	// ColdKeys counts UnsettledKeys too high at most: see Session.Sizes.
	HotKeys, ColdKeys, UnsettledKeys int64

	HeadBytes, HeadLimit int64
	HoleBytes            int64 // of HeadBytes
	DirtyBytes           int64 // of HeadBytes: not yet in the disk tier
	// Pages that only memory has, and copies of those on disk.
	UnwrittenPageBytes, CachedPageBytes, PageCacheLimit int64
	DeadPages                                           uint64
	FilterBytes                                         int64 // filters and indexes of the disk tier
	ResidentBytes                                       int64 // of the process; 0 if unknown

	DataBytes int64 // all keys and values, with their overhead, before compression
	DiskBytes int64 // of the disk tier
	Sublevels int
	DirectIO  bool
	Log       aof.Stats

	Throttling, Warming bool
	CheckpointAge       time.Duration
	// Why writing fails, if it does.
	LogErr, CheckpointErr error
}

func (s *Session) counters() Counters {
	e := s.engine
	pages := e.pages.Stats()
	c := Counters{
		PageReads: pages.Reads, PageWrites: pages.Writes, PagesReclaimed: pages.Reclaimed,
		Loads: e.loader.count.Load(), DiskReads: e.disk.BlockReads(), Checkpoints: e.checkpoints.count.Load(),
		Throttles: e.pressure.waits.Load(), ThrottledMicros: e.pressure.waitedNanos.Load() / 1000,
	}
	s.eachStripe(func(st *stripe) {
		c.Hits += st.counters.hits
		c.Misses += st.counters.misses
		c.Expired += st.counters.expired
		c.ExpiredFields += st.counters.expiredFields
		c.MemoryLookups += st.counters.memoryLookups
		c.DiskHits += st.counters.diskHits
		c.DiskMisses += st.counters.diskMisses
		c.Promotions += st.counters.promotions
		c.Demotions += st.shard.Stats().Demotions
	})
	return c
}

// ResetStats zeroes the Counters. It needs the gate or no lock.
func (s *Session) ResetStats() {
	base := s.counters()
	s.engine.statsBase.Store(&base)
}

// Stats is Session.Stats for a caller that holds no lock.
func (e *Engine) Stats() Stats { return e.NewSession().Stats() }

// Stats reads no disk. It needs the gate or no lock.
func (s *Session) Stats() Stats {
	e := s.engine
	shape, pages := e.disk.Shape(), e.pages.Stats()
	r := Stats{
		UnwrittenPageBytes: pages.UnwrittenBytes, CachedPageBytes: pages.CachedBytes, PageCacheLimit: pages.CacheLimit, DeadPages: pages.Dead,
		HeadBytes: e.pool.Used(), HeadLimit: e.pool.Limit(), DirtyBytes: e.checkpoints.frozenBytes.Load(),
		FilterBytes: shape.SummaryBytes, ResidentBytes: residentBytes(),
		DiskBytes: shape.Bytes + shape.PageBytes, Sublevels: shape.Sublevels, DirectIO: e.disk.DirectIO(), Log: e.log.Stats(),
		Throttling: !e.pressure.hasRoom() || !e.pages.HasRoom(), Warming: e.warming.Load(), CheckpointAge: e.checkpoints.age(),
		LogErr: e.log.Err(), CheckpointErr: e.checkpoints.err(),
	}

	base := e.statsBase.Load().fields()
	r.Counters = s.counters()
	for i, field := range r.fields() {
		*field -= *base[i]
	}

	var all totals
	dbs := e.liveDatabases()
	for _, db := range dbs {
		all.add(db.opened)
	}
	s.eachStripe(func(st *stripe) {
		shard := st.shard.Stats()
		r.HoleBytes += shard.Garbage
		r.DirtyBytes += shard.DirtyBytes
		for _, db := range dbs {
			p := &db.parts[st.number]
			all.add(p.now.totals)
			r.HotKeys += int64(p.index.Live())
			r.UnsettledKeys += int64(p.index.AtMost(memtier.Unsettled))
		}
	})
	r.ColdKeys, r.DataBytes = all.Keys-r.HotKeys, all.Bytes+all.PageBytes
	return r
}
