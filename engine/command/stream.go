package command

import (
	"bytes"
	"math"
	"slices"

	"terrace/engine/value"
)

func streamCommands() []Command {
	const trim = "<MAXLEN|MINID> [=|~] threshold [LIMIT count]"
	return inGroup("stream", slices.Concat([]Command{
		{Name: "xadd", Arity: -5, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW update", Run: xadd,
			Syntax:  "key [NOMKSTREAM] [" + trim + "] <*|id> field value [field value ...]",
			Summary: "Append an entry to a stream, and perhaps drop the oldest."},
		{Name: "xtrim", Arity: -4, Flags: Write, Keys: firstArg, KeyUse: "RW delete", Run: xtrim,
			Syntax: "key " + trim, Summary: "Drop a stream's oldest entries."},
		{Name: "xdel", Arity: -3, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW delete", Run: xdel,
			Syntax: "key id [id ...]", Summary: "Delete entries and count those that existed."},
		{Name: "xsetid", Arity: -3, Flags: Write | DenyOOM | Fast, Keys: firstArg, KeyUse: "RW update", Run: xsetid,
			Syntax: "key last-id [ENTRIESADDED count] [MAXDELETEDID id]", Summary: "Set the ID that a stream's new entries must exceed."},
		{Name: "xlen", Arity: 2, Flags: ReadOnly | Fast, Keys: firstArg, KeyUse: "RO", Run: xlen,
			Syntax: "key", Summary: "Count a stream's entries."},
		{Name: "xrange", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: xrange,
			Syntax: "key start end [COUNT count]", Summary: "List the entries between two IDs, oldest first."},
		{Name: "xrevrange", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: xrevrange,
			Syntax: "key end start [COUNT count]", Summary: "List the entries between two IDs, newest first."},
	}, streamReadCommands(), streamGroupCommands(), streamClaimCommands(), streamInfoCommands()))
}

var (
	wordXadd   = []byte("XADD")
	wordXtrim  = []byte("XTRIM")
	wordMaxlen = []byte("MAXLEN")
	wordMinid  = []byte("MINID")
)

// openStream opens a key that must be absent or a stream.
func (c *Call) openStream(key []byte) (s value.Stream, exists bool, err error) {
	h, err := c.open(key, value.TypeStream)
	return c.values().Stream(h), h.Exists(), err
}

// addOptions are those of XADD, of which XTRIM has some.
type addOptions struct {
	value.StreamTrim
	trims, noCreate bool
	idAt            int
	// A part of the ID that is not given is chosen.
	id              value.StreamID
	hasTime, hasSeq bool
}

func (c *Call) parseAddOptions(o *addOptions, adding bool) (err error) {
	args, hasLimit := c.Args, false
options:
	for o.idAt = 2; o.idAt < len(args) && err == nil; o.idAt++ {
		switch arg, more := args[o.idAt], o.idAt+1 < len(args); {
		case adding && string(arg) == "*":
			break options
		case more && (is(arg, "maxlen") || is(arg, "minid")):
			err = o.parseThreshold(args)
		case more && is(arg, "limit"):
			o.idAt, hasLimit = o.idAt+1, true
			if o.Limit, err = parseInt(args[o.idAt]); o.Limit < 0 {
				err = Error("ERR The LIMIT argument must be >= 0.")
			}
		case !adding:
			err = ErrSyntax
		case is(arg, "nomkstream"):
			o.noCreate = true
		default:
			err = o.parseID(arg)
			break options
		}
	}
	switch {
	case err != nil:
		return err
	case o.Limit != 0 && !o.trims:
		return Error("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy")
	case !adding && !o.trims:
		return Error("ERR syntax error, XTRIM must be called with a trimming strategy")
	case hasLimit && !o.Approximate:
		return Error("ERR syntax error, LIMIT cannot be used without the special ~ option")
	case o.Approximate && !hasLimit:
		const nodes, usualEntries, mostEntries = 100, 100, 10_000
		if o.Limit = nodes * int64(min(c.values().Limits.StreamNodeMaxEntries, mostEntries)); o.Limit == 0 {
			o.Limit = nodes * usualEntries
		}
	}
	return nil
}

func (o *addOptions) parseThreshold(args [][]byte) (err error) {
	if o.trims {
		return Error("ERR syntax error, MAXLEN and MINID options at the same time are not compatible")
	}
	o.trims, o.ByID = true, is(args[o.idAt], "minid")
	o.idAt++
	if sign := args[o.idAt]; o.idAt+1 < len(args) && (string(sign) == "~" || string(sign) == "=") {
		o.Approximate, o.idAt = sign[0] == '~', o.idAt+1
	}
	if o.ByID {
		o.MinID, err = parseStreamID(args[o.idAt])
	} else if o.MaxLen, err = parseInt(args[o.idAt]); o.MaxLen < 0 {
		err = Error("ERR The MAXLEN argument must be >= 0.")
	}
	return err
}

func (o *addOptions) parseID(arg []byte) (err error) {
	time, open := bytes.CutSuffix(arg, []byte("-*"))
	if open && bytes.IndexByte(time, '-') >= 0 {
		return errBadStreamID
	}
	o.hasTime, o.hasSeq = true, !open
	o.id, err = parseStreamID(time)
	return err
}

// nextID returns the ID of the new entry.
func (c *Call) nextID(o *addOptions, last value.StreamID) (value.StreamID, error) {
	id := o.id
	following, ok := last.Next()
	switch {
	case !ok:
		return id, Error("ERR The stream has exhausted the last possible ID, unable to add more items")
	case !o.hasTime:
		if id.Time = uint64(c.Session.Now()); id.Time <= last.Time {
			id = following
		}
	case !o.hasSeq && id.Time == following.Time:
		id = following
	}
	if !last.Before(id) {
		return id, Error("ERR The ID specified in XADD is equal or smaller than the target stream top item")
	}
	return id, nil
}

// logTrim adds an exact trim to the effect, since the result of an approximate one depends on the settings.
func (c *Call) logTrim(t *value.StreamTrim, length int64) {
	if t.ByID && !t.Approximate {
		c.effect = append(c.effect, wordMinid, c.idText(t.MinID))
	} else {
		c.effect = append(c.effect, wordMaxlen, c.number(length))
	}
}

func xadd(c *Call) error {
	var o addOptions
	if err := c.parseAddOptions(&o, true); err != nil {
		return err
	}
	key, pairs := c.Args[1], c.Args[min(o.idAt+1, len(c.Args)):]
	if len(pairs) == 0 || len(pairs)%2 != 0 {
		return c.Last.WrongArity()
	}
	if o.hasSeq && o.id.IsZero() {
		return Error("ERR The ID specified in XADD must be greater than 0-0")
	}
	s, exists, err := c.openStream(key)
	if err != nil || !exists && o.noCreate {
		c.Reply.Null()
		return err
	}
	id, err := c.nextID(&o, s.LastID)
	if err != nil {
		return err
	}
	if err := s.Add(id, pairs); err != nil {
		return err
	}
	c.logAs(wordXadd, key)
	var trimmed int64
	if o.trims {
		if trimmed, err = s.Trim(&o.StreamTrim); err != nil {
			return err
		}
		c.logTrim(&o.StreamTrim, s.Len)
	}
	text := c.idText(id)
	c.effect = append(append(c.effect, text), pairs...)
	if c.Session.Update(key, s.Head()); trimmed > 0 {
		c.announceAs(eventXadd, eventXtrim)
	}
	c.Reply.Bulk(text)
	return nil
}

func xtrim(c *Call) error {
	var o addOptions
	if err := c.parseAddOptions(&o, false); err != nil {
		return err
	}
	key := c.Args[1]
	s, _, err := c.openStream(key)
	if err != nil {
		return err
	}
	nodes := s.Nodes()
	removed, err := s.Trim(&o.StreamTrim)
	if err == nil && (removed > 0 || s.Nodes() < nodes) {
		c.logAs(wordXtrim, key)
		c.logTrim(&o.StreamTrim, s.Len)
		c.storeEdit(key, s.Head(), removed > 0)
	}
	c.Reply.Int(removed)
	return err
}

func xdel(c *Call) error {
	s, exists, err := c.openStream(c.Args[1])
	if !exists {
		return c.replyCount(0, err)
	}
	removed, err := removeIDs(c.Args[2:], s.Expect, s.Delete)
	if removed > 0 {
		c.Session.Update(c.Args[1], s.Head())
	}
	return c.replyCount(removed, err)
}

// removeIDs is for XDEL and XACK. It takes the IDs in order, so each page is edited once.
func removeIDs(args [][]byte, expect func(value.StreamID), remove func(value.StreamID) (bool, error)) (removed int, err error) {
	var buffer [16]value.StreamID
	ids := appendStreamIDs(buffer[:0], args)
	if len(ids) < len(args) {
		return 0, errBadStreamID
	}
	slices.SortFunc(ids, value.StreamID.Compare)
	for i, id := range ids {
		expectIDs(ids, i, expect)
		found, err := remove(id)
		if err != nil {
			return 0, err
		}
		if found {
			removed++
		}
	}
	return removed, nil
}

func xsetid(c *Call) error {
	id, err := parseStreamID(c.Args[2])
	added, maxDeleted := int64(-1), value.StreamID{}
	for args := c.Args[3:]; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) > 1 && is(args[0], "entriesadded"):
			if added, err = parseInt(args[1]); added < 0 {
				return Error("ERR entries_added must be positive")
			}
		case len(args) > 1 && is(args[0], "maxdeletedid"):
			if maxDeleted, err = parseStreamID(args[1]); err == nil && id.Before(maxDeleted) {
				return Error("ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id")
			}
		default:
			return ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	s, exists, err := c.openStream(c.Args[1])
	switch {
	case err != nil:
		return err
	case !exists:
		return errNoSuchKey
	case id.Before(s.MaxDeletedID):
		return Error("ERR The ID specified in XSETID is smaller than current max_deleted_entry_id")
	case id.Before(s.Top):
		return Error("ERR The ID specified in XSETID is smaller than the target stream top item")
	case added < 0:
		added = s.EntriesAdded
	case added < s.Len:
		return Error("ERR The entries_added specified in XSETID is smaller than the target stream length")
	}
	if maxDeleted.IsZero() {
		maxDeleted = s.MaxDeletedID
	}
	if err := s.SetLastID(id); err != nil {
		return err
	}
	s.SetHistory(added, maxDeleted)
	c.Session.Amend(c.Args[1], s.Head())
	c.Reply.OK()
	return nil
}

func xlen(c *Call) error {
	h, err := c.open(c.Args[1], value.TypeStream)
	c.Reply.Int(h.StreamState().Len)
	return err
}

func xrange(c *Call) error    { return c.xrange(c.Args[2], c.Args[3], false) }
func xrevrange(c *Call) error { return c.xrange(c.Args[3], c.Args[2], true) }

func (c *Call) xrange(start, end []byte, reverse bool) error {
	from, to, err := parseStreamInterval(start, end)
	limit := int64(math.MaxInt64)
	for args := c.Args[4:]; len(args) > 0 && err == nil; args = args[2:] {
		if len(args) < 2 || !is(args[0], "count") {
			return ErrSyntax
		}
		limit, err = parseInt(args[1])
	}
	if err != nil {
		return err
	}
	s, exists, err := c.openStream(c.Args[1])
	switch {
	case !exists:
		c.Reply.Array(0)
	case limit <= 0:
		c.Reply.NullArray()
	default:
		return c.replyEntries(&s, from, to, reverse, limit)
	}
	return err
}

// replyEntries replies with an array of up to limit entries. The length of a short one is
// filled in afterwards. One that proves long counts the rest, so that it can be sent as it is made.
func (c *Call) replyEntries(s *value.Stream, from, to value.StreamID, reverse bool, limit int64) error {
	r, header, start, n := s.Range(from, to, reverse), c.deferHeader(), len(c.Reply.Buf), int64(0)
	for ; n < limit && len(c.Reply.Buf)-start < flushSize && r.Next(); n++ {
		c.replyEntry(&r.Entry)
	}
	var rest int64
	if n < limit && r.Next() {
		if reverse {
			to = r.Entry.ID
		} else {
			from = r.Entry.ID
		}
		var err error
		if rest, err = s.Count(from, to, limit-n); err != nil {
			return err
		}
	}
	c.setArray(header, int(n+rest))
	for ok := rest > 0; ok; ok = rest > 0 && r.Next() {
		if err := c.streamEntry(&r.Entry); err != nil {
			return err
		}
		rest--
	}
	return r.Err()
}

func (c *Call) replyEntry(e *value.StreamEntry) {
	c.Reply.Array(2)
	c.replyID(e.ID)
	c.Reply.Array(2 * e.Fields)
	var digits [20]byte
	for range e.Fields {
		c.Reply.Bulk(e.NextName(&digits))
		c.Reply.Bulk(e.NextValue(&digits))
	}
}

func (c *Call) streamEntry(e *value.StreamEntry) error {
	c.replyEntry(e)
	return c.stream()
}
