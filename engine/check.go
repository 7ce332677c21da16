package engine

import (
	"fmt"

	"terrace/engine/value"
)

// CheckPages makes a checkpoint, reads all of it, and verifies that no page is lost, leaked
// or shared, and that the counts are exact. Writers may have to wait for it. No lock may be held.
func (e *Engine) CheckPages() (inUse, freed uint64, err error) {
	if err := e.checkpoint(); err != nil {
		return 0, 0, err
	}
	e.checkpoints.mu.Lock()
	defer e.checkpoints.mu.Unlock()
	saved, err := e.readDescription()
	if saved == nil || err != nil {
		return 0, 0, err
	}
	return e.pages.Check(saved.State, func(yield func(value.Head, error) bool) {
		for _, db := range saved.Databases {
			more, err := e.checkHeads(db, yield)
			if !more || err != nil && !yield(value.Head{}, err) {
				return
			}
		}
	})
}

func (e *Engine) checkHeads(db describedDatabase, yield func(value.Head, error) bool) (more bool, err error) {
	cursor, err := e.disk.Cursor(db.ID)
	if err != nil {
		return true, err
	}
	defer cursor.Close()
	var found totals
	for ok := cursor.Seek(0); ok; ok = cursor.Next() {
		h := headOfDisk(cursor.Head)
		if found.count(+1, len(cursor.Key), &h); !yield(h, nil) {
			return false, nil
		}
	}
	if cursor.Err() == nil && found != db.totals {
		return true, fmt.Errorf("database %d holds %+v, and is counted as %+v", db.Number, found, db.totals)
	}
	return true, cursor.Err()
}
