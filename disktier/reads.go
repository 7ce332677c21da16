package disktier

import (
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ReadsAtOnce is the most reads that one call of Find keeps going.
const ReadsAtOnce = 32

const (
	// So many batches can be reading at once, each into so many bytes.
	maxBatches = 64
	batchBytes = 96 << 10
	// Blocks this close are read as one: the bytes between cost less than a request.
	maxReadGap = 4 << 10
	// Every device takes direct reads of whole pages.
	pageAlign = 4096
)

// lookupFile is a table that is open for look-ups.
type lookupFile struct {
	vfs.File
	align int64 // of offsets and lengths
}

// read is one request to the disk.
type read struct {
	file   *lookupFile
	offset int64
	buffer []byte
	n      int
	err    error
}

func (r *read) perform() { r.n, r.err = r.file.ReadAt(r.buffer, r.offset) }

// want is a block that someone asked for, and the read that brings it.
type want struct {
	block extent
	read  int
	tag   int
}

// readBatch is reads that are made together.
type readBatch struct {
	number int
	memory []byte
	used   int
	reads  []read
	wants  []want
}

func alignedBytes(n int) []byte {
	b := make([]byte, n+pageAlign)
	return b[-uintptr(unsafe.Pointer(&b[0]))%pageAlign:][:n]
}

// add reports false if the batch is full. An empty one takes a block of any size.
func (b *readBatch) add(file *lookupFile, block extent, tag int) bool {
	start := int64(block.offset) / file.align * file.align
	end := (int64(block.offset) + int64(block.length) + file.align - 1) / file.align * file.align
	if b.used > len(b.memory) {
		return false
	}
	if n := len(b.reads); n > 0 {
		last := &b.reads[n-1]
		lastEnd := last.offset + int64(len(last.buffer))
		more := int(max(end-lastEnd, 0))
		if last.file == file && start >= last.offset && start <= lastEnd+maxReadGap && b.used+more <= len(b.memory) {
			last.buffer = last.buffer[:len(last.buffer)+more]
			b.used += more
			b.wants = append(b.wants, want{block, n - 1, tag})
			return true
		}
	}
	size := int(end - start)
	at := (b.used + int(file.align) - 1) / int(file.align) * int(file.align)
	var buffer []byte
	switch {
	case at+size <= len(b.memory) && len(b.reads) < ReadsAtOnce:
		buffer = b.memory[at : at+size]
	case len(b.reads) == 0:
		buffer = alignedBytes(size)
	default:
		return false
	}
	b.used = at + size
	b.wants = append(b.wants, want{block, len(b.reads), tag})
	b.reads = append(b.reads, read{file: file, offset: start, buffer: buffer})
	return true
}

// bytes returns a block once the batch has run.
func (b *readBatch) bytes(w want) ([]byte, error) {
	r := &b.reads[w.read]
	start := int(int64(w.block.offset) - r.offset)
	end := start + int(w.block.length)
	switch {
	case end <= r.n:
		return r.buffer[start:end], nil
	case r.err != nil:
		return nil, r.err
	}
	return nil, io.ErrUnexpectedEOF
}

func (b *readBatch) reset() {
	clear(b.reads)
	b.reads, b.wants, b.used = b.reads[:0], b.wants[:0], 0
}

// reader makes the reads of look-ups.
type reader struct {
	fs     vfs.FS
	logger *slog.Logger
	queue  *directQueue // nil without direct reads
	direct atomic.Bool
	count  *atomic.Uint64

	turns chan struct{} // one for each batch in use
	mu    sync.Mutex
	free  []*readBatch // the last is the likeliest to be in the processor's cache
	made  int
}

func newReader(files vfs.FS, direct bool, count *atomic.Uint64, logger *slog.Logger) *reader {
	r := &reader{fs: files, logger: logger, count: count, turns: make(chan struct{}, maxBatches)}
	if direct && files == vfs.Default {
		var err error
		r.direct.Store(true)
		if r.queue, err = newDirectQueue(); err != nil {
			r.giveUpDirect(err)
		}
	}
	return r
}

func (r *reader) giveUpDirect(why error) {
	if r.direct.Swap(false) {
		r.logger.Info("Cold reads go through the page cache", "reason", why)
	}
}

func (r *reader) close() {
	if r.queue != nil {
		r.queue.close()
	}
}

func (r *reader) open(path string) (*lookupFile, error) {
	f, err := r.fs.Open(path, vfs.RandomReadsOption)
	if err != nil {
		return nil, err
	}
	if r.direct.Load() {
		align, err := makeDirect(f)
		if err == nil {
			return &lookupFile{File: f, align: align}, nil
		}
		r.giveUpDirect(err)
	}
	return &lookupFile{File: f, align: 1}, nil
}

func (r *reader) acquire() *readBatch {
	r.turns <- struct{}{}
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.free); n > 0 {
		b := r.free[n-1]
		r.free = r.free[:n-1]
		return b
	}
	r.made++
	return &readBatch{number: r.made - 1, memory: alignedBytes(batchBytes)}
}

func (r *reader) release(b *readBatch) {
	r.mu.Lock()
	r.free = append(r.free, b)
	r.mu.Unlock()
	<-r.turns
}

// run makes the batch's reads, all at once.
func (r *reader) run(b *readBatch) {
	if len(b.reads) == 0 {
		return
	}
	r.count.Add(uint64(len(b.reads)))
	if r.direct.Load() {
		r.queue.run(b)
		return
	}
	var others sync.WaitGroup
	for i := 1; i < len(b.reads); i++ {
		others.Go(b.reads[i].perform)
	}
	b.reads[0].perform()
	others.Wait()
}
