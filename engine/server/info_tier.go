package server

import "terrace/engine"

// usedMemory is what holds data: hot records and pages, the disk tier's filters, and
// writes on their way to the log.
func usedMemory(e engine.Stats) int64 {
	return e.HeadBytes + e.UnwrittenPageBytes + e.CachedPageBytes + e.FilterBytes + e.Log.Buffered
}

// outcome writes "ok" or "err" to prefix_status, and the error to prefix_error.
func (r *report) outcome(prefix string, err error) {
	if err == nil {
		r.field(prefix+"_status", "ok")
		return
	}
	r.field(prefix+"_status", "err")
	r.field(prefix+"_error", err)
}

func (r *report) tierSection() {
	e := &r.engine
	r.field("tier_hot_keys", e.HotKeys)
	r.field("tier_cold_keys", e.ColdKeys)
	r.field("tier_unsettled_keys", e.UnsettledKeys)
	r.field("tier_demotions", e.Demotions)
	r.field("tier_promotions", e.Promotions)
	r.flag("tier_warming", e.Warming)

	lookups := float64(e.MemoryLookups + e.DiskHits + e.DiskMisses)
	r.field("tier_memory_lookups", e.MemoryLookups)
	r.field("tier_disk_hits", e.DiskHits)
	r.field("tier_disk_misses", e.DiskMisses)
	r.ratio("tier_memory_hit_rate", float64(e.MemoryLookups), lookups, 4)
	r.ratio("tier_disk_hit_rate", float64(e.DiskHits), lookups, 4)
	r.field("tier_loads", e.Loads)
	r.field("tier_disk_reads", e.DiskReads)

	r.field("tier_hot_bytes", e.HeadBytes)
	r.field("tier_hot_limit", e.HeadLimit)
	r.field("tier_hole_bytes", e.HoleBytes)
	r.field("tier_dirty_bytes", e.DirtyBytes)
	r.field("tier_filter_bytes", e.FilterBytes)

	r.field("tier_page_cache_bytes", e.CachedPageBytes)
	r.field("tier_page_cache_limit", e.PageCacheLimit)
	r.field("tier_page_dirty_bytes", e.UnwrittenPageBytes)
	r.field("tier_page_reads", e.PageReads)
	r.field("tier_page_writes", e.PageWrites)
	r.field("tier_pages_dead", e.DeadPages)
	r.field("tier_pages_reclaimed", e.PagesReclaimed)

	r.flag("tier_throttling", e.Throttling)
	r.field("tier_throttles", e.Throttles)
	r.field("tier_throttled_usec", e.ThrottledMicros)
	r.field("tier_checkpoints", e.Checkpoints)
	r.field("tier_checkpoint_age_seconds", seconds(e.CheckpointAge))
	r.outcome("tier_checkpoint", e.CheckpointErr)

	r.field("tier_data_bytes", e.DataBytes)
	r.field("tier_disk_bytes", e.DiskBytes)
	r.field("tier_disk_sublevels", e.Sublevels)
	r.flag("tier_direct_io", e.DirectIO)
	r.field("tier_log_bytes", e.Log.Bytes)
	r.field("tier_log_segments", e.Log.Segments)
	r.field("tier_log_writes", e.Log.Writes)
	r.field("tier_log_syncs", e.Log.Syncs)
}
