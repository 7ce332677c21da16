package aof

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// Replay feeds apply the commands from `from` on, in batches, with the position
// after each. That is zero if the batch ends inside a frame, whose checksum has
// then been verified. The commands are valid only during the call. Everything
// before `from` must have been made durable by SyncTo.
//
// It drops a torn tail durably, refuses damage with an error that gives the
// repair, and leaves the log ready for Append. Call it once, also after Create.
func (l *Log) Replay(from Position, apply func(batch []Command, end Position) error) error {
	if written, _, _ := l.progress.marks(); written.Segment != 0 || l.closed.Load() {
		return errors.New("the log can be replayed only once after it is opened")
	}
	if from == (Position{}) {
		from.Segment = 1
	}
	if err := l.beginReplay(from); err != nil {
		return err
	}
	r := replay{log: l, batch: newBatch(from), apply: apply}
	last, err := r.run()
	if err != nil {
		return err
	}

	// After a kill the replayed tail may be in the page cache only. New frames
	// do not vouch for it until it is synced, so only SyncAlways, under which
	// clients must not see what a power cut can take, has to wait for that.
	if l.syncMode() == SyncAlways {
		if err := l.syncWritten(); err != nil {
			return err
		}
	}
	l.queue.resume(last)
	l.reserveAhead()
	l.ready.Store(true)
	l.startBackground()
	return nil
}

func (l *Log) beginReplay(from Position) error {
	l.folderMu.Lock()
	defer l.folderMu.Unlock()
	listed := l.progress.listed()
	const advice = "the log and the disk tier are from different times; restore both from the same backup"
	if first := listed[0].number; from.Segment < first {
		return fmt.Errorf("recovery needs segment %d, but the log in %q is trimmed and starts at segment %d: %s",
			from.Segment, l.folder.dir, first, advice)
	}
	if s := l.progress.segment(from.Segment); s == nil || from.Offset < 0 || from.Offset > s.size.Load() {
		return fmt.Errorf("recovery starts at offset %d of segment %d, past the end of the log in %q: %s",
			from.Offset, from.Segment, l.folder.dir, advice)
	}
	l.progress.markWritten(from, 0, false)
	l.progress.markSynced(from, 0)

	// A killed process may have renamed the manifest without syncing the folder.
	if err := l.syncFolder(); err != nil {
		return err
	}
	if err := l.removeLeftovers(); err != nil {
		return err
	}
	for _, s := range listed[from.Segment-listed[0].number:] {
		if err := s.open(l.folder.fs); err != nil {
			return fmt.Errorf("opening the log: %w", err)
		}
	}
	return nil
}

// replay is the state of one Replay.
type replay struct {
	log   *Log
	batch *batch
	apply func([]Command, Position) error
}

// run applies the longest whole prefix of the log and returns its last segment.
func (r *replay) run() (*segment, error) {
	s := r.log.progress.segment(r.batch.end.Segment)
	_, start, torn, err := r.header(s)
	if err != nil {
		return nil, err
	}
	if torn != nil {
		if r.batch.end.Offset > 0 {
			return nil, r.damage(s, 0, torn.what)
		}
		return s, r.dropTail(s, torn)
	}
	for {
		r.batch.end.Offset = max(r.batch.end.Offset, start)
		if torn, err = r.frames(s); err != nil {
			return nil, err
		}
		next := r.log.progress.segment(s.number + 1)
		if next == nil {
			return s, r.dropTail(s, torn)
		}

		var h segmentHeader
		var nextTorn *flaw
		h, start, nextTorn, err = r.header(next)
		switch end := r.batch.end.Offset; {
		case err != nil:
			return nil, err
		case nextTorn != nil:
			return s, r.dropTail(s, torn)
		case h.previous > end && torn == nil:
			return s, r.dropTail(s, &flaw{what: "the segment is shorter than the next one says"})
		case h.previous > end:
			return s, r.dropTail(s, torn)
		case h.previous < end:
			return nil, r.damage(s, end, "the segment is longer than the next one says")
		case torn != nil: // padding after a whole segment
			if err := r.log.truncate(s, end); err != nil {
				return nil, err
			}
		}
		s, r.batch.end = next, Position{Segment: next.number}
	}
}

// header checks that s is the segment that the manifest means, and returns
// where its frames start. If the header looks lost, torn says so.
func (r *replay) header(s *segment) (h segmentHeader, start int64, torn *flaw, err error) {
	h, start, err = r.log.newReader(s).header()
	switch {
	case errors.As(err, &torn):
		if !torn.lost {
			return h, 0, nil, r.damage(s, 0, torn.what)
		}
		return h, 0, torn, nil
	case err != nil:
		err = fmt.Errorf("cannot read log segment %q: %w", s.path, err)
	case h.id != r.log.id:
		err = fmt.Errorf("log segment %q belongs to another store (%x, not %x): put the right file back, or %s",
			s.path, h.id[:], r.log.id[:], restoreAdvice)
	case h.number != s.number:
		err = fmt.Errorf("log segment %q holds segment %d: put the right file back, or %s", s.path, h.number, restoreAdvice)
	}
	return h, start, nil, err
}

// frames applies the valid frames of s. If what follows them looks lost, torn says so.
func (r *replay) frames(s *segment) (torn *flaw, err error) {
	in := r.log.newReader(s)
	defer in.close()
	in.beforeMove = r.deliver
	for err == nil && r.batch.end.Offset < in.size {
		var payload []byte
		var end int64
		if payload, end, err = in.frame(r.batch.end.Offset); err == nil {
			err = r.add(payload, end)
		}
		if err == nil && r.batch.bytes >= batchSize {
			err = r.deliver()
		}
	}
	if err != nil && !errors.As(err, &torn) {
		return nil, err
	}
	if torn != nil && !torn.lost {
		return nil, r.damage(s, r.batch.end.Offset, torn.what)
	}
	return torn, r.deliver()
}

// add takes a frame that ends at offset end. A long transaction's is applied in parts, since
// decoded commands take several times the memory of their text.
func (r *replay) add(payload []byte, end int64) (err error) {
	for {
		if payload, err = r.batch.add(payload); err != nil {
			return err
		}
		if len(payload) == 0 {
			r.batch.end.Offset = end
			return nil
		}
		if err := r.apply(r.batch.commands, Position{}); err != nil {
			return err
		}
		r.batch.reset()
	}
}

func (r *replay) deliver() error {
	defer r.batch.reset()
	r.log.progress.markWritten(r.batch.end, 0, false)
	if len(r.batch.commands) == 0 {
		return nil
	}
	return r.apply(r.batch.commands, r.batch.end)
}

// dropTail removes what follows the replayed prefix, which ends in s, unless a
// frame there attests that more than the prefix had been synced. torn is what
// is wrong with s; if nothing is, the next segment, if any, has no header.
func (r *replay) dropTail(s *segment, torn *flaw) error {
	end := r.batch.end
	tail := r.tail(s, end.Offset)
	var synced Position
	for _, part := range tail {
		if part.segment != s {
			if _, _, _, err := r.header(part.segment); err != nil {
				return err
			}
		}
		attested, err := r.log.newReader(part.segment).attested(part.offset)
		if err != nil {
			return err
		}
		if synced.before(attested) {
			synced = attested
		}
	}
	if end.before(synced) {
		const evidence = ", though a later frame shows that it had been synced"
		switch {
		case torn != nil:
			return r.damage(s, end.Offset, torn.what+evidence)
		case synced.Segment == s.number:
			return r.damage(s, end.Offset, "the end of the segment is missing"+evidence)
		default:
			return r.damage(r.log.progress.segment(s.number+1), 0, "the segment header is missing"+evidence)
		}
	}

	if len(tail) > 0 {
		r.log.logger.Warn("Dropping the torn tail of the log", "file", s.path, "offset", end.Offset, "bytes", totalBytes(tail))
	}
	// Last first: whenever this is interrupted, the tear is still there to be found.
	for i := len(tail) - 1; i >= 0; i-- {
		if err := r.log.truncate(tail[i].segment, tail[i].offset); err != nil {
			return err
		}
	}
	return nil
}

// suffix is the part of a segment from offset on.
type suffix struct {
	segment *segment
	offset  int64
}

// tail returns the bytes of the log from an offset of s on, without empty parts.
func (r *replay) tail(s *segment, offset int64) (parts []suffix) {
	for ; s != nil; s, offset = r.log.progress.segment(s.number+1), 0 {
		if offset < s.size.Load() {
			parts = append(parts, suffix{s, offset})
		}
	}
	return parts
}

func totalBytes(parts []suffix) (n int64) {
	for _, part := range parts {
		n += part.segment.size.Load() - part.offset
	}
	return n
}

// damage describes a flaw that a crash does not explain, and its repair.
func (r *replay) damage(s *segment, offset int64, what string) error {
	problem := fmt.Sprintf("log segment %q is damaged at offset %d: %s", s.path, offset, what)
	if (Position{Segment: s.number, Offset: offset}).before(r.batch.end) {
		// Truncating there would end the log before the checkpoint.
		return fmt.Errorf("%s: put the right file back, or %s", problem, restoreAdvice)
	}
	tail := r.tail(s, offset)
	var steps []string
	for _, part := range tail {
		steps = append(steps, fmt.Sprintf("truncate -s %d %s", part.offset, shellQuote(part.segment.path)))
	}
	since := ""
	if r.batch.stamp > 0 {
		since = ", none older than " + time.Unix(r.batch.stamp, 0).UTC().Format(time.RFC3339)
	}
	return fmt.Errorf("%s. Either %s, or give up every write logged from that offset on (%d bytes%s): "+
		"copy the data folder to a safe place, then run: %s",
		problem, restoreAdvice, totalBytes(tail), since, strings.Join(steps, " && "))
}

func shellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
