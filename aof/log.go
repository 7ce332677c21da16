// Package aof is the write-ahead log: a folder that is also a Redis multi-part
// AOF, with checksums in lines that stock servers skip. docs/log-format.md
// gives the format and the recovery rules.
//
// A Log is made by Create or Open, read once by Replay, and then appended to.
// Its methods are safe for concurrent use. Append copies its arguments; the
// commands that Replay hands out are valid only during the callback.
//
// Three locks are held across I/O, each for one kind of it, so that no kind
// waits for another: folderMu (the manifest), syncMu (fsync) and writeMu
// (write). Only folderMu is ever held while taking another of them. The locks
// of queue, progress and faults, and requestMu, guard memory alone and are leaves.
package aof

import (
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// SyncMode says when the log is synced, as Redis's appendfsync does.
type SyncMode int

const (
	// SyncEverySecond syncs in the background.
	SyncEverySecond SyncMode = iota
	// SyncAlways syncs before Wait returns.
	SyncAlways
	// SyncNever syncs only after a Cut, for SyncTo or RequestSync, and on Close.
	SyncNever
)

// ID is the identity of the store that a log belongs to.
type ID [16]byte

// Position is a frame boundary. The zero value is the start of history.
type Position struct {
	Segment uint64
	Offset  int64
	DB      int // the database that is selected there
}

func (p Position) before(q Position) bool {
	return p.Segment < q.Segment || p.Segment == q.Segment && p.Offset < q.Offset
}

// Command is one logged command and the database that it ran in.
type Command struct {
	DB   int
	Args [][]byte
}

// Options say where a log lives. Only Dir is required.
type Options struct {
	FS      vfs.FS // nil: the real file system
	Dir     string
	Logger  *slog.Logger     // nil: silent
	Now     func() time.Time // for timestamps; nil: time.Now
	Reserve int64            // bytes to preallocate ahead of the writes
	Buffers Buffers          // nil: the heap
}

// Buffers lends the memory for frames of more than 256 KB.
type Buffers interface {
	Get(capacity int) []byte
	// Put must ignore a buffer that is not from Get.
	Put([]byte)
	// Pause comes between the pieces of a pass over a long buffer.
	Pause()
}

type heapBuffers struct{}

func (heapBuffers) Get(capacity int) []byte { return make([]byte, 0, capacity) }
func (heapBuffers) Put([]byte)              {}
func (heapBuffers) Pause()                  { runtime.Gosched() }

// Stats are a log's sizes and running counts.
type Stats struct {
	Bytes    int64 // on disk, without preallocated space
	Buffered int64 // appended and not yet written
	Segments int
	Appends  uint64
	Writes   uint64
	Syncs    uint64
}

// ErrNoLog is Open's answer for a folder that is absent or holds no log.
var ErrNoLog = errors.New("no log in this folder")

var errClosed = errors.New("the log is closed")

const (
	// flushInterval bounds how long a command that nobody waits for stays in
	// memory, and paces the retries after a failed write or preallocation.
	flushInterval = 100 * time.Millisecond
	syncInterval  = time.Second
)

// Log is an open log folder.
type Log struct {
	buffers Buffers
	folder  folder
	id      ID
	logger  *slog.Logger
	now     func() time.Time
	reserve int64

	mode     atomic.Int32
	ready    atomic.Bool // Replay has succeeded
	closed   atomic.Bool
	queue    queue
	progress progress
	faults   faults

	writers   group
	writeMu   sync.Mutex
	unwritten []chunk // taken from the queue; guarded by writeMu
	stamp     int64   // the last timestamp written; guarded by writeMu

	syncers group
	syncMu  sync.Mutex

	requestMu     sync.Mutex
	requested     chan struct{} // nil unless someone waits for a sync that has not begun
	syncOnRequest signal

	folderMu  sync.Mutex
	leftovers []string // files that an interrupted Trim or recovery left

	bytes         atomic.Int64
	writes, syncs atomic.Uint64

	flushSoon, syncSoon, reserveSoon signal
	stop                             chan struct{}
	background                       sync.WaitGroup
	closeOnce                        sync.Once
	closeErr                         error
}

func newLog(o Options) *Log {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Buffers == nil {
		o.Buffers = heapBuffers{}
	}
	l := &Log{
		buffers: o.Buffers,
		folder:  folder{o.FS, o.Dir}, logger: o.Logger, now: o.Now, reserve: o.Reserve,
		flushSoon: newSignal(), syncSoon: newSignal(), reserveSoon: newSignal(), syncOnRequest: newSignal(),
		stop: make(chan struct{}),
	}
	l.faults.logger = o.Logger
	l.writers.init()
	l.syncers.init()
	return l
}

// ID returns the identity that the log was created with.
func (l *Log) ID() ID { return l.id }

// Complete reports whether the log holds all history: nothing was ever trimmed.
func (l *Log) Complete() bool { return l.progress.listed()[0].number == 1 }

// Err says why new writes must be refused now, or is nil. A full disk or a
// failed write clears unaided; a failed fsync lasts until the log is reopened.
func (l *Log) Err() error {
	if err := l.faults.worst.Load(); err != nil {
		return *err
	}
	return nil
}

// SetSyncMode changes the mode, before or after Replay.
func (l *Log) SetSyncMode(m SyncMode) { l.mode.Store(int32(m)) }

func (l *Log) syncMode() SyncMode { return SyncMode(l.mode.Load()) }

// Stats does no I/O.
func (l *Log) Stats() Stats {
	return Stats{
		Bytes:    l.bytes.Load(),
		Buffered: l.queue.buffered(),
		Segments: len(l.progress.listed()),
		Appends:  l.queue.appendCount(),
		Writes:   l.writes.Load(),
		Syncs:    l.syncs.Load(),
	}
}

// Close writes and syncs what was appended, and releases preallocated space.
// It may follow a failed Replay, or none, but must not run beside one.
func (l *Log) Close() error {
	l.closeOnce.Do(func() {
		close(l.stop)
		l.background.Wait()
		if l.ready.Load() {
			l.closeErr = errors.Join(l.flush(), l.syncWritten())
		}

		l.folderMu.Lock()
		defer l.folderMu.Unlock()
		l.syncMu.Lock()
		defer l.syncMu.Unlock()
		l.writeMu.Lock()
		defer l.writeMu.Unlock()
		l.closed.Store(true)
		l.faults.set(faultClosed, errClosed)
		for _, s := range l.progress.listed() {
			l.closeErr = errors.Join(l.closeErr, s.close())
		}
	})
	return l.closeErr
}

// startBackground gives each chore its own goroutine, so that a slow fsync
// delays neither a write nor a preallocation. Their errors show in Err.
func (l *Log) startBackground() {
	l.repeat(flushInterval, l.flushSoon, func() {
		_ = l.flush()
		l.queue.shrinkIfIdle()
	})
	l.repeat(flushInterval, l.reserveSoon, l.reserveAhead)
	l.repeat(syncInterval, l.syncOnRequest, l.serveRequest)
	l.repeat(syncInterval, l.syncSoon, func() {
		written, synced, _ := l.progress.marks()
		if l.syncMode() != SyncNever || synced.Segment < written.Segment {
			_ = l.syncWritten()
		}
	})
}

func (l *Log) repeat(interval time.Duration, soon signal, chore func()) {
	l.background.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-l.stop:
				return
			case <-ticker.C:
			case <-soon:
			}
			chore()
		}
	})
}

// signal asks a background chore to run ahead of its time.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
