package aof

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// segment is one file of commands.
type segment struct {
	binding
	path     string
	size     atomic.Int64
	reserved atomic.Int64 // space is allocated up to this offset

	// The file is open from Replay or PrepareCut until the segment is finished
	// and synced. The writer has moved on by then, and the syncer is the one
	// who closes it; only preallocation needs mu to keep clear of that.
	mu   sync.Mutex
	file vfs.File
}

func (l *Log) newSegment(number uint64) *segment {
	return &segment{binding: bind(l.id, number), path: l.folder.path(segmentName(number))}
}

// open creates the file if it is absent.
func (s *segment) open(fs vfs.FS) error {
	file, err := fs.OpenReadWrite(s.path, vfs.WriteCategoryUnspecified)
	if err == nil {
		s.file = file
	}
	return err
}

func (s *segment) lowOnSpace(reserve int64) bool {
	return reserve > 0 && s.reserved.Load()-s.size.Load() <= reserve/2
}

// preallocate tops the space past the end up to reserve bytes, if it is low.
func (s *segment) preallocate(reserve int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil || !s.lowOnSpace(reserve) {
		return nil
	}
	size := s.size.Load()
	err := s.file.Preallocate(size, reserve)
	for errors.Is(err, syscall.EINTR) {
		err = s.file.Preallocate(size, reserve)
	}
	// Without preallocation, a full disk shows as a failed write.
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("reserving space for the log failed: %w", err)
	}
	s.reserved.Store(size + reserve)
	return nil
}

// close releases the preallocated space and the file, if it is open.
func (s *segment) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return nil
	}
	var err error
	if fd := s.file.Fd(); fd != vfs.InvalidFd {
		err = syscall.Ftruncate(int(fd), s.size.Load())
	}
	err = errors.Join(err, s.file.Close())
	s.file = nil
	return err
}

// truncate shortens a segment durably. It is for recovery, when nothing writes.
func (l *Log) truncate(s *segment, size int64) error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	// The first step leaves one byte of the tail. If the process is killed
	// before that is synced, the next start still sees a torn tail and syncs;
	// otherwise a power cut could bring old frames back among new ones.
	for _, step := range []int64{size + 1, size} {
		if step > s.size.Load() {
			continue
		}
		if err := l.shorten(s, step); err != nil {
			return fmt.Errorf("dropping the torn tail of %q: %w", s.path, err)
		}
		l.bytes.Add(step - s.size.Swap(step))
	}
	return nil
}

func (l *Log) shorten(s *segment, size int64) error {
	if fd := s.file.Fd(); fd != vfs.InvalidFd {
		if err := syscall.Ftruncate(int(fd), size); err != nil {
			return err
		}
		return s.file.Sync()
	}
	// vfs.File has no Truncate, so a file without a descriptor is replaced.
	if err := l.folder.replace(s.path, tempSegment, io.NewSectionReader(s.file, 0, size)); err != nil {
		return err
	}
	if err := errors.Join(l.folder.sync(), s.close()); err != nil {
		return err
	}
	return s.open(l.folder.fs)
}
