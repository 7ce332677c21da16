package disktier

import (
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Tables of heads end at the same few hashes in every checkpoint, so that Pebble can
// compact one range of hashes at a time.
const (
	rangeBits     = 2
	minTableBytes = 1 << 20
	maxTableBytes = 16 << 20
)

// Checkpoint gathers changes into tables. The calls for one family come together, and
// in its order: heads by database, hash and key; deadlines by database, time and hash;
// pages and freed records by number. The first error is kept, and Commit returns it.
type Checkpoint struct {
	store      *Store
	number     uint64
	table      *sstable.Writer
	paths      []string
	family     byte
	hashRange  uint64
	described  bool
	plain      bool
	key, value []byte
	err        error
}

// NewCheckpoint starts a checkpoint. Commit must end it.
func (s *Store) NewCheckpoint() *Checkpoint { return &Checkpoint{store: s, number: s.begun.Add(1)} }

// Put stores a head.
func (c *Checkpoint) Put(db DatabaseID, hash uint64, key []byte, h Head) {
	if c.beginHead(db, hash, key) {
		c.value = appendHead(c.value[:0], h)
		c.err = c.table.Set(c.key, c.value)
	}
}

// Delete removes a head.
func (c *Checkpoint) Delete(db DatabaseID, hash uint64, key []byte) {
	if c.beginHead(db, hash, key) {
		c.err = c.table.Delete(c.key)
	}
}

// DropHeads removes all heads of a database. Its ID must not be used again: Find may
// still see the heads until they are compacted away.
func (c *Checkpoint) DropHeads(db DatabaseID) { c.drop(familyHead, db) }

// DropHeadsBefore is DropHeads for the heads with a lower hash.
func (c *Checkpoint) DropHeadsBefore(db DatabaseID, hash uint64) {
	if c.begin(familyHead, false) {
		c.err = c.table.DeleteRange(appendDatabase(nil, familyHead, db), appendHeadKey(nil, db, hash, nil))
	}
}

// PutPage stores a page. Its number must be one that was never used.
func (c *Checkpoint) PutPage(number uint64, page []byte) { c.putNumbered(familyPage, number, page) }

// SkipCompression leaves it to compactions to compress the tables that are yet to be begun.
func (c *Checkpoint) SkipCompression() { c.plain = true }

// DeletePage removes a page, which Store.Find may go on seeing for a while.
func (c *Checkpoint) DeletePage(number uint64) { c.putNumbered(familyPage, number, nil) }

// PutFreed stores a record of freed pages; nil removes it.
func (c *Checkpoint) PutFreed(number uint64, record []byte) {
	c.putNumbered(familyFreed, number, record)
}

func (c *Checkpoint) putNumbered(family byte, number uint64, value []byte) {
	switch c.key = appendNumbered(c.key[:0], family, number); {
	case !c.begin(family, false):
	case value == nil:
		c.err = c.table.Delete(c.key)
	default:
		c.err = c.table.Set(c.key, value)
	}
}

// Describe stores what Store.Description will return.
func (c *Checkpoint) Describe(description []byte) {
	if c.described = true; c.begin(familyMeta, false) {
		c.err = c.table.Set(metaKey, description)
	}
}

// AddDeadline adds an entry to the expiry index.
func (c *Checkpoint) AddDeadline(db DatabaseID, d Deadline) {
	if c.key = appendDeadlineKey(c.key[:0], db, d); c.begin(familyDeadline, false) {
		c.err = c.table.Set(c.key, nil)
	}
}

// RemoveDeadline removes an entry from the expiry index.
func (c *Checkpoint) RemoveDeadline(db DatabaseID, d Deadline) {
	if c.key = appendDeadlineKey(c.key[:0], db, d); c.begin(familyDeadline, false) {
		c.err = c.table.Delete(c.key)
	}
}

// DropDeadlines removes a database's whole expiry index.
func (c *Checkpoint) DropDeadlines(db DatabaseID) { c.drop(familyDeadline, db) }

// Fail makes Commit discard the checkpoint, if err is not nil.
func (c *Checkpoint) Fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// Err returns the first error so far.
func (c *Checkpoint) Err() error { return c.err }

// Commit makes all the changes durable and visible in one step, or none.
func (c *Checkpoint) Commit() error {
	s := c.store
	if c.endTable(); c.err == nil {
		c.err = s.db.Ingest(context.Background(), c.paths)
	}
	if c.err != nil {
		for _, path := range c.paths {
			_ = s.fs.Remove(path) // the next Open clears what this cannot
		}
		return c.err
	}
	if err := s.refresh(); err != nil {
		return err
	}
	if c.described {
		s.generation.Add(1)
	}
	return nil
}

func (c *Checkpoint) drop(family byte, db DatabaseID) {
	if bounds := iterOptions(family, db); c.begin(family, false) {
		c.err = c.table.DeleteRange(bounds.LowerBound, bounds.UpperBound)
	}
}

func (c *Checkpoint) beginHead(db DatabaseID, hash uint64, key []byte) bool {
	c.key = appendHeadKey(c.key[:0], db, hash, key)
	previous := c.hashRange
	c.hashRange = hash >> (64 - rangeBits)
	return c.begin(familyHead, c.hashRange != previous)
}

// begin makes sure that a table is open for the next record.
func (c *Checkpoint) begin(family byte, newRange bool) bool {
	if c.table != nil && c.err == nil {
		size := c.table.Raw().EstimatedSize()
		if family != c.family || size >= maxTableBytes || newRange && size >= minTableBytes {
			c.endTable()
		}
	}
	if c.table == nil && c.err == nil {
		s := c.store
		path := s.fs.PathJoin(s.staging, fmt.Sprintf("%d-%d.sst", c.number, len(c.paths)))
		var file vfs.File
		if file, c.err = s.fs.Create(path, checkpointCategory); c.err == nil {
			c.paths, c.family = append(c.paths, path), family
			options := s.options.MakeWriterOptions(0, s.db.TableFormat())
			options.DisableValueBlocks = true // look-ups expect a value beside its key
			if family == familyPage {
				options.FilterPolicy = nil // no one asks for a page that is not there
			}
			if c.plain {
				options.Compression = sstable.NoCompression
			}
			c.table = sstable.NewWriter(objstorageprovider.NewFileWritable(file), options)
		}
	}
	return c.err == nil
}

func (c *Checkpoint) endTable() {
	if c.table != nil {
		c.Fail(c.table.Close())
		c.table = nil
	}
}
