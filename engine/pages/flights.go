package pages

import (
	"sync"

	"terrace/engine/tree"
)

// flights lets all who miss on a page at once share one read.
type flights struct {
	mu    sync.Mutex
	seats map[tree.PageID]seat
}

// flight is one session's read. Its pages, nil where that failed, are set before it lands.
type flight struct {
	ids    []tree.PageID
	pages  []*tree.Page
	landed sync.WaitGroup
}

type seat struct {
	flight *flight
	index  int
}

// join returns where each page will be. The caller must read and land its own flight, which
// has the pages that no other has, before it waits for any.
func (f *flights) join(ids []tree.PageID) (own *flight, seats []seat) {
	own, seats = &flight{ids: make([]tree.PageID, 0, len(ids)), pages: make([]*tree.Page, len(ids))}, make([]seat, len(ids))
	own.landed.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.seats == nil {
		f.seats = map[tree.PageID]seat{}
	}
	for i, id := range ids {
		if seats[i] = f.seats[id]; seats[i].flight == nil {
			seats[i] = seat{own, len(own.ids)}
			f.seats[id], own.ids = seats[i], append(own.ids, id)
		}
	}
	return own, seats
}

func (f *flights) land(own *flight) {
	f.mu.Lock()
	for _, id := range own.ids {
		delete(f.seats, id)
	}
	f.mu.Unlock()
	own.landed.Done()
}
