package disktier

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// Pebble looks up one key at a time, blocks on each read, and passes every block
// through its cache and the C allocator. Find works on the tables instead, with
// Pebble's decoders: it takes all its keys as far as memory leads, reads their blocks
// together, and repeats that for the few that a filter misled.

// Lookup asks for a key's head.
type Lookup struct {
	DB   DatabaseID
	Hash uint64
	Key  []byte
	// AnyKey asks for the first key with the hash, whatever it is.
	AnyKey bool

	// Answered is set by Find. Unless it called found, the key is absent.
	Answered bool

	page uint64 // unless 0, what is asked for
	search
}

// PageLookup asks for a page. It is found as a Head with only a Value.
func PageLookup(number uint64) Lookup { return Lookup{page: number} }

func (l *Lookup) rank() rank {
	if l.page != 0 {
		return rank(l.page)
	}
	return rankOf(l.DB, l.Hash)
}

func (l *Lookup) runs(v *view) [][]*table {
	if l.page != 0 {
		return v.pages
	}
	return v.heads
}

// search is how far a look-up has come.
type search struct {
	run     int
	table   int // the next to try in the run
	summary *summary
	// The table's blocks that may hold the key, and have not been read. There is more
	// than one only where ranks tie.
	indexBlocks, dataBlocks []fence
	failed                  bool
}

// errStaleView means that a table was compacted away before it was opened.
var errStaleView = errors.New("the view of the tables is out of date")

// Find answers the look-ups from the last committed checkpoint, or a later one. It
// calls found for each key that exists, in any order, with bytes that are valid during
// the call; found returns false to leave the rest unanswered. So does an error, for the
// look-ups that met it. Look-ups in order of hash share their reads.
//
// Few calls may be under way whose found waits for a lock: each holds one of the
// batches that the lock's holder may need.
func (s *Store) Find(lookups []Lookup, found func(i int, key []byte, h Head) bool) error {
	for {
		v := s.acquireView()
		f := finder{store: s, view: v, lookups: lookups, found: found}
		err := f.run()
		s.releaseView(v)
		if !errors.Is(err, errStaleView) {
			return err
		}
	}
}

type finder struct {
	store   *Store
	view    *view
	lookups []Lookup
	found   func(i int, key []byte, h Head) bool
	batch   *readBatch // taken when the first read is needed
	stopped bool
	err     error
}

func (f *finder) run() error {
	for i := range f.lookups {
		f.lookups[i].search = search{}
	}
	for first := 0; first < len(f.lookups) && !f.stopped; {
		// Those before first are done, and those from end on did not fit in the batch.
		end := first
		for ; end < len(f.lookups) && !f.stopped && f.plan(end); end++ {
		}
		if f.batch != nil {
			f.store.reads.run(f.batch)
			f.decode()
			f.batch.reset()
		}
		for first < end && (f.lookups[first].Answered || f.lookups[first].failed) {
			first++
		}
	}
	if f.batch != nil {
		f.store.reads.release(f.batch)
	}
	return f.err
}

// plan adds the look-up's next read to the batch, if it needs one, and reports false
// if there is no room.
func (f *finder) plan(i int) bool {
	l := &f.lookups[i]
	for !l.Answered && !l.failed {
		blocks := l.dataBlocks
		if len(blocks) == 0 {
			blocks = l.indexBlocks
		}
		if len(blocks) == 0 {
			f.nextTable(l)
			continue
		}
		if f.batch == nil {
			f.batch = f.store.reads.acquire()
		}
		return f.batch.add(l.summary.file, blocks[0].block, i)
	}
	return true
}

// nextTable moves to the next table that may hold the key, or answers that it is absent.
func (f *finder) nextTable(l *Lookup) {
	var prefix [hashPrefixLen]byte
	appendHeadKey(prefix[:0], l.DB, l.Hash, nil)
	r, runs := l.rank(), l.runs(f.view)
	for ; l.run < len(runs); l.run, l.table = l.run+1, 0 {
		run := runs[l.run]
		if l.table == 0 {
			l.table = firstTable(run, r)
		}
		for l.table < len(run) && run[l.table].first <= r {
			t := run[l.table]
			l.table++
			sum, err := f.store.summarise(t)
			if err != nil {
				f.fail(l, t, err)
				return
			}
			if sum.filter != nil && !bloom.FilterPolicy(0).MayContain(pebble.TableFilter, sum.filter, prefix[:]) {
				continue
			}
			if l.summary = sum; sum.detail&withDataFences != 0 {
				l.dataBlocks = candidates(sum.fences, r)
			} else {
				l.indexBlocks = candidates(sum.fences, r)
			}
			return
		}
	}
	l.Answered = true
}

// firstTable returns the first table of the run that reaches the rank, or len(run).
func firstTable(run []*table, r rank) int {
	low, high := 0, len(run)
	for low < high {
		if middle := (low + high) / 2; run[middle].last < r {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low
}

// candidates returns the blocks that may hold a key of the rank.
func candidates(fences []fence, r rank) []fence {
	first := firstFence(fences, r)
	end := first
	for end < len(fences) && fences[end].rank == r {
		end++
	}
	return fences[first:min(end+1, len(fences))]
}

func (f *finder) fail(l *Lookup, t *table, err error) {
	if errors.Is(err, fs.ErrNotExist) && f.store.compactedAway(t) {
		f.err, f.stopped = errStaleView, true
	}
	l.failed, f.err = true, cmp.Or(f.err, err)
}

func (s *Store) compactedAway(t *table) bool {
	if s.refresh() != nil {
		return false
	}
	v := s.acquireView()
	defer s.releaseView(v)
	return !slices.Contains(v.tables(), t)
}

// decode takes each look-up of the batch through the block that it asked for.
func (f *finder) decode() {
	d := f.store.decoders.Get().(*blockDecoder)
	defer f.store.releaseDecoder(d)
	var open *byte // the start of the data block that d has open
	for _, want := range f.batch.wants {
		if f.stopped {
			return
		}
		l := &f.lookups[want.tag]
		packed, err := f.batch.bytes(want)
		switch {
		case err != nil:
		case len(l.dataBlocks) == 0:
			if d.fences, err = d.appendFences(d.fences[:0], packed); err == nil {
				l.indexBlocks, l.dataBlocks = l.indexBlocks[1:], slices.Clone(candidates(d.fences, l.rank()))
			}
			open = nil
		default:
			if open != &packed[0] {
				open, err = &packed[0], d.openData(f.store.schema, packed)
			}
			if l.dataBlocks = l.dataBlocks[1:]; err == nil {
				err = f.seek(d, l, want.tag)
			}
		}
		if err != nil {
			t := l.runs(f.view)[l.run][l.table-1]
			f.store.logger.Error("Cannot read a block of the disk tier", "file", t.path, "offset", want.block.offset, "error", err)
			f.fail(l, t, fmt.Errorf("reading %s at offset %d: %w", t.path, want.block.offset, err))
			open = nil
		}
	}
}

// seek answers the look-up if the open block has its key. The first version of a key
// in a table is the newest.
func (f *finder) seek(d *blockDecoder, l *Lookup, i int) error {
	if l.page != 0 {
		d.key = appendNumbered(d.key[:0], familyPage, l.page)
	} else {
		d.key = appendHeadKey(d.key[:0], l.DB, l.Hash, l.Key)
	}
	row := d.rows.SeekGE(d.key, 0)
	if row == nil || !bytes.HasPrefix(row.K.UserKey, d.key) || !l.AnyKey && len(row.K.UserKey) != len(d.key) {
		return nil
	}
	switch row.Kind() {
	case pebble.InternalKeyKindDelete:
	case pebble.InternalKeyKindSet, pebble.InternalKeyKindSetWithDelete:
		if l.page != 0 {
			f.stopped = !f.found(i, nil, Head{Value: row.InPlaceValue()})
			break
		}
		h, err := decodeHead(row.InPlaceValue())
		if err != nil {
			return err
		}
		f.stopped = !f.found(i, row.K.UserKey[hashPrefixLen:], h)
	default:
		return errBadRecord
	}
	l.Answered = true
	return nil
}

func (s *Store) releaseDecoder(d *blockDecoder) {
	const maxKeptBytes = 256 << 10
	if cap(d.contents)+cap(d.key) <= maxKeptBytes {
		s.decoders.Put(d)
	}
}
