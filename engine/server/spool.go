package server

import (
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	chunkSize        = 64 << 10
	spoolDiscardStep = 16 << 20
)

// A chunk is a buffer for output on its way to or from the disk.
type chunk [chunkSize]byte

// A spool queues on disk the output that a client is not yet reading. One
// goroutine adds to it while another drains it. Once it has run empty it is
// over, and replies go straight to the socket again.
type spool struct {
	file    vfs.File
	drained chan struct{} // closed when drain has returned

	mu   sync.Mutex
	size int64
	over bool
}

// add queues p, unless the spool is over.
func (s *spool) add(p []byte) (queued bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.over {
		return false, nil
	}
	if _, err := s.file.WriteAt(p, s.size); err != nil {
		return false, err
	}
	s.size += int64(len(p))
	return true, nil
}

// drain sends the queue until it runs empty or fails. It calls failed
// before the spool is over, so that no later reply is sent after a gap.
func (s *spool) drain(send func(file io.ReaderAt, from, to int64) error, failed func()) {
	defer close(s.drained)
	defer s.file.Close()
	for sent := int64(0); ; {
		n := min(s.backlogOrEnd(sent), spoolDiscardStep)
		if n == 0 {
			return
		}
		if send(s.file, sent, sent+n) != nil {
			failed()
			s.mu.Lock()
			s.over = true
			s.mu.Unlock()
			return
		}
		sent += n
		discardPrefix(s.file.Fd(), sent)
	}
}

// backlogOrEnd returns how many bytes follow sent. If none do, it ends the spool.
func (s *spool) backlogOrEnd(sent int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = sent == s.size
	return s.size - sent
}
