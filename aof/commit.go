package aof

import (
	"fmt"
	"slices"
)

// Wait returns once the ticket's command and all before it are written, and
// under SyncAlways synced. After an error they must not be acknowledged, though
// they stay queued and may still reach the log.
func (l *Log) Wait(ticket uint64) error {
	if ticket <= l.progress.acked.Load() {
		return nil
	}
	return l.commit(ticket)
}

func (l *Log) commit(ticket uint64) error {
	if err := l.writers.reach(ticket, l.writeQueued); err != nil || l.syncMode() != SyncAlways {
		return err
	}
	return l.syncers.reach(ticket, l.syncWritten)
}

// Synced reports whether the ticket's command and all before it are durable.
func (l *Log) Synced(ticket uint64) bool { return ticket <= l.syncers.done.Load() }

// RequestSync has all that was appended written and synced in the background, in any mode.
// The channel is closed after the attempt. Requests that come together share one.
func (l *Log) RequestSync() <-chan struct{} {
	l.requestMu.Lock()
	defer l.requestMu.Unlock()
	if l.requested == nil {
		l.requested = make(chan struct{})
		l.syncOnRequest.raise()
	}
	return l.requested
}

func (l *Log) serveRequest() {
	l.requestMu.Lock()
	tried := l.requested
	l.requested = nil
	l.requestMu.Unlock()
	if tried != nil {
		_ = l.flush()
		_ = l.syncWritten()
		close(tried)
	}
}

// SyncTo makes everything before p durable. During Replay, p may be the end of
// any batch that apply has been given.
func (l *Log) SyncTo(p Position) error {
	written, synced, _ := l.progress.marks()
	if !synced.before(p) {
		return nil
	}
	if written.before(p) {
		err := l.flush()
		if written, _, _ = l.progress.marks(); written.before(p) {
			if err != nil {
				return err
			}
			return fmt.Errorf("offset %d of segment %d is past the end of the log", p.Offset, p.Segment)
		}
	}
	return l.syncWritten()
}

// flush writes everything that has been appended.
func (l *Log) flush() error {
	return l.writers.reach(l.queue.lastTicket(), l.writeQueued)
}

// writeQueued writes the chunks in order, and keeps those that it could not.
func (l *Log) writeQueued() error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if l.closed.Load() {
		return errClosed
	}
	l.unwritten = l.queue.take(l.unwritten)
	var err error
	n := 0
	for ; n < len(l.unwritten); n++ {
		if err = l.writeChunk(&l.unwritten[n]); err != nil {
			break
		}
	}
	l.unwritten = slices.Delete(l.unwritten, 0, n)
	l.faults.set(faultWrite, err)
	return err
}

func (l *Log) writeChunk(c *chunk) error {
	s := c.segment
	offset := s.size.Load()
	if c.frame == nil {
		// A retry repeats the same bytes, so that no mix of attempts can reach the disk.
		c.frame = l.seal(c.buf, s, offset)
	}
	err := inPieces(c.frame, offset, l.buffers, func(piece []byte, at int64) error {
		_, err := s.file.WriteAt(piece, at)
		return err
	})
	if err != nil {
		return fmt.Errorf("writing to the log failed: %w", err)
	}
	end := s.size.Add(int64(len(c.frame)))
	l.bytes.Add(int64(len(c.frame)))
	l.writes.Add(1)
	l.recycle(c)
	l.progress.markWritten(Position{Segment: s.number, Offset: end}, c.ticket, l.syncMode() != SyncAlways)
	l.writers.done.Store(c.ticket)

	if offset == 0 && s.number > 1 {
		l.syncSoon.raise() // the segment before is finished
	}
	if s.lowOnSpace(l.reserve) {
		l.reserveSoon.raise()
	}
	return nil
}

// seal fills in a chunk's headroom, back to front, and returns what to write at offset.
func (l *Log) seal(buf []byte, s *segment, offset int64) []byte {
	start := headroom
	prepend := func(line []byte) {
		start -= len(line)
		copy(buf[start:], line)
	}
	// Lines are built at the front of the headroom, which is the last to fill.
	scratch := buf[:0]

	if now := l.now().Unix(); now != l.stamp || offset == 0 {
		l.stamp = now
		prepend(appendTimestamp(scratch, now))
	}
	var opening []byte
	if offset == 0 {
		h := segmentHeader{id: l.id, number: s.number}
		if previous := l.progress.segment(s.number - 1); previous != nil {
			h.previous = previous.size.Load()
		}
		opening = h.encode()
	}
	_, synced, _ := l.progress.marks()
	prepend(s.appendFrameHeader(scratch, buf[start:], offset+int64(len(opening)), synced, l.buffers))
	prepend(opening)
	return buf[start:]
}

// syncWritten makes all that is written durable, oldest segment first, and
// closes the segments that are finished.
func (l *Log) syncWritten() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if err := l.faults.lasting(); err != nil {
		return err
	}
	written, synced, ticket := l.progress.marks()
	if !synced.before(written) {
		return nil
	}
	for number := synced.Segment; number <= written.Segment; number++ {
		s := l.progress.segment(number)
		finished := number < written.Segment
		if !finished || number > synced.Segment || synced.Offset < s.size.Load() {
			if err := s.file.SyncData(); err != nil {
				return l.faults.failSync(s.path, err)
			}
			l.syncs.Add(1)
		}
		if finished {
			if err := s.close(); err != nil {
				l.logger.Warn("Closing a synced log segment failed", "error", err)
			}
		}
	}
	l.progress.markSynced(written, ticket)
	l.syncers.done.Store(ticket)
	return nil
}

// reserveAhead keeps space allocated past the end of the log, so that a full
// disk refuses new writes while those already admitted still fit.
func (l *Log) reserveAhead() {
	current, _ := l.queue.segments()
	l.faults.set(faultReserve, current.preallocate(l.reserve))
}
