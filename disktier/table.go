package disktier

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// table is one of Pebble's tables of heads or pages, as look-ups see it.
type table struct {
	path        string
	first, last rank
	views       int // that list it; guarded by Store.viewMu

	// What the budget allows it to keep, and what it has kept.
	wanted  atomic.Uint32 // detail
	summary atomic.Pointer[summary]

	mu   sync.Mutex // for opening and summarising
	file *lookupFile
}

// detail is how much of a table's index and filter is kept in memory.
type detail uint32

const (
	// Without a filter, an absent key costs a read too.
	withFilter detail = 1 << iota
	// Without these, each look-up first reads a block of the index.
	withDataFences
)

// summary leads from a key to the one block that may hold it.
type summary struct {
	detail detail
	file   *lookupFile
	filter []byte
	fences []fence // of the data blocks, or else of the index blocks
}

// summarise loads the summary on first use, so that a start reads no table.
func (s *Store) summarise(t *table) (*summary, error) {
	if sum := t.summary.Load(); sum != nil {
		return sum, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if sum := t.summary.Load(); sum != nil {
		return sum, nil
	}
	var err error
	if t.file == nil {
		if t.file, err = s.reads.open(t.path); err != nil {
			return nil, err
		}
	}
	sum := &summary{detail: detail(t.wanted.Load()), file: t.file}
	if err := s.readSummary(t.path, sum); err != nil {
		return nil, fmt.Errorf("reading %s: %w", t.path, err)
	}
	t.summary.Store(sum)
	return sum, nil
}

func (s *Store) readSummary(path string, sum *summary) error {
	file, err := s.fs.Open(path, vfs.SequentialReadsOption)
	if err != nil {
		return err
	}
	defer file.Close()
	layout, err := s.readLayout(file)
	if err != nil {
		return err
	}
	d := s.decoders.Get().(*blockDecoder)
	defer s.releaseDecoder(d)
	read := func(e extent) ([]byte, error) {
		packed := make([]byte, e.length)
		_, err := file.ReadAt(packed, int64(e.offset))
		return packed, err
	}

	indexBlocks := layout.Index
	switch {
	case sum.detail&withDataFences != 0:
		sum.fences = make([]fence, 0, len(layout.Data))
	case layout.TopIndex.Length > 0:
		indexBlocks = append(indexBlocks[:0], layout.TopIndex)
	default:
		indexBlocks, sum.fences = nil, []fence{{maxRank, extentOf(layout.Index[0])}}
	}
	for _, handle := range indexBlocks {
		packed, err := read(extentOf(handle))
		if err == nil {
			sum.fences, err = d.appendFences(sum.fences, packed)
		}
		if err != nil {
			return err
		}
	}

	if sum.detail&withFilter != 0 && len(layout.Filter) > 0 {
		packed, err := read(extentOf(layout.Filter[0].Handle))
		if err == nil {
			// A filter is stored plain, and so is unpacked onto itself.
			sum.filter, err = unpack(packed, packed)
		}
		return err
	}
	return nil
}

// keepOpen is a file that the table reader may not close.
type keepOpen struct{ vfs.File }

func (keepOpen) Close() error { return nil }

func (s *Store) readLayout(file vfs.File) (*sstable.Layout, error) {
	readable, err := sstable.NewSimpleReadable(keepOpen{file})
	if err != nil {
		return nil, err
	}
	reader, err := sstable.NewReader(context.Background(), readable, s.options.MakeReaderOptions())
	if err != nil {
		return nil, err
	}
	layout, err := reader.Layout()
	return layout, errors.Join(err, reader.Close())
}

// want changes how much the table keeps, from its next use on.
func (t *table) want(d detail) {
	t.wanted.Store(uint32(d))
	if sum := t.summary.Load(); sum != nil && sum.detail != d {
		t.summary.Store(nil)
	}
}

func (t *table) close() {
	if t.file != nil {
		_ = t.file.Close() // it was only read
	}
}
