package pages

import (
	"sync"
	"sync/atomic"

	"terrace/engine/tree"
)

const slotsPerChunk = 512

// unwritten holds the pages that only memory has. Their numbers are recent and dense,
// so they index an array, which readers use with no lock.
type unwritten struct {
	window atomic.Pointer[window]
	mu     sync.Mutex // for replacing the window
	bytes  atomic.Int64
}

type window struct {
	first  tree.PageID
	chunks []*[slotsPerChunk]slot
}

type slot struct {
	page  atomic.Pointer[tree.Page]
	freed atomic.Bool // so not worth caching once it is written
}

func (u *unwritten) init(first tree.PageID) { u.window.Store(&window{first: first}) }

// slot returns nil for a number outside the window, on either side.
func (u *unwritten) slot(id tree.PageID) *slot {
	w := u.window.Load()
	if at := uint64(id - w.first); at/slotsPerChunk < uint64(len(w.chunks)) {
		return &w.chunks[at/slotsPerChunk][at%slotsPerChunk]
	}
	return nil
}

func (u *unwritten) get(id tree.PageID) *tree.Page {
	if s := u.slot(id); s != nil {
		return s.page.Load()
	}
	return nil
}

func (u *unwritten) add(p *tree.Page) {
	s := u.slot(p.ID)
	if s == nil {
		u.mu.Lock()
		for s = u.slot(p.ID); s == nil; s = u.slot(p.ID) {
			// Readers of the old window never look past its length.
			w := u.window.Load()
			u.window.Store(&window{w.first, append(w.chunks, new([slotsPerChunk]slot))})
		}
		u.mu.Unlock()
	}
	s.page.Store(p)
	u.bytes.Add(int64(p.Size()))
}

// remove takes out a page that is here.
func (u *unwritten) remove(id tree.PageID) *tree.Page {
	p := u.slot(id).page.Swap(nil)
	u.bytes.Add(-int64(p.Size()))
	return p
}

// markFreed reports false if the page is not here.
func (u *unwritten) markFreed(id tree.PageID) bool {
	s := u.slot(id)
	if s != nil {
		s.freed.Store(true)
	}
	return s != nil && s.page.Load() != nil
}

// advance drops the chunks before a number, which must be empty.
func (u *unwritten) advance(to tree.PageID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	w := u.window.Load()
	n := (to - w.first) / slotsPerChunk
	u.window.Store(&window{w.first + n*slotsPerChunk, append([]*[slotsPerChunk]slot(nil), w.chunks[n:]...)})
}
