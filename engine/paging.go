package engine

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"

	"terrace/engine/pages"
	"terrace/engine/tree"
	"terrace/engine/value"
)

// A command that needs a cold page is rolled back, and run again once the page has been
// read with no lock held. So it delays no one else, and needs no code to say beforehand
// which pages it will need. After a few attempts, or much work, it reads under its lock;
// or, if it may be detached, with a pin in place of the lock.
const (
	maxAttempts     = 4
	maxRepeatedWork = 128 // leaves
)

// paging is what a session needs for values other than short strings.
type paging struct {
	access *pages.Access
	txn    *tree.Txn
	values value.Context
	// Whether the current command has used any of this, and whether it may be detached.
	active, detachable bool
}

func (g *paging) release() {
	g.access.Forget()
	g.values.Release()
}

// weigh adds what replaying the command's work on pages would take.
func (g *paging) weigh(w *weight) {
	const pageBytes, usualVisits = 4 << 10, 8
	work := &g.txn.Work
	w.replay += int64(work.Made*replayPerPage + work.Copied*replayPerRead + work.Visited*replayPerVisit)
	w.replay += int64(max(work.Walked-usualVisits, 0) * replayPerWalkedPage)
	w.pages += int64(work.Made * pageBytes)
	*work = tree.Work{}
}

// Values returns the context in which the command opens its values.
func (s *Session) Values() *value.Context {
	e := s.engine
	if s.paging == nil {
		access := e.pages.NewAccess(s.postponeRead)
		txn := tree.NewTxn(access)
		s.paging = &paging{access: access, txn: txn, values: value.Context{Txn: txn, Seed: e.seed}}
		s.paging.values.OpenTemp = func() (value.TempFile, error) { return e.OpenTemp() }
	}
	g := s.paging
	if !g.active {
		g.active, g.values.Limits, g.access.Lane = true, &e.settings.Load().Limits, 0
		if len(s.locked) > 0 {
			g.access.Lane = s.locked[0]
		}
		if s.probing {
			g.txn.Mode, g.txn.Cold = tree.Probe, true
		} else if s.changed {
			g.txn.Mode = tree.ByCopy
		}
	}
	return &g.values
}

// commit comes before each change of a key, and reports false if that is to be left out.
func (s *Session) commit() bool {
	if s.probing {
		return false
	}
	if g := s.paging; g != nil && g.active {
		g.txn.Commit()
		g.txn.Mode = tree.ByCopy // which never asks for a retry
	}
	s.changed = true
	return true
}

func (s *Session) postponeRead() bool {
	g := s.paging
	if s.delayed = true; s.probing || s.Locked() && s.unit == nil && !s.changed && s.attempts < maxAttempts && g.txn.Work.Visited < maxRepeatedWork {
		return true
	}
	s.DetachIfAllowed()
	return false
}

// AllowDetach says that the command changes nothing, and needs no key that it has not
// yet opened, nor the bytes of any head.
func (s *Session) AllowDetach() {
	s.Values()
	s.paging.detachable = !s.probing && s.unit == nil
}

// DetachIfAllowed reports whether the session is now unlocked.
func (s *Session) DetachIfAllowed() bool {
	if s.Locked() && s.paging != nil && s.paging.detachable {
		s.Detach()
	}
	return !s.Locked()
}

// Detach unlocks, and keeps the values that the command has opened readable until End.
func (s *Session) Detach() {
	s.Values()
	s.paging.access.Pin()
	s.Unlock()
}

// Retry comes between two attempts at a command. If the last one missed a page, it calls
// lookAhead, which may Probe the commands that follow, and reads all their pages together.
func (s *Session) Retry(lookAhead func()) {
	g, attempts := s.paging, s.attempts
	mode := g.txn.Mode
	if s.End(); g.access.Missing() > 0 {
		lookAhead()
		g.access.LoadMissing()
	}
	s.attempts, g.txn.Mode, g.txn.Cold = attempts+1, mode, true
}

// Probe runs a command only to learn the first pages that it would miss: run locks, works
// and unlocks as usual, but nothing changes. It reports whether the command missed any,
// and whether there is room for more.
func (s *Session) Probe(run func()) (missed, room bool) {
	before := s.paging.access.Missing()
	s.probing = true
	run()
	s.End()
	s.probing = false
	after := s.paging.access.Missing()
	return after > before, after < pages.MaxMissing
}

// Probing reports whether the command is being run by Probe.
func (s *Session) Probing() bool { return s.probing }

// End ends a command, after Unlock.
func (s *Session) End() {
	if s.attempts = 0; len(s.changes) > 0 {
		s.changes = reset(s.changes)
	}
	if g := s.paging; g != nil && (g.active || g.txn.Cold) {
		g.access.Unpin()
		g.values.Reset()
		g.txn.Reset()
		g.active, g.detachable = false, false
	}
}

// run is a command of the engine's own, on one key.
func (s *Session) run(key []byte, work func() error) error {
	defer s.End()
	for {
		s.Lock([][]byte{key}, Write)
		err := work()
		if s.Unlock(); !errors.Is(err, tree.ErrRetry) {
			return err
		}
		s.Retry(func() {})
	}
}

// OpenTemp makes a file that has no name, and so cannot outlive the process.
func (e *Engine) OpenTemp() (vfs.File, error) {
	files, path := e.options.FS, e.disk.TempPath(fmt.Sprint("temp", e.temps.Add(1)))
	f, err := files.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	if err := files.Remove(path); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
