package pages

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"terrace/engine/tree"
)

// Pages are written out when they take one part in writeOutShare of the pages' memory.
// Meanwhile as many again may be made.
const writeOutShare = 3

// writer is the state of writing pages out.
type writer struct {
	target   atomic.Int64 // bytes
	peak     atomic.Int64
	replaced atomic.Int64 // written pages that were freed since the last write
	wroteAt  atomic.Int64 // Unix milliseconds
	due      chan struct{}

	mu      sync.Mutex  // held for a whole write
	written tree.PageID // all before it are on disk

	roomMu  sync.Mutex
	room    sync.Cond
	failure atomic.Pointer[error]
}

func (w *writer) init(next tree.PageID) {
	w.written, w.due, w.room.L = next, make(chan struct{}, 1), &w.roomMu
}

func (w *writer) signalIfDue(u *unwritten) {
	if u.bytes.Load() >= w.target.Load() {
		select {
		case w.due <- struct{}{}:
		default:
		}
	}
}

func (w *writer) wake() {
	w.roomMu.Lock()
	defer w.roomMu.Unlock()
	w.room.Broadcast()
}

// HasRoom reports whether AwaitRoom would return at once.
func (s *Store) HasRoom() bool { return s.unwritten.bytes.Load() < 2*s.writer.target.Load() }

// AwaitRoom waits until more pages may be made. The caller may hold keys' locks.
func (s *Store) AwaitRoom() error {
	if s.HasRoom() {
		return nil
	}
	w := &s.writer
	w.signalIfDue(&s.unwritten)
	w.roomMu.Lock()
	defer w.roomMu.Unlock()
	for !s.HasRoom() {
		if err := w.failure.Load(); err != nil {
			return fmt.Errorf("memory is full of pages that cannot be written to disk: %w", *err)
		}
		if err := s.running.Err(); err != nil {
			return err
		}
		w.room.Wait()
	}
	return nil
}

func (s *Store) writeLoop() {
	w := &s.writer
	for {
		select {
		case <-s.running.Done():
			return
		case <-w.due:
		}
		for s.unwritten.bytes.Load() >= w.target.Load() {
			if s.writeOut(tree.PageID(s.next.Load())) != nil && !s.sleep(time.Second) {
				return
			}
		}
		w.wake() // room may have come from pages that were freed
	}
}

func (s *Store) sleep(d time.Duration) bool {
	select {
	case <-s.running.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// writeOut makes sure that the pages before a number are on disk.
func (s *Store) writeOut(before tree.PageID) error {
	w := &s.writer
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.wake()
	if before <= w.written {
		return nil
	}
	// A checkpoint's pages are sealed already, and later ones need not be.
	if uint64(before) > s.kept.Load() {
		before = s.keep()
	}
	for i := range s.lanes {
		s.lanes[i].mu.Lock()
		s.lanes[i].mu.Unlock() //nolint:staticcheck // waits for an edit that began before the seal
	}
	// Pages that replace others at random are soon replaced themselves. The few that
	// last are compressed when the rest are deleted.
	const manyReplaced = 256
	churning := w.replaced.Swap(0) > max(int64(before-w.written)/2, manyReplaced)
	if err := s.writePages(w.written, before, churning); err != nil {
		if w.failure.Swap(&err) == nil {
			s.options.Logger.Error("Pages cannot be written; the log keeps their changes, and it will be tried again", "error", err)
		}
		return err
	}
	w.failure.Store(nil)
	w.wroteAt.Store(time.Now().UnixMilli())

	// A page enters the cache before it leaves, or a hot one would be read back.
	const pagesPerStep = 1024
	for from := w.written; from < before; from += pagesPerStep {
		to := min(from+pagesPerStep, before)
		for id := from; id < to; id++ {
			at := s.unwritten.slot(id)
			if p := at.page.Load(); p != nil && !at.freed.Load() {
				s.cache.add(p)
			}
		}
		s.cache.Wait()
		for id := from; id < to; id++ {
			if s.unwritten.get(id) != nil {
				s.unwritten.remove(id)
			}
		}
		w.wake()
	}
	s.unwritten.advance(before)
	w.written = before
	return nil
}

func (s *Store) writePages(from, to tree.PageID, churning bool) error {
	out, count := s.options.Disk.NewCheckpoint(), uint64(0)
	if churning {
		out.SkipCompression()
	}
	var buffer []byte
	for id := from; id < to && out.Err() == nil; id++ {
		if p := s.unwritten.get(id); p != nil {
			buffer = p.Append(buffer[:0])
			out.PutPage(uint64(id), buffer)
			if count++; p.HasChildren() {
				s.cache.favour(id) // it knows nothing of how unwritten pages are used
			}
		}
	}
	if count == 0 {
		return nil
	}
	s.counters.writes.Add(count)
	return out.Commit()
}
