package aof

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// Create starts an empty log in a folder that holds none. If it is interrupted,
// Open finds either that empty log or ErrNoLog. Dir is made if need be and is
// durable in its parent; the parent itself must already be durable.
func Create(o Options, id ID) (*Log, error) {
	if _, err := Open(o); err == nil {
		return nil, fmt.Errorf("%q already holds a log", o.Dir)
	} else if !errors.Is(err, ErrNoLog) {
		return nil, err
	}
	l := newLog(o)
	l.id = id
	if err := l.create(); err != nil {
		return nil, fmt.Errorf("creating the log in %q: %w", o.Dir, err)
	}
	return l, nil
}

func (l *Log) create() error {
	if err := l.folder.fs.MkdirAll(l.folder.dir, 0o700); err != nil {
		return err
	}
	if err := l.folder.parent().sync(); err != nil {
		return err
	}
	first, err := l.addSegment(1)
	if err != nil {
		return err
	}
	return first.close()
}

// Open reads the manifest and checks it against the files that exist. It
// changes nothing and keeps no file open; Replay must follow.
func Open(o Options) (*Log, error) {
	l := newLog(o)
	names, err := l.folder.fs.List(o.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNoLog
	} else if err != nil {
		return nil, fmt.Errorf("reading the log folder: %w", err)
	}
	slices.Sort(names)

	var m manifest
	if slices.Contains(names, manifestName) {
		text, err := l.folder.read(manifestName)
		if err == nil {
			m, err = parseManifest(string(text))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the log's manifest %q: %w", l.folder.path(manifestName), err)
		}
	}
	if err := l.sortOutUnlisted(names, m); err != nil {
		return nil, err
	}
	if m.last == 0 {
		return nil, ErrNoLog
	}

	l.id = m.id
	for number := m.first; number <= m.last; number++ {
		s := l.newSegment(number)
		info, err := l.folder.fs.Stat(s.path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("log segment %q is missing: put it back, or %s. "+
				"To give up its commands, copy the data folder and run: touch %s", s.path, restoreAdvice, shellQuote(s.path))
		} else if err != nil {
			return nil, fmt.Errorf("reading the log folder: %w", err)
		}
		s.size.Store(info.Size())
		l.bytes.Add(info.Size())
		l.progress.segments = append(l.progress.segments, s)
	}
	return l, nil
}

// sortOutUnlisted notes the files that may be deleted. A segment is listed
// before it is written to, so data past the manifest's end is a lost manifest.
func (l *Log) sortOutUnlisted(names []string, m manifest) error {
	for _, name := range names {
		number, isSegment := segmentNumber(name)
		switch {
		case name == tempManifest, name == tempSegment, isSegment && number < m.first:
			l.leftovers = append(l.leftovers, l.folder.path(name))
		case isSegment && number > m.last:
			info, err := l.folder.fs.Stat(l.folder.path(name))
			if err != nil {
				return fmt.Errorf("reading the log folder: %w", err)
			}
			if info.Size() > 0 {
				return fmt.Errorf("log segment %q holds commands, but %s is missing or does not list it: "+
					"put back the manifest that belongs to it, or %s", l.folder.path(name), manifestName, restoreAdvice)
			}
		}
	}
	return nil
}

// PrepareCut does the I/O for the next Cut. Until that Cut, more calls do nothing.
func (l *Log) PrepareCut() error {
	l.folderMu.Lock()
	defer l.folderMu.Unlock()
	if err := l.faults.lasting(); err != nil {
		return err
	}
	if !l.ready.Load() {
		return errors.New("the log cannot be cut before it is replayed")
	}
	current, next := l.queue.segments()
	if next != nil {
		return nil
	}
	// Recovery may have left empty segments listed.
	if next = l.progress.segment(current.number + 1); next == nil {
		var err error
		if next, err = l.addSegment(current.number + 1); err != nil {
			return fmt.Errorf("adding a log segment: %w", err)
		}
	}
	// A full disk must not stop the cut, which leads to the Trim that frees
	// space. If it is still full after the cut, Err says so.
	_ = next.preallocate(l.reserve)
	l.queue.setNext(next)
	return nil
}

// addSegment makes an empty segment durable, and then lists it.
func (l *Log) addSegment(number uint64) (*segment, error) {
	s := l.newSegment(number)
	if err := s.open(l.folder.fs); err != nil {
		return nil, err
	}
	err := l.syncFolder()
	if err == nil {
		err = l.writeManifest(append(slices.Clone(l.progress.listed()), s))
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// Trim removes the segments that lie wholly before p.
func (l *Log) Trim(p Position) error {
	// Syncing also closes the finished segments.
	if err := l.SyncTo(p); err != nil {
		return err
	}
	l.folderMu.Lock()
	defer l.folderMu.Unlock()
	if err := l.faults.lasting(); err != nil {
		return err
	}
	if listed := l.progress.listed(); listed[0].number < p.Segment {
		n := p.Segment - listed[0].number
		if err := l.writeManifest(slices.Clone(listed[n:])); err != nil {
			return fmt.Errorf("trimming the log: %w", err)
		}
		for _, s := range listed[:n] {
			l.bytes.Add(-s.size.Load())
			l.leftovers = append(l.leftovers, s.path)
		}
	}
	return l.removeLeftovers()
}

// removeLeftovers keeps those that it cannot remove for the next Trim.
func (l *Log) removeLeftovers() (failed error) {
	l.leftovers = slices.DeleteFunc(l.leftovers, func(path string) bool {
		err := l.folder.fs.Remove(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failed = fmt.Errorf("removing an old log file: %w", err)
			return false
		}
		return true
	})
	return failed
}

func (l *Log) writeManifest(segments []*segment) error {
	m := manifest{l.id, segments[0].number, segments[len(segments)-1].number}
	if err := l.folder.replace(l.folder.path(manifestName), tempManifest, strings.NewReader(m.encode())); err != nil {
		return err
	}
	if err := l.syncFolder(); err != nil {
		return err
	}
	l.progress.setListed(segments)
	return nil
}

func (l *Log) syncFolder() error {
	err := l.folder.sync()
	if errors.As(err, new(syncError)) {
		return l.faults.failSync(l.folder.dir, err)
	}
	return err
}
