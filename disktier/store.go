// Package disktier keeps the cold data in Pebble: heads in order of database and
// hash, the pages of large values, records of those that were freed, an index of expiry
// times, and a description of the last checkpoint.
//
// Pebble's own log and memtables are unused. The only write is a Checkpoint, which
// ingests synced tables in one step, so the store always holds whole checkpoints,
// whenever the power fails.
//
// A Store is safe for concurrent use. A Checkpoint or Cursor belongs to one goroutine,
// and the bytes that a Cursor shows are valid until its next call.
package disktier

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	blockSize = 4 << 10
	// A look-up passes every upper table on its way, so those get better filters.
	filterBits, upperFilterBits = 10, 14
	// Only scans and the expiry index use Pebble's cache.
	cacheBytes = 1 << 20
	stagingDir = "staging"
)

// Options are fixed for the life of a Store.
type Options struct {
	FS  vfs.FS
	Dir string
	// DirectIO makes look-ups bypass the page cache, where the file system allows it.
	DirectIO     bool
	SummaryLimit int64 // see SetSummaryLimit
	Logger       *slog.Logger
}

// Store is an open disk tier.
type Store struct {
	db           *pebble.DB
	options      *pebble.Options
	fs           *fileSystem
	reads        *reader
	schema       *colblk.KeySchema
	dir, staging string
	logger       *slog.Logger

	generation atomic.Uint64
	begun      atomic.Uint64 // checkpoints
	shape      atomic.Pointer[Shape]
	failure    atomic.Pointer[error] // of the last compaction

	refreshMu    sync.Mutex
	tables       map[uint64]*table // of the current view, by number
	summaryLimit atomic.Int64
	viewMu       sync.Mutex
	view         *view
	decoders     sync.Pool

	changed    chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open opens the store in o.Dir, or creates an empty one.
func Open(o Options) (*Store, error) {
	s := &Store{
		fs:      newFileSystem(o.FS),
		dir:     o.Dir,
		view:    &view{users: 1},
		staging: o.FS.PathJoin(o.Dir, stagingDir),
		logger:  o.Logger,
		changed: make(chan struct{}, 1),
	}
	s.reads = newReader(o.FS, o.DirectIO, &s.fs.reads, o.Logger)
	s.options = s.pebbleOptions()
	s.schema = s.options.KeySchemas[s.options.KeySchema]
	s.summaryLimit.Store(o.SummaryLimit)
	s.decoders.New = func() any { return new(blockDecoder) }

	err := o.FS.RemoveAll(s.staging)
	if err == nil {
		err = o.FS.MkdirAll(s.staging, 0o700)
	}
	if err == nil {
		s.fs.opening.Store(true)
		s.db, err = pebble.Open(o.Dir, s.options)
		s.fs.opening.Store(false)
	}
	if err == nil {
		if err = s.refresh(); err != nil {
			_ = s.db.Close()
		}
	}
	if err != nil {
		s.reads.close()
		return nil, fmt.Errorf("opening the disk tier in %s: %w", o.Dir, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.background.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *Store) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                 s.fs,
		CacheSize:          cacheBytes,
		Comparer:           comparer,
		FormatMajorVersion: pebble.FormatValueSeparation,
		DisableWAL:         true,
		MemTableSize:       64 << 10,
		Logger:             pebbleLogger{s.logger},
		// A checkpoint spans all hashes, so each compaction out of level 0 rewrites
		// the whole next level. Waiting for several makes that pay.
		L0CompactionThreshold:      2 * compactAtSublevels,
		L0StopWritesThreshold:      1000,
		LBaseMaxBytes:              256 << 20,
		CompactionConcurrencyRange: func() (int, int) { return 1, max(1, runtime.GOMAXPROCS(0)/3) },
		// The manifest is read at every start.
		MaxManifestFileSize: 2 << 20,
		MaxOpenFiles:        256,
		BytesPerSync:        2 << 20,
		EventListener: &pebble.EventListener{
			CompactionEnd:    s.compactionEnded,
			TableStatsLoaded: func(pebble.TableStatsInfo) { s.noteChange() },
			BackgroundError:  s.backgroundError,
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				s.logger.Error("Damaged data in the disk tier", "file", info.Path, "error", info.Details)
			},
		},
	}
	o.Experimental.SpanPolicyFunc = familyEnd
	o.Experimental.ReadSamplingMultiplier = -1
	// That would make virtual tables.
	o.Experimental.EnableDeleteOnlyCompactionExcises = func() bool { return false }
	o.TargetFileSizes = [...]int64{4 << 20, 8 << 20, 8 << 20, 16 << 20, 16 << 20, 32 << 20, 32 << 20}
	o.Levels[0] = pebble.LevelOptions{
		BlockSize:      blockSize,
		IndexBlockSize: blockSize,
		// Otherwise a page would share its block, and so its read, with the next.
		BlockSizeThreshold: 45,
		FilterPolicy:       bloom.FilterPolicy(upperFilterBits),
		Compression:        func() *sstable.CompressionProfile { return sstable.FastestCompression },
	}
	o.Levels[lastLevel].FilterPolicy = bloom.FilterPolicy(filterBits)
	o.EnsureDefaults()
	return o
}

// Close abandons running compactions and closes the store. No look-up may be running,
// and no cursor open.
func (s *Store) Close() error {
	s.fs.closing.Store(true)
	s.stop()
	s.background.Wait()
	s.publishView(&view{})
	s.background.Wait()
	s.reads.close()
	return s.db.Close()
}

// Generation counts the checkpoints with a description that were committed since Open.
// A read that starts after this call sees at least these.
func (s *Store) Generation() uint64 { return s.generation.Load() }

// Description returns what the last checkpoint was committed with, or nil if there is none.
func (s *Store) Description() ([]byte, error) {
	value, closer, err := s.db.Get(metaKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}

// TempPath returns a place for a file that the next Open removes.
func (s *Store) TempPath(name string) string { return s.fs.PathJoin(s.staging, name) }

// Err returns why compactions are failing, or nil.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) compactionEnded(info pebble.CompactionInfo) {
	if info.Err == nil {
		s.failure.Store(nil)
	}
	s.noteChange()
}

// backgroundError logs once for a run of failures, since Pebble retries without a pause.
func (s *Store) backgroundError(err error) {
	if s.fs.closing.Load() || errors.Is(err, pebble.ErrCancelledCompaction) {
		return
	}
	if s.failure.Swap(&err) == nil {
		s.logger.Error("Compaction of the disk tier failed", "error", err)
	}
}

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.Debug("Disk tier", "event", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Error("Disk tier", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return. The log holds every acknowledged write, so a restart loses nothing.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("The disk tier cannot go on", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
