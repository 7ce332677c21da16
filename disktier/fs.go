package disktier

import (
	"bufio"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	checkpointCategory vfs.DiskWriteCategory = "checkpoint"
	compactionCategory vfs.DiskWriteCategory = "pebble-compaction"

	// Pebble reads and writes a table one block at a time. These sizes spare most of
	// those system calls.
	writeBufferSize = 128 << 10
	readBufferSize  = 64 << 10
)

var errClosing = errors.New("the disk tier is closing")

// fileSystem is what Pebble sees. It buffers compactions and checkpoints, and counts
// the reads of scans.
type fileSystem struct {
	vfs.FS
	opening, closing atomic.Bool
	reads            atomic.Uint64

	writeBuffers, readBuffers sync.Pool
}

func newFileSystem(base vfs.FS) *fileSystem {
	fs := &fileSystem{FS: base}
	fs.writeBuffers.New = func() any { return bufio.NewWriterSize(nil, writeBufferSize) }
	fs.readBuffers.New = func() any { return new([readBufferSize]byte) }
	return fs
}

func (fs *fileSystem) Unwrap() vfs.FS { return fs.FS }

func (fs *fileSystem) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	f, err := fs.FS.Open(name, opts...)
	switch {
	case err != nil:
		return nil, err
	case slices.Contains(opts, vfs.SequentialReadsOption):
		return &sequentialFile{File: f, fs: fs}, nil
	case slices.Contains(opts, vfs.RandomReadsOption):
		return countedFile{f, &fs.reads}, nil
	}
	return f, nil
}

type countedFile struct {
	vfs.File
	reads *atomic.Uint64
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.reads.Add(1)
	return f.File.ReadAt(p, offset)
}

// sequentialFile serves one reader that moves forward through a table.
type sequentialFile struct {
	vfs.File
	fs     *fileSystem
	buffer *[readBufferSize]byte
	start  int64
	filled int
}

func (f *sequentialFile) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) > readBufferSize/2 {
		return f.File.ReadAt(p, offset)
	}
	if offset < f.start || offset+int64(len(p)) > f.start+int64(f.filled) {
		if f.buffer == nil {
			f.buffer = f.fs.readBuffers.Get().(*[readBufferSize]byte)
		}
		var err error
		f.start = offset
		if f.filled, err = f.File.ReadAt(f.buffer[:], offset); f.filled < len(p) {
			return copy(p, f.buffer[:f.filled]), err
		}
	}
	return copy(p, f.buffer[offset-f.start:f.filled]), nil
}

func (f *sequentialFile) Close() error {
	if f.buffer != nil {
		f.fs.readBuffers.Put(f.buffer)
		f.buffer = nil
	}
	return f.File.Close()
}

func (fs *fileSystem) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble's Open starts a compaction that is due, and then waits for it, for seconds.
	// A cancelled one is simply picked again afterwards.
	if category == compactionCategory && fs.opening.Load() {
		return nil, pebble.ErrCancelledCompaction
	}
	// Pebble creates a manifest, then the marker that names it, and only then syncs
	// the folder. A power cut must not keep the marker alone.
	if strings.HasPrefix(fs.PathBase(name), "marker.") {
		if err := SyncDir(fs.FS, fs.PathDir(name)); err != nil {
			return nil, err
		}
	}
	f, err := fs.FS.Create(name, category)
	if err != nil || category != checkpointCategory && category != compactionCategory {
		return f, err
	}
	buffer := fs.writeBuffers.Get().(*bufio.Writer)
	buffer.Reset(f)
	return &tableFile{File: f, fs: fs, buffer: buffer}, nil
}

// SyncDir makes a folder's entries durable.
func SyncDir(files vfs.FS, dir string) error {
	f, err := files.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// tableFile is a table that is being written.
type tableFile struct {
	vfs.File
	fs     *fileSystem
	buffer *bufio.Writer
}

func (f *tableFile) Write(p []byte) (int, error) {
	// Pebble's Close waits for compactions, and only an error ends one early.
	if f.fs.closing.Load() {
		return 0, errClosing
	}
	return f.buffer.Write(p)
}

func (f *tableFile) Sync() error { return errors.Join(f.buffer.Flush(), f.File.Sync()) }

func (f *tableFile) SyncData() error { return errors.Join(f.buffer.Flush(), f.File.SyncData()) }

func (f *tableFile) SyncTo(length int64) (bool, error) {
	if err := f.buffer.Flush(); err != nil {
		return false, err
	}
	return f.File.SyncTo(length)
}

func (f *tableFile) Close() error {
	err := f.buffer.Flush()
	f.fs.writeBuffers.Put(f.buffer)
	f.buffer = nil
	return errors.Join(err, f.File.Close())
}
