package aof

import (
	"sync"
	"sync/atomic"
)

// progress is what the writer, the syncer and the manifest tell each other.
type progress struct {
	acked atomic.Uint64 // Wait returns at once up to this ticket; stored under mu

	mu       sync.Mutex
	segments []*segment // the manifest's, consecutive; replaced, never edited
	written  Position
	synced   Position
	ticket   uint64 // the last one before written
}

func (p *progress) listed() []*segment {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.segments
}

func (p *progress) setListed(segments []*segment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.segments = segments
}

// segment returns the listed segment of that number, or nil.
func (p *progress) segment(number uint64) *segment {
	listed := p.listed()
	if i := number - listed[0].number; i < uint64(len(listed)) {
		return listed[i]
	}
	return nil
}

func (p *progress) marks() (written, synced Position, ticket uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.written, p.synced, p.ticket
}

func (p *progress) markWritten(at Position, ticket uint64, acknowledge bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.written, p.ticket = at, ticket
	if acknowledge {
		p.acked.Store(ticket)
	}
}

func (p *progress) markSynced(at Position, ticket uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.synced = at
	p.acked.Store(max(ticket, p.acked.Load()))
}
