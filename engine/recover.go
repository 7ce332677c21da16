package engine

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"terrace/aof"
	"terrace/disktier"
	"terrace/engine/pages"
)

// recover opens both folders, checks that they belong together, and replays the log
// from the last checkpoint.
func (e *Engine) recover(replay func(*Session, []aof.Command) error) error {
	o := &e.options
	start := time.Now()
	if err := e.lockFolder(); err != nil {
		return err
	}
	saved, err := e.openFolders()
	if err != nil {
		return err
	}
	from, err := e.restore(saved)
	if err != nil {
		return err
	}
	pageOptions := pages.Options{Disk: e.disk, Lanes: len(e.stripes), MaxMemory: o.Settings.MaxMemory, Quiet: e.pressure.quiet, Logger: o.Logger}
	if e.pages, err = pages.Open(pageOptions, cmp.Or(saved, &description{}).State); err != nil {
		return err
	}
	e.Configure(o.Settings)
	e.tasks.Go(e.memoryLoop)
	e.checkpoints.finishedAt.Store(start.UnixMilli())

	s, commands := &Session{engine: e, replaying: true}, 0
	err = e.log.Replay(from, func(batch []aof.Command, end aof.Position) error {
		for i := range batch {
			if batch[i].DB >= o.Databases {
				return errTooFewDatabases(batch[i].DB)
			}
		}
		if err := replay(s, batch); err != nil {
			return err
		}
		commands += len(batch)
		e.checkpoints.replayed = e.checkpoints.replayed || len(batch) > 0
		e.freeRetired()
		// With the memory that wrote this log, that takes a long transaction, which must stay whole.
		if e.pressure.dirtyLevel() > maxLevel && end != (aof.Position{}) {
			return e.checkpointAt(&end)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("replaying the log: %w", err)
	}
	o.Logger.Info("Opened the store", "dir", o.Dir, "replayed_commands", commands, "took", time.Since(start).Round(time.Millisecond))
	return nil
}

func errTooFewDatabases(used int) error {
	return fmt.Errorf("the store uses database %d; start with --databases %d or more", used, used+1)
}

// openFolders returns the last checkpoint's description, or nil if the log has the whole history.
func (e *Engine) openFolders() (*description, error) {
	o := &e.options
	logPath, tierPath := e.path(logDir), e.path(tierDir)
	logOptions := aof.Options{FS: o.FS, Dir: logPath, Logger: o.Logger, Now: o.Now, Reserve: min(o.Settings.MaxMemory/8, 64<<20), Buffers: e.buffers}
	var err error
	if e.log, err = aof.Open(logOptions); err != nil && !errors.Is(err, aof.ErrNoLog) {
		return nil, err
	}
	if foreign := e.foreignFile(); foreign != "" {
		if e.log == nil {
			return nil, fmt.Errorf("%s looks like another server's data, which terrace cannot load; move it away, or choose another --dir", foreign)
		}
		o.Logger.Warn("This file is not part of the store, and is not loaded", "path", foreign)
	}

	if err := MakePrivateDir(o.FS, tierPath); err != nil {
		return nil, err
	}
	e.disk, err = disktier.Open(disktier.Options{FS: o.FS, Dir: tierPath, DirectIO: o.DirectIO, SummaryLimit: summaryLimit(o.Settings.MaxMemory), Logger: o.Logger})
	if err != nil {
		return nil, err
	}
	saved, err := e.readDescription()
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", tierPath, err)
	case e.log == nil && saved != nil:
		return nil, fmt.Errorf("%s is missing, and %s alone may lack the latest writes; put it back, or remove both to start empty", logPath, tierPath)
	case e.log == nil:
		if err := MakePrivateDir(o.FS, logPath); err != nil {
			return nil, err
		}
		var id aof.ID
		_, _ = rand.Read(id[:]) // never fails
		if e.log, err = aof.Create(logOptions, id); err != nil {
			return nil, err
		}
	}
	e.id = e.log.ID()
	switch {
	case saved == nil && !e.log.Complete():
		return nil, fmt.Errorf("%s is missing or empty, and %s holds only the latest writes; put it back, or remove both to start empty", tierPath, logPath)
	case saved != nil && saved.Store != e.storeName():
		return nil, fmt.Errorf("%s and %s belong to different stores; put back the pair that was written together", tierPath, logPath)
	}
	return saved, nil
}

// restore takes over a checkpoint's state, and returns where replay starts.
func (e *Engine) restore(saved *description) (aof.Position, error) {
	if saved == nil {
		var seed [16]byte
		_, _ = rand.Read(seed[:]) // never fails
		e.seed = [2]uint64{binary.LittleEndian.Uint64(seed[:]), binary.LittleEndian.Uint64(seed[8:])}
		return aof.Position{}, nil
	}
	c := &e.checkpoints
	e.seed, c.lastID = saved.HashSeed, saved.LastID
	e.libraries.Store(&saved.Libraries)
	for _, db := range saved.Databases {
		switch {
		case db.Number < len(e.databases):
			e.databases[db.Number].Store(e.newDatabase(db.Number, db.ID, db.totals))
			c.liveBytes.Add(db.Bytes)
			c.livePageBytes.Add(db.PageBytes)
		case db.Keys > 0:
			return aof.Position{}, errTooFewDatabases(db.Number)
		}
	}
	return aof.Position{Segment: saved.Segment, Offset: saved.Offset, DB: saved.Selected}, nil
}
