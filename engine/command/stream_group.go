package command

import (
	"math"

	"terrace/engine/value"
)

func streamGroupCommands() []Command {
	return []Command{
		{Name: "xgroup", Arity: -2, Summary: "Manage a stream's consumer groups.", Subcommands: []Command{
			{Name: "create", Arity: -5, Flags: Write | DenyOOM, Keys: secondArg, KeyUse: "RW insert", Run: xgroupCreate,
				Syntax: "key group <id|$> [MKSTREAM] [ENTRIESREAD count]", Summary: "Make a group that reads from after an ID."},
			{Name: "setid", Arity: -5, Flags: Write, Keys: secondArg, KeyUse: "RW update", Run: xgroupSetID,
				Syntax: "key group <id|$> [ENTRIESREAD count]", Summary: "Make a group go on from after an ID."},
			{Name: "destroy", Arity: 4, Flags: Write, Keys: secondArg, KeyUse: "RW delete", Run: xgroupDestroy,
				Syntax: "key group", Summary: "Delete a group with its consumers and pending entries."},
			{Name: "createconsumer", Arity: 5, Flags: Write | DenyOOM, Keys: secondArg, KeyUse: "RW insert", Run: xgroupCreateConsumer,
				Syntax: "key group consumer", Summary: "Add a consumer to a group."},
			{Name: "delconsumer", Arity: 5, Flags: Write, Keys: secondArg, KeyUse: "RW delete", Run: xgroupDeleteConsumer,
				Syntax: "key group consumer", Summary: "Delete a consumer, and count the pending entries that went with it."},
		}},
		{Name: "xack", Arity: -4, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW update", Run: xack,
			Syntax: "key group id [id ...]", Summary: "Take entries off a group's pending list."},
		{Name: "xpending", Arity: -3, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: xpending,
			Syntax: "key group [[IDLE milliseconds] start end count [consumer]]", Summary: "Sum up or list a group's pending entries."},
	}
}

const errGroupNeedsKey Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

// groupCall is an opened stream and one of its groups.
type groupCall struct {
	key           []byte
	stream        value.Stream
	group         value.StreamGroup
	exists, found bool // the stream and the group
}

func (c *Call) findGroup(g *groupCall, key, name []byte) (err error) {
	g.key = key
	if g.stream, g.exists, err = c.openStream(key); g.exists {
		g.group, g.found, err = g.stream.Group(name)
	}
	return err
}

// storeGroups stores a stream whose entries are as they were. As in Redis, watches and caches do not see that.
func (c *Call) storeGroups(g *groupCall) { c.Session.Amend(g.key, g.stream.Head()) }

// openGroup is findGroup for a group that must exist.
func (c *Call) openGroup(g *groupCall, key, name []byte, errorSuffix string) error {
	if err := c.findGroup(g, key, name); err != nil || g.found {
		return err
	}
	return Error("NOGROUP No such key " + quotedName(key) + " or consumer group " + quotedName(name) + errorSuffix)
}

// openSubcommandGroup is openGroup for XGROUP and XINFO, which have their own errors.
func (c *Call) openSubcommandGroup(g *groupCall, noKey Error) error {
	switch err := c.findGroup(g, c.Args[2], c.Args[3]); {
	case err != nil || g.found:
		return err
	case !g.exists:
		return noKey
	}
	return Error("NOGROUP No such consumer group " + quotedName(c.Args[3]) + " for key name " + quotedName(g.key))
}

func quotedName(name []byte) string { return "'" + string(clip(name, len(name))) + "'" }

func (c *Call) parseGroupOptions(creating bool) (entriesRead int64, makeStream bool, err error) {
	entriesRead = value.UnknownCount
	for i := 5; i < len(c.Args) && err == nil; i++ {
		switch arg := c.Args[i]; {
		case creating && is(arg, "mkstream"):
			makeStream = true
		case is(arg, "entriesread") && i+1 < len(c.Args):
			i++
			if entriesRead, err = parseInt(c.Args[i]); entriesRead < value.UnknownCount {
				err = Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = c.BadSubcommandOptions()
		}
	}
	return entriesRead, makeStream, err
}

// setGroup is the end of CREATE and SETID.
func (c *Call) setGroup(g *groupCall, id value.StreamID, entriesRead int64) error {
	g.group.Name, g.group.LastID, g.group.EntriesRead = c.Args[3], id, entriesRead
	if err := g.stream.SetGroup(&g.group); err != nil {
		return err
	}
	c.storeGroups(g)
	c.Reply.OK()
	return nil
}

func xgroupCreate(c *Call) error {
	const maxArgs = 8
	var g groupCall
	entriesRead, makeStream, err := c.parseGroupOptions(true)
	if err == nil {
		err = c.findGroup(&g, c.Args[2], c.Args[3])
	}
	id := g.stream.LastID
	switch {
	case err != nil:
	case !g.exists && !makeStream:
		err = errGroupNeedsKey
	case len(c.Args) > maxArgs:
		err = c.BadSubcommandOptions()
	case string(c.Args[4]) != "$":
		id, err = parseStreamID(c.Args[4])
	}
	if err != nil {
		return err
	}
	if g.found {
		return Error("BUSYGROUP Consumer Group name already exists")
	}
	return c.setGroup(&g, id, entriesRead)
}

func xgroupSetID(c *Call) error {
	const maxArgs = 7
	var g groupCall
	entriesRead, _, err := c.parseGroupOptions(false)
	if err == nil {
		err = c.openSubcommandGroup(&g, errGroupNeedsKey)
	}
	id := g.stream.LastID
	switch {
	case err != nil:
	case len(c.Args) > maxArgs:
		err = c.BadSubcommandOptions()
	case string(c.Args[4]) != "$":
		id, err = parseIDOrEdge(c.Args[4], 0)
	}
	if err != nil {
		return err
	}
	return c.setGroup(&g, id, entriesRead)
}

func xgroupDestroy(c *Call) error {
	var g groupCall
	switch err := c.findGroup(&g, c.Args[2], c.Args[3]); {
	case err != nil:
		return err
	case !g.exists:
		return errGroupNeedsKey
	case g.found:
		if err := g.stream.DestroyGroup(&g.group); err != nil {
			return err
		}
		c.storeGroups(&g)
	}
	c.replyBool(g.found)
	return nil
}

func xgroupCreateConsumer(c *Call) error {
	var g groupCall
	if err := c.openSubcommandGroup(&g, errGroupNeedsKey); err != nil {
		return err
	}
	if _, found, err := g.stream.Consumer(&g.group, c.Args[4]); found || err != nil {
		return c.replyCount(0, err)
	}
	if _, err := g.stream.AddConsumer(&g.group, c.Args[4], c.Session.Now()); err != nil {
		return err
	}
	c.storeGroups(&g)
	return c.replyCount(1, nil)
}

func xgroupDeleteConsumer(c *Call) error {
	var g groupCall
	if err := c.openSubcommandGroup(&g, errGroupNeedsKey); err != nil {
		return err
	}
	consumer, found, err := g.stream.Consumer(&g.group, c.Args[4])
	if !found {
		return c.replyCount(0, err)
	}
	pending, err := g.stream.DeleteConsumer(&g.group, &consumer)
	if err != nil {
		return err
	}
	c.storeGroups(&g)
	c.Reply.Int(pending)
	return nil
}

func xack(c *Call) error {
	var g groupCall
	if err := c.findGroup(&g, c.Args[1], c.Args[2]); !g.found {
		return c.replyCount(0, err)
	}
	removed, err := removeIDs(c.Args[3:],
		func(id value.StreamID) { g.stream.ExpectPending(&g.group, id) },
		func(id value.StreamID) (bool, error) { return g.stream.Acknowledge(&g.group, id) })
	if removed > 0 {
		c.storeGroups(&g)
	}
	return c.replyCount(removed, err)
}

// pendingQuery is the long form of XPENDING.
type pendingQuery struct {
	minIdle, limit int64
	from, to       value.StreamID
	consumer       [][]byte // its name comes first, if there is one
}

func (q *pendingQuery) parse(args [][]byte) (err error) {
	if len(args) < 3 || len(args) > 6 {
		return ErrSyntax
	}
	if is(args[0], "idle") {
		if q.minIdle, err = parseInt(args[1]); err != nil {
			return err
		}
		if args = args[2:]; len(args) < 3 {
			return ErrSyntax
		}
	}
	if q.limit, err = parseInt(args[2]); err == nil {
		q.from, q.to, err = parseStreamInterval(args[0], args[1])
	}
	q.consumer = args[3:]
	return err
}

func xpending(c *Call) error {
	var q pendingQuery
	var g groupCall
	summary := len(c.Args) == 3
	if !summary {
		if err := q.parse(c.Args[3:]); err != nil {
			return err
		}
	}
	if err := c.openGroup(&g, c.Args[1], c.Args[2], ""); err != nil {
		return err
	}
	if summary {
		return c.replyPendingSummary(&g.stream, &g.group)
	}
	var only *value.StreamConsumer
	if len(q.consumer) > 0 {
		consumer, found, err := g.stream.Consumer(&g.group, q.consumer[0])
		if only = &consumer; !found {
			c.Reply.Array(0)
			return err
		}
	}
	now, header, n := c.Session.Now(), c.deferHeader(), int64(0)
	err := g.stream.EachPending(&g.group, only, q.from, func(p value.Pending) (bool, error) {
		if n >= q.limit || q.to.Before(p.ID) {
			return false, nil
		}
		if !isIdle(&p, now, q.minIdle) {
			return true, nil
		}
		n++
		return n < q.limit, c.replyPending(&g.stream, &g.group, &p, max(now-p.DeliveredAt, 0))
	})
	c.setArray(header, int(n))
	return err
}

func isIdle(p *value.Pending, now, minIdle int64) bool {
	return minIdle <= 0 || now-p.DeliveredAt >= minIdle
}

// replyPending shows an entry of a group's list, with a time or an age.
func (c *Call) replyPending(s *value.Stream, g *value.StreamGroup, p *value.Pending, when int64) error {
	owner, err := s.Owner(g, p)
	if err != nil {
		return err
	}
	c.Reply.Array(4)
	c.replyID(p.ID)
	c.Reply.Bulk(owner)
	c.Reply.Int(when)
	c.Reply.Int(p.Deliveries)
	return c.stream()
}

func (c *Call) replyPendingSummary(s *value.Stream, g *value.StreamGroup) error {
	total, err := s.PendingCount(g, nil)
	c.Reply.Array(4)
	c.Reply.Int(total)
	if total == 0 || err != nil {
		c.Reply.Null()
		c.Reply.Null()
		c.Reply.NullArray()
		return err
	}
	first, last, err := s.PendingBounds(g)
	if err != nil {
		return err
	}
	c.replyID(first)
	c.replyID(last)
	header, busy := c.deferHeader(), 0
	err = c.eachConsumer(s, g, func(consumer *value.StreamConsumer, pending int64) error {
		if pending > 0 {
			busy++
			c.Reply.Array(2)
			c.Reply.Bulk(consumer.Name)
			c.Reply.BulkInt(pending)
		}
		return nil
	})
	c.setArray(header, busy)
	return err
}

// eachConsumer is for replies that show each consumer with its number of pending entries.
func (c *Call) eachConsumer(s *value.Stream, g *value.StreamGroup, reply func(*value.StreamConsumer, int64) error) error {
	for consumer, err := range s.Consumers(g) {
		var pending int64
		if err == nil {
			pending, err = s.PendingCount(g, &consumer)
		}
		if err == nil {
			err = reply(&consumer, pending)
		}
		if err == nil {
			err = c.stream()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// oneMore counts a delivery. RETRYCOUNT may have set the count to anything.
func oneMore(deliveries int64) int64 { return min(deliveries, math.MaxInt64-1) + 1 }
