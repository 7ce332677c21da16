package acl

import (
	"slices"
	"sync"
	"time"
)

const (
	// A refusal is counted in a like entry, if that is so recent and among so many.
	mergeWindow = time.Minute
	mergeDepth  = 10
	// maxLogged bounds a name in the log, as a client chooses it.
	maxLogged = 4096
)

// Refusal is what makes two entries of the log alike.
type Refusal struct {
	Reason   Reason
	Context  string // toplevel, multi or lua
	Object   string // the command, key or channel
	Username string
}

// Entry is one or more like refusals.
type Entry struct {
	Refusal
	ID, Count        int64
	Client           string // the latest one's line of CLIENT LIST
	Created, Updated time.Time
}

// Log holds the latest refusals. The zero value is empty.
type Log struct {
	mu      sync.Mutex
	entries []Entry // oldest first
	nextID  int64
}

// Clip returns as much of a name as belongs in a Refusal.
func Clip(name []byte) string { return string(name[:min(len(name), maxLogged)]) }

// Add records a refusal, and keeps at most limit entries.
func (l *Log) Add(r Refusal, client string, now time.Time, limit int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if limit == 0 {
		l.entries = nil
		return
	}
	entry := Entry{Refusal: r, ID: l.nextID, Created: now}
	recent := max(len(l.entries)-mergeDepth, 0)
	if i := slices.IndexFunc(l.entries[recent:], func(e Entry) bool {
		return e.Refusal == r && now.Sub(e.Updated).Abs() <= mergeWindow
	}); i >= 0 {
		entry = l.entries[recent+i]
		l.entries = slices.Delete(l.entries, recent+i, recent+i+1)
	} else {
		l.nextID++
	}
	entry.Count, entry.Client, entry.Updated = entry.Count+1, client, now
	l.entries = append(l.entries, entry)
	excess := max(len(l.entries)-limit, 0)
	clear(l.entries[:excess])
	l.entries = l.entries[excess:]
}

// Latest returns up to n entries, newest first.
func (l *Log) Latest(n int) []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := slices.Clone(l.entries[len(l.entries)-min(n, len(l.entries)):])
	slices.Reverse(latest)
	return latest
}

// Reset empties the log. IDs go on.
func (l *Log) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = nil
}
