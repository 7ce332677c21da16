package value

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"sync"

	"terrace/engine/tree"
)

const (
	// A sorter keeps this much in memory, and then writes it to a file as a sorted run.
	runBytes = 3 << 20
	// So many runs are merged at once, each through a buffer of runBytes/maxMerged.
	maxMerged = 192
)

// Sorter sorts any number of records by their keys, bytewise, in bounded memory. Records
// with equal keys stay in the order in which they came. Add them all, then call Next.
//
// A tree is far cheaper to edit in the order of its keys, since each page is then read
// and written once. So a command with many edits sorts them first.
type Sorter struct {
	context *Context
	older   *Sorter // of the same command
	data    []byte
	records []record
	count   int64
	longest int // record

	file   TempFile
	writer *bufio.Writer
	size   int64 // of the file
	runs   []*run

	reading    bool
	shown      int // of the records, if there is no file
	key, value []byte
	err        error
}

type record struct {
	prefix                  uint64 // the start of the key
	start, keyLen, valueLen uint32
}

const recordSize = 24

// NewSorter returns a sorter that lasts until the command ends.
func (x *Context) NewSorter() *Sorter {
	s := sorters.Get().(*Sorter)
	s.context, s.older, x.sorter = x, x.sorter, s
	return s
}

var sorters = sync.Pool{New: func() any { return new(Sorter) }}

// release returns the sorter that was made before this one.
func (s *Sorter) release() *Sorter {
	const maxKeptBytes = 64 << 10
	older := s.older
	if cap(s.data)+cap(s.records)*recordSize <= maxKeptBytes {
		*s = Sorter{data: s.data[:0], records: s.records[:0]}
		sorters.Put(s)
	}
	return older
}

// Len returns how many records were added.
func (s *Sorter) Len() int64 { return s.count }

// Add copies a record.
func (s *Sorter) Add(key, value []byte) error {
	if len(s.records) > 0 && len(s.data)+len(key)+len(value)+len(s.records)*recordSize > runBytes {
		s.writeRun()
	}
	s.records = append(s.records, record{tree.Prefix(key), uint32(len(s.data)), uint32(len(key)), uint32(len(value))})
	s.data = append(append(s.data, key...), value...)
	s.count, s.longest = s.count+1, max(s.longest, len(key)+len(value))
	return s.err
}

func (s *Sorter) parts(r record) (key, value []byte) {
	b := s.data[r.start:]
	return b[:r.keyLen], b[r.keyLen:][:r.valueLen]
}

func (s *Sorter) sort() {
	slices.SortFunc(s.records, func(a, b record) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		keyA, _ := s.parts(a)
		keyB, _ := s.parts(b)
		if order := bytes.Compare(keyA, keyB); order != 0 {
			return order
		}
		// Only an empty record shares its start, with those after it.
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.valueLen, b.valueLen))
	})
}

func (s *Sorter) writeRun() {
	if s.file == nil && s.err == nil {
		s.file, s.err = s.context.Temp()
		s.writer = bufio.NewWriterSize(s.file, 64<<10)
	}
	if s.err == nil {
		s.sort()
		start := s.size
		for _, r := range s.records {
			s.write(s.parts(r))
		}
		s.runs = append(s.runs, s.endRun(start))
	}
	s.data, s.records = s.data[:0], s.records[:0]
}

// write leaves its errors in the writer.
func (s *Sorter) write(key, value []byte) {
	header := binary.AppendUvarint(binary.AppendUvarint(s.writer.AvailableBuffer(), uint64(len(key))), uint64(len(value)))
	for _, part := range [...][]byte{header, key, value} {
		n, _ := s.writer.Write(part)
		s.size += int64(n)
	}
}

func (s *Sorter) endRun(start int64) *run {
	s.err = cmp.Or(s.err, s.writer.Flush())
	return &run{section: io.NewSectionReader(s.file, start, s.size-start)}
}

// Next moves to the next record in order, and reports false at the end or after an error.
func (s *Sorter) Next() bool {
	first := !s.reading
	switch s.reading = true; {
	case s.err != nil:
		return false
	case s.file == nil:
		if first {
			s.sort()
		}
		if s.shown == len(s.records) {
			return false
		}
		s.key, s.value = s.parts(s.records[s.shown])
		s.shown++
		return true
	case first:
		s.writeRun()
		s.data, s.records = nil, nil
		s.reduce()
	}
	return s.merge((*runHeap)(&s.runs), first)
}

// reduce merges runs into longer ones until the rest can be merged at once.
func (s *Sorter) reduce() {
	// Each run that is being merged has a whole record in memory.
	width := min(max(runBytes/(s.longest+1), 2), maxMerged)
	for len(s.runs) > width && s.err == nil {
		var longer []*run
		for some := range slices.Chunk(s.runs, width) {
			start, h := s.size, runHeap(some)
			for first := true; s.merge(&h, first); first = false {
				s.write(s.key, s.value)
			}
			longer = append(longer, s.endRun(start))
		}
		s.runs = longer
	}
}

// merge moves to the least record of the runs.
func (s *Sorter) merge(h *runHeap, first bool) bool {
	switch {
	case s.err != nil || len(*h) == 0:
		return false
	case first:
		for i, r := range *h {
			r.order, r.reader = i, bufio.NewReaderSize(r.section, runBytes/maxMerged)
			s.err = cmp.Or(s.err, r.read())
		}
		heap.Init(h)
	default:
		if s.err = (*h)[0].read(); errors.Is(s.err, io.EOF) {
			*(*h)[0], s.err = run{}, nil
			(*h)[0] = (*h)[len(*h)-1]
			if *h = (*h)[:len(*h)-1]; len(*h) == 0 {
				return false
			}
		}
		heap.Fix(h, 0)
	}
	s.key, s.value = (*h)[0].key, (*h)[0].value
	return s.err == nil
}

// Key returns the current record's key, which is valid until Next.
func (s *Sorter) Key() []byte { return s.key }

// Value returns the current record's value, which is valid until Next.
func (s *Sorter) Value() []byte { return s.value }

// Err returns the error that stopped Next, if any.
func (s *Sorter) Err() error { return s.err }

// run is a sorted part of the file, which is never empty.
type run struct {
	section    *io.SectionReader
	reader     *bufio.Reader
	order      int
	prefix     uint64
	key, value []byte
}

func (r *run) read() error {
	keyLen, err := binary.ReadUvarint(r.reader)
	if err != nil {
		return err
	}
	valueLen, err := binary.ReadUvarint(r.reader)
	if err != nil {
		return err
	}
	b := slices.Grow(r.key[:0], int(keyLen+valueLen))[:keyLen+valueLen]
	_, err = io.ReadFull(r.reader, b)
	r.key, r.value, r.prefix = b[:keyLen], b[keyLen:], tree.Prefix(b[:keyLen])
	return err
}

type runHeap []*run

func (h runHeap) Len() int      { return len(h) }
func (h runHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (*runHeap) Push(any)       { panic("value: a merge gains no runs") }
func (*runHeap) Pop() any       { panic("value: a merge drops its own runs") }

func (h runHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.prefix != b.prefix {
		return a.prefix < b.prefix
	}
	return cmp.Or(bytes.Compare(a.key, b.key), a.order-b.order) < 0
}
