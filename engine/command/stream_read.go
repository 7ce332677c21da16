package command

import (
	"math"
	"time"

	"terrace/codec"
	"terrace/engine/value"
)

func streamReadCommands() []Command {
	const streams = "STREAMS key [key ...] id [id ...]"
	return []Command{
		{Name: "xread", Arity: -4, Flags: ReadOnly | Blocking, findKeys: streamKeys, KeyUse: "RO access", Run: xread,
			Syntax: "[COUNT count] [BLOCK milliseconds] " + streams, Summary: "List the entries after an ID in each stream, or wait for one."},
		{Name: "xreadgroup", Arity: -7, Flags: Write | Blocking, findKeys: streamKeys, KeyUse: "RO access", Run: xreadgroup,
			Syntax:  "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] " + streams,
			Summary: "Give a consumer entries that its group has not had, or its pending ones again."},
	}
}

var (
	wordXreadgroup = []byte("XREADGROUP")
	wordGroup      = []byte("GROUP")
	wordStreams    = []byte("STREAMS")
	wordReadCount  = []byte("COUNT")
)

// streamKeys steps over the options, since a group or consumer may be named "streams".
func streamKeys(dst, args [][]byte) [][]byte {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case is(arg, "streams"):
			if rest := args[i+1:]; len(rest)%2 == 0 {
				return append(dst, rest[:len(rest)/2]...)
			}
			return dst
		case is(arg, "group"):
			i += 2
		case !is(arg, "noack"):
			i++
		}
	}
	return dst
}

type readOptions struct {
	keys, ids       [][]byte
	limit           int64
	blocks, noAck   bool
	timeout         time.Duration
	hasGroup        bool
	group, consumer []byte
}

func (c *Call) parseReadOptions(o *readOptions, grouped bool) (err error) {
	args := c.Args[1:]
	for len(args) > 0 && o.keys == nil && err == nil {
		used := 2
		switch arg, more := args[0], len(args) > 1; {
		case more && is(arg, "block"):
			o.blocks = true
			o.timeout, err = c.ParseMillis(args[1])
		case more && is(arg, "count"):
			o.limit, err = parseInt(args[1])
		case more && is(arg, "streams"):
			if len(args)%2 == 0 {
				return unbalancedStreams(grouped)
			}
			o.keys, o.ids = args[1:1+len(args)/2], args[1+len(args)/2:]
		case len(args) > 2 && is(arg, "group"):
			if !grouped {
				return Error("ERR The GROUP option is only supported by XREADGROUP. You called XREAD instead.")
			}
			o.hasGroup, o.group, o.consumer, used = true, args[1], args[2], 3
		case is(arg, "noack"):
			if !grouped {
				return Error("ERR The NOACK option is only supported by XREADGROUP. You called XREAD instead.")
			}
			o.noAck, used = true, 1
		default:
			return ErrSyntax
		}
		args = args[used:]
	}
	if o.limit <= 0 {
		o.limit = math.MaxInt64
	}
	switch {
	case err != nil:
		return err
	case o.keys == nil:
		return ErrSyntax
	case grouped && !o.hasGroup:
		return Error("ERR Missing GROUP option for XREADGROUP")
	}
	return nil
}

func unbalancedStreams(grouped bool) error {
	name, sign := "xread", "$"
	if grouped {
		name, sign = "xreadgroup", ">"
	}
	return Error("ERR Unbalanced '" + name + "' list of streams: for each stream key an ID or '" + sign + "' must be specified.")
}

// startStreamReply comes before the entries of each stream that has some.
func (c *Call) startStreamReply(key []byte) {
	if !c.Reply.RESP3 {
		c.Reply.Array(2)
	}
	c.Reply.Bulk(key)
}

// endRead ends a read that has served some streams, or else blocks on what watch gives for each key.
func (c *Call) endRead(o *readOptions, header headerPlace, served int, watch func(i int) value.StreamWatch) error {
	switch {
	case served > 0 && c.Reply.RESP3:
		c.setHeader(header, func(r *codec.Reply) { r.Map(served) })
	case served > 0:
		c.setArray(header, served)
	case !o.blocks:
		c.discardReply()
		c.Reply.NullArray()
	default:
		watches := make([]value.StreamWatch, len(o.keys))
		for i := range watches {
			watches[i] = watch(i)
		}
		return c.block(o.keys, o.timeout, func(i int, h value.Head) bool { return watches[i].Changed(h) })
	}
	return nil
}

// parseReadID returns the ID after which XREAD starts.
func parseReadID(arg []byte, s *value.StreamState) (id value.StreamID, err error) {
	switch string(arg) {
	case "$":
		return s.LastID, nil
	case "+":
		if s.Len > 0 {
			id, _ = s.Top.Prev()
		}
		return id, nil
	case ">":
		return id, Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
	}
	return parseStreamID(arg)
}

func xread(c *Call) error {
	var o readOptions
	if err := c.parseReadOptions(&o, false); err != nil {
		return err
	}
	var buffer [8]value.StreamID
	after, header, served := buffer[:0], c.deferHeader(), 0
	for i, key := range o.keys {
		s, _, err := c.openStream(key)
		if err != nil {
			return err
		}
		id, err := parseReadID(o.ids[i], &s.StreamState)
		if err != nil {
			return err
		}
		if after = append(after, id); !id.Before(s.Top) {
			continue
		}
		served++
		c.startStreamReply(key)
		from, _ := id.Next()
		if err := c.replyEntries(&s, from, s.Top, false, o.limit); err != nil {
			return err
		}
		if err := c.stream(); err != nil {
			return err
		}
	}
	return c.endRead(&o, header, served, func(i int) value.StreamWatch {
		if string(o.ids[i]) == "$" { // it must mean the same when the command runs again
			o.ids[i] = after[i].AppendText(nil)
		}
		return value.WatchAfter(after[i])
	})
}

// parseGroupReadID returns the greatest ID for ">", which asks for new entries.
func parseGroupReadID(arg []byte) (value.StreamID, error) {
	switch sign := string(arg); sign {
	case ">":
		return value.MaxStreamID(), nil
	case "$", "+":
		return value.StreamID{}, Error("ERR The " + sign + " ID is meaningless in the context of XREADGROUP: you want to read the history of " +
			"this consumer by specifying a proper ID, or use the > ID to get new messages. The " + sign + " ID would just return an empty result set.")
	}
	return parseStreamID(arg)
}

// A groupRead is one of XREADGROUP's keys.
type groupRead struct {
	after value.StreamID
	// member is the index of the key's consumerCall, which a key that is named twice shares.
	member int
}

func xreadgroup(c *Call) error {
	var o readOptions
	if err := c.parseReadOptions(&o, true); err != nil {
		return err
	}
	var readBuffer [2]groupRead
	var memberBuffer [2]consumerCall
	reads, members, opened := readBuffer[:0], memberBuffer[:0], map[string]int(nil)
	if len(o.keys) > 1 {
		opened = map[string]int{}
	}
	for i, key := range o.keys {
		member, again := opened[string(key)]
		if !again {
			member, members = len(members), append(members, consumerCall{})
			if err := c.openGroup(&members[member].groupCall, key, o.group, " in XREADGROUP with GROUP option"); err != nil {
				return err
			}
			if opened != nil {
				opened[string(key)] = member
			}
		}
		after, err := parseGroupReadID(o.ids[i])
		if err != nil {
			return err
		}
		reads = append(reads, groupRead{after, member})
	}

	header, served := c.deferHeader(), 0
	for _, read := range reads {
		m := &members[read.member]
		err := c.openConsumer(m, o.consumer)
		switch {
		case err != nil:
		case read.after != value.MaxStreamID():
			served, err = served+1, c.redeliver(m, read.after, o.limit)
		case m.group.LastID.Before(m.stream.Top) && !c.Session.Reserved(m.key):
			served, err = served+1, c.deliver(m, &o)
		}
		if err == nil {
			err = c.saveConsumer(m)
		}
		if err != nil {
			return err
		}
	}
	for i := range members {
		c.storeConsumerCall(&members[i])
	}
	return c.endRead(&o, header, served, func(i int) value.StreamWatch {
		m := &members[reads[i].member]
		return m.stream.WatchGroup(&m.group)
	})
}

// deliver gives the consumer entries that its group has not had.
func (c *Call) deliver(m *consumerCall, o *readOptions) error {
	s, now := &m.stream, c.Session.Now()
	from, _ := m.group.LastID.Next()
	c.startStreamReply(m.key)
	r, header, n := s.Range(from, s.Top, false), c.deferHeader(), int64(0)
	for ; n < o.limit && r.Next(); n++ {
		s.Advance(&m.group, r.Entry.ID)
		if !o.noAck {
			if err := c.assign(m, value.Pending{ID: r.Entry.ID, DeliveredAt: now, Deliveries: 1}, n < maxLoggedClaims); err != nil {
				return err
			}
			m.consumer.ActiveAt, m.changed = now, true
		}
		if err := c.streamEntry(&r.Entry); err != nil {
			return err
		}
		if n == maxLoggedClaims-1 && !o.noAck {
			c.logGroupID(m)
		}
	}
	if err := r.Err(); err != nil {
		return err
	}
	c.setArray(header, int(n))
	if n > maxLoggedClaims && !o.noAck {
		c.logRead(m, n-maxLoggedClaims, []byte(">"))
	}
	c.logGroupID(m)
	m.changed = true
	return s.SaveGroup(&m.group)
}

// redeliver gives the consumer its pending entries after an ID.
func (c *Call) redeliver(m *consumerCall, after value.StreamID, limit int64) error {
	c.startStreamReply(m.key)
	s, header, n, logged := &m.stream, c.deferHeader(), int64(0), after
	for ; n < limit; n++ {
		p, found, err := s.PendingAfter(&m.group, &m.consumer, after)
		if err != nil {
			return err
		}
		if !found {
			break
		}
		if after = p.ID; n < maxLoggedClaims {
			logged = after
		}
		if r := s.Range(p.ID, p.ID, false); r.Next() {
			c.replyEntry(&r.Entry)
			p.DeliveredAt, p.Deliveries = c.Session.Now(), oneMore(p.Deliveries)
			err = c.assign(m, p, n < maxLoggedClaims)
		} else {
			c.Reply.Array(2)
			c.replyID(p.ID)
			c.Reply.NullArray()
			err = r.Err()
		}
		if err == nil {
			err = c.stream()
		}
		if err != nil {
			return err
		}
	}
	c.setArray(header, int(n))
	if n > maxLoggedClaims {
		c.logRead(m, n-maxLoggedClaims, c.idText(logged))
	}
	return nil
}

// logRead logs the rest of a very long delivery as a read, which takes no memory for each
// entry. A replay gives those entries its own time.
func (c *Call) logRead(m *consumerCall, n int64, id []byte) {
	c.endClaims(m)
	c.logAlso(wordXreadgroup, wordGroup, m.group.Name, m.consumer.Name, wordReadCount, c.number(n), wordStreams, m.key, id)
}
