package aof

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

// fault is a reason to refuse writes. The gravest comes first.
type fault int

const (
	faultClosed fault = iota
	faultSync
	faultWrite
	faultReserve
	faultKinds
)

// faults holds the current error of each kind.
type faults struct {
	logger *slog.Logger
	worst  atomic.Pointer[error]

	mu     sync.Mutex
	byKind [faultKinds]error
}

// set records the outcome of an operation; nil clears that kind.
func (f *faults) set(kind fault, err error) {
	if err == nil && f.worst.Load() == nil {
		return
	}
	f.mu.Lock()
	was := f.byKind[kind]
	f.byKind[kind] = err
	worst := cmp.Or(f.byKind[:]...)
	if worst == nil {
		f.worst.Store(nil)
	} else {
		f.worst.Store(&worst)
	}
	f.mu.Unlock()

	switch {
	case was == nil && err != nil && kind != faultClosed:
		f.logger.Error("The log refuses writes", "error", err)
	case was != nil && worst == nil:
		f.logger.Info("The log accepts writes again")
	}
}

// lasting returns the error, if any, that no retry may clear.
func (f *faults) lasting() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.byKind[faultClosed], f.byKind[faultSync])
}

// failSync records a failed fsync for good: the kernel may have dropped the
// dirty pages, so a second fsync could succeed without writing them.
func (f *faults) failSync(path string, err error) error {
	err = fmt.Errorf("syncing %q failed; check the disk and restart the server: %w", path, err)
	f.set(faultSync, err)
	return err
}
