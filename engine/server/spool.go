package server

import (
	"errors"
	"io"
	"os"
	"sync"
)

const (
	spoolChunk       = 64 << 10
	spoolDiscardStep = 16 << 20
)

// A spool queues on disk the replies that a client is not yet reading. One
// goroutine adds to it while another drains it. Once it has run empty it is
// over, and replies go straight to the socket again.
type spool struct {
	file    *os.File
	drained chan struct{} // closed when drain has returned

	mu   sync.Mutex
	size int64
	over bool
}

// newSpool makes a private file in dir that has no name, and so cannot outlive
// the process.
func newSpool(dir string) (*spool, error) {
	file, err := os.CreateTemp(dir, ".spool-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spool{file: file, drained: make(chan struct{})}, nil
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

// drain copies the queue to w until it runs empty or fails. It calls failed
// before the spool is over, so that no later reply is sent after a gap.
func (s *spool) drain(w io.Writer, failed func()) {
	defer close(s.drained)
	defer s.file.Close()
	buf := make([]byte, spoolChunk)
	for sent := int64(0); ; {
		n := min(s.backlogOrEnd(sent), spoolDiscardStep)
		if n == 0 {
			return
		}
		if copied, _ := io.CopyBuffer(w, io.NewSectionReader(s.file, sent, n), buf); copied < n {
			failed()
			s.mu.Lock()
			s.over = true
			s.mu.Unlock()
			return
		}
		sent += n
		discardPrefix(s.file, sent)
	}
}

// backlogOrEnd returns how many bytes follow sent. If none do, it ends the spool.
func (s *spool) backlogOrEnd(sent int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.over = sent == s.size
	return s.size - sent
}
