package engine

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"terrace/disktier"
	"terrace/memtier"
)

// The hot list names the keys that were in memory, so that a restart can bring them
// back. It is runs of: database ID u32 | count u32 | hashes u64, little-endian. It is
// only a hint, so it is neither synced nor checksummed: a wrong hash finds no key.
const (
	hotListName = "hotlist"
	hotListRun  = 1024
)

type hotListHeader struct {
	DB    disktier.DatabaseID
	Count uint32
}

func (e *Engine) hotListLoop() {
	if err := e.warmUp(); err != nil {
		e.options.Logger.Warn("The warm-up stopped early", "error", err)
	}
	if e.running.Err() != nil {
		return // the old list is still the better one
	}
	e.warming.Store(false)
	// Saving takes a hundredth of the time at most.
	const minPause, pausePerWork = 10 * time.Second, 100
	var saved uint64
	for pause := minPause; e.sleep(pause); {
		if c := e.NewSession().counters(); c.Promotions+c.Checkpoints != saved {
			saved = c.Promotions + c.Checkpoints
			start := time.Now()
			e.saveHotList()
			pause = max(minPause, time.Since(start)*pausePerWork)
		}
	}
}

func (e *Engine) saveHotList() {
	if e.warming.Load() {
		return
	}
	files, path := e.options.FS, e.path(tierDir, hotListName)
	f, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err == nil {
		w := bufio.NewWriterSize(f, 64<<10)
		// Keys that were used again go first, in case the next start has less memory.
		e.writeHotKeys(w, true)
		e.writeHotKeys(w, false)
		if err = errors.Join(w.Flush(), f.Close()); err == nil {
			err = files.Rename(path+".new", path)
		}
	}
	if err != nil {
		e.options.Logger.Warn("Cannot save the list of hot keys", "error", err)
	}
}

// writeHotKeys leaves errors in w.
func (e *Engine) writeHotKeys(w *bufio.Writer, reused bool) {
	now := memtier.ClockAt(e.now())
	var hashes []uint64
	for _, db := range e.liveDatabases() {
		for i := range db.parts {
			st := &e.stripes[i]
			for at := memtier.Cursor(0); at != memtier.End; {
				hashes = hashes[:0]
				seen := 0
				st.mu.Lock()
				id := db.id
				at = db.parts[i].index.Walk(at, memtier.Newest, func(entry *memtier.Entry) bool {
					if _, uses := st.shard.Usage(entry, now); uses > 0 == reused && !entry.Tombstone() && len(hashes) < hotListRun {
						hashes = append(hashes, e.hash(entry.Key))
					}
					seen++
					return seen < hotListRun*3/4
				})
				st.mu.Unlock()
				if id != 0 && len(hashes) > 0 {
					_ = binary.Write(w, binary.LittleEndian, hotListHeader{id, uint32(len(hashes))})
					_ = binary.Write(w, binary.LittleEndian, hashes)
				}
			}
		}
	}
}

// warmUp loads the listed keys while memory has room to spare.
func (e *Engine) warmUp() error {
	const parallel = 1 // leaves most of the disk to the clients
	f, err := e.options.FS.Open(e.path(tierDir, hotListName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	byID := map[disktier.DatabaseID]*database{}
	for _, db := range e.liveDatabases() {
		byID[e.idOf(db)] = db
	}
	hasRoom := func() bool { return e.pool.Used() < e.pool.Limit()/16*15 }
	r, buffer := bufio.NewReader(f), make([]uint64, hotListRun)
	for e.running.Err() == nil && hasRoom() {
		var header hotListHeader
		if err = binary.Read(r, binary.LittleEndian, &header); err != nil {
			break
		}
		hashes := buffer[:min(header.Count, hotListRun)]
		if err = binary.Read(r, binary.LittleEndian, hashes); err != nil {
			break
		}
		db, now := byID[header.DB], e.now()
		if db == nil || header.DB == 0 {
			continue
		}
		err = e.withHeads(db, hashes, parallel, func(s *Session, p *place) {
			if !p.entry.Found() && !expired(&p.head, now) && hasRoom() {
				p.promote(s.clock)
			}
		})
		if err != nil {
			break
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}
