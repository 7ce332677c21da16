package engine

import (
	"math/bits"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"terrace/disktier"
	"terrace/memtier"
)

const (
	minHeadsShare = 0.125
	minPagesShare = 0.125
	heapMargin    = 4 << 20
	minGCPercent  = 25
	memoryTick    = 25 * time.Millisecond
)

// residentTarget is what the process is steered to. It may be 32 MiB larger than
// maxmemory; aiming lower leaves room for what is allocated between two looks.
func residentTarget(maxMemory int64) int64 { return maxMemory + min(20<<20, maxMemory/4) }

// summaryLimit is the most that the disk tier's filters and indexes get. The program and
// its buffers come first, and a compaction can briefly double the amount.
func summaryLimit(maxMemory int64) int64 { return max(maxMemory-24<<20, maxMemory/4) / 5 * 2 }

// bufferLimit is the most that long requests get.
func bufferLimit(maxMemory int64) int64 { return maxMemory / 8 }

// budget shares maxmemory out. The disk tier gets what its filters and indexes need. Heads
// and pages get what is left after those and everything else that is resident: the rest of
// the Go heap, client buffers, stacks and the program itself. Each of the two may take what
// the other leaves; when both want more, the border drifts toward equal numbers of misses.
type budget struct {
	mu sync.Mutex
	// Slowly falling peaks: of what the pages take, and of what is resident besides them
	// and the heads.
	pages, overhead int64
	resident        int64
	samples         []metrics.Sample
	gcPercent       int

	pagesLead              float64 // their share, less a half
	headMisses, pageMisses uint64
}

// Pages are on the Go heap, which holds garbage too.
const heapPerPageByte = 1.35

// drift moves the border by a few percent a second at most.
func (b *budget) drift(headMisses, pageMisses uint64) (pagesShare float64) {
	const step, fewMisses, maxLead = 0.001, 16, 0.375
	heads, pages := float64(headMisses-b.headMisses), float64(pageMisses-b.pageMisses)
	b.headMisses, b.pageMisses = headMisses, pageMisses
	b.pagesLead = min(max(b.pagesLead+step*(pages-heads)/(pages+heads+fewMisses), -maxLead), maxLead)
	return 0.5 + b.pagesLead
}

// tuneProcess keeps the allocators from holding memory that the heads could use.
func tuneProcess() {
	disktier.TuneAllocator()
	// Most of the Go heap is filters and buffers, which a collection need not scan.
	debug.SetGCPercent(minGCPercent)
}

func (e *Engine) shareMemory() {
	b := &e.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	total := e.settings.Load().MaxMemory

	e.disk.SetSummaryLimit(summaryLimit(total))
	room := total - e.disk.Shape().SummaryBytes
	b.pages = max(int64(float64(e.pages.Used())*heapPerPageByte), b.pages-b.pages/256)
	if e.options.OwnsProcess {
		used := e.pool.Used()
		if b.resident = residentBytes(); b.resident > 0 {
			b.overhead = max(b.resident-max(used, e.pool.Used())-b.pages, b.overhead-b.overhead/512)
			room = min(room, residentTarget(total)-b.overhead)
			b.limitHeap(residentTarget(total) + heapMargin - b.resident)
		}
	}
	share := int64(float64(room) * b.drift(e.loader.count.Load(), e.pages.Stats().Misses))
	pages := max(room-e.pool.Used(), share, int64(float64(total)*minPagesShare))
	e.pages.SetLimit(int64(float64(pages) / heapPerPageByte))
	heads := room - min(b.pages, share)
	heads = min(max(heads, int64(float64(total)*minHeadsShare)), int64(len(e.stripes))*memtier.MaxShardBytes)
	e.pool.SetLimit(heads)
	e.pressure.dirtyTarget.Store(int64(float64(heads) * dirtyShare))
}

// limitHeap has the runtime collect garbage early rather than grow by more than room. The
// budget takes a moment to follow a change of work, and garbage piles up faster than that.
func (b *budget) limitHeap(room int64) {
	if b.samples == nil {
		for _, name := range []string{"total", "heap/released", "heap/free", "heap/objects"} {
			b.samples = append(b.samples, metrics.Sample{Name: "/memory/classes/" + name + ":bytes"})
		}
		b.samples = append(b.samples, metrics.Sample{Name: "/gc/heap/live:bytes"})
	}
	metrics.Read(b.samples)
	read := func(i int) int64 { return int64(b.samples[i].Value.Uint64()) }
	used, free, objects, live := read(0)-read(1), read(2), read(3), read(4)
	// A limit below what is live would only keep the collector running.
	debug.SetMemoryLimit(max(used+room, used-free-objects+live+max(live/8, heapMargin)))

	// With memory to spare, a small heap need not be collected after every few scripts. Each change
	// stops the world, so the percentage only doubles or halves.
	const maxGarbage, maxDoublings = 32 << 20, 4
	garbage := min(max(room, 0)/8, maxGarbage)
	doublings := bits.Len64(uint64(garbage * 100 / (2 * minGCPercent) / max(live, 1)))
	if percent := minGCPercent << min(doublings, maxDoublings); percent != b.gcPercent {
		b.gcPercent = percent
		debug.SetGCPercent(percent)
	}
}

// residentBytes returns 0 where the system does not tell.
func residentBytes() int64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	stat, err := self.Stat()
	if err != nil {
		return 0
	}
	return int64(stat.ResidentMemory())
}

// ReturnFreedMemory collects garbage, and has the allocators give the system what they do not use.
func (e *Engine) ReturnFreedMemory() {
	debug.FreeOSMemory()
	disktier.ReturnFreedMemory()
}

// memoryLoop follows changes of the budget. Writers make room for themselves.
func (e *Engine) memoryLoop() {
	var lookedAt time.Time
	var checkpoints uint64 // at the last release
	overFor := 0           // seconds
	for busy := false; busy && e.running.Err() == nil || e.sleep(memoryTick); {
		e.shareMemory()
		e.pressure.wake()
		busy = e.shrinkHeads()
		if !e.options.OwnsProcess || time.Since(lookedAt) < time.Second {
			continue
		}
		lookedAt = time.Now()
		if overFor++; !e.overLimit() {
			overFor = 0
		}
		// After a burst of work, or a cut in maxmemory, allocators sit on freed memory.
		// If giving that back does not help, it is tried ever less often.
		if n := e.checkpoints.count.Load(); bits.OnesCount(uint(overFor)) == 1 || n != checkpoints && e.pressure.quiet() {
			checkpoints = n
			e.ReturnFreedMemory()
			e.budget.mu.Lock()
			e.budget.pages = 0
			e.budget.mu.Unlock()
		}
	}
}

func (e *Engine) overLimit() bool {
	e.budget.mu.Lock()
	defer e.budget.mu.Unlock()
	return e.budget.resident > residentTarget(e.settings.Load().MaxMemory)+4<<20
}

// shrinkHeads takes a little from each stripe, and reports whether it should go on at once.
func (e *Engine) shrinkHeads() (more bool) {
	const maxStep = 128 << 10
	now, quiet := memtier.ClockAt(e.now()), e.pressure.quiet()
	excess := e.pool.Excess()
	if excess <= 0 && !quiet {
		return false
	}
	// Taking only from the larger stripes keeps them even.
	mean := (e.pool.Used() - max(excess, 0)) / int64(len(e.stripes))
	for i := range e.stripes {
		// The budget must go on being shared out while a long command holds a stripe.
		st := &e.stripes[i]
		if !lockWithin(&st.mu, 50*time.Microsecond) {
			continue
		}
		if over := st.shard.Stats().Bytes - mean; excess > 0 && over > 0 {
			more = st.shard.Shrink(min(over, maxStep), now) && e.pool.Excess() > 0 || more
		} else if quiet {
			more = st.shard.Tidy() || more
		}
		st.mu.Unlock()
	}
	return more
}
