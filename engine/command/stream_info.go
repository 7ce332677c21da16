package command

import (
	"math"

	"terrace/engine/value"
)

func streamInfoCommands() []Command {
	return []Command{{Name: "xinfo", Arity: -2, Summary: "Describe a stream, its groups or their consumers.", Subcommands: []Command{
		{Name: "stream", Arity: -3, Flags: ReadOnly, Keys: secondArg, KeyUse: "RO access", Run: xinfoStream,
			Syntax: "key [FULL [COUNT count]]", Summary: "Describe a stream; FULL adds entries, groups and pending lists."},
		{Name: "groups", Arity: 3, Flags: ReadOnly, Keys: secondArg, KeyUse: "RO access", Run: xinfoGroups,
			Syntax: "key", Summary: "Describe each group of a stream."},
		{Name: "consumers", Arity: 4, Flags: ReadOnly, Keys: secondArg, KeyUse: "RO access", Run: xinfoConsumers,
			Syntax: "key group", Summary: "Describe each consumer of a group."},
	}}}
}

func (c *Call) namedInt(name string, n int64) {
	c.Reply.BulkString(name)
	c.Reply.Int(n)
}

func (c *Call) namedID(name string, id value.StreamID) {
	c.Reply.BulkString(name)
	c.replyID(id)
}

func (c *Call) namedCount(name string, n int64, known bool) {
	if c.Reply.BulkString(name); known {
		c.Reply.Int(n)
	} else {
		c.Reply.Null()
	}
}

// startNamedMap starts a map of so many pairs, with the first.
func (c *Call) startNamedMap(pairs int, name []byte) {
	c.Reply.Map(pairs)
	c.Reply.BulkString("name")
	c.Reply.Bulk(name)
}

func (c *Call) openDescribedStream() (value.Stream, error) {
	s, exists, err := c.openStream(c.Args[2])
	if err == nil && !exists {
		err = errNoSuchKey
	}
	return s, err
}

// parseFull returns how long FULL's lists may be, or 0 without FULL.
func (c *Call) parseFull() (limit int64, err error) {
	const usualLimit = 10
	switch args := c.Args[3:]; {
	case len(args) == 0:
		return 0, nil
	case len(args) == 1 && is(args[0], "full"):
		return usualLimit, nil
	case len(args) != 3 || !is(args[0], "full") || !is(args[1], "count"):
		return 0, c.BadSubcommandOptions()
	}
	if limit, err = parseInt(c.Args[5]); limit < 0 {
		limit = usualLimit
	} else if limit == 0 {
		limit = math.MaxInt64
	}
	return limit, err
}

func xinfoStream(c *Call) error {
	s, err := c.openDescribedStream()
	if err != nil {
		return err
	}
	limit, err := c.parseFull()
	if err != nil {
		return err
	}
	if limit > 0 {
		c.replyStreamState(&s, 2)
		return c.replyFullStream(&s, limit)
	}
	groups, err := s.GroupCount()
	if err != nil {
		return err
	}
	c.replyStreamState(&s, 3)
	c.namedInt("groups", groups)
	for i, name := range [...]string{"first-entry", "last-entry"} {
		c.Reply.BulkString(name)
		r := s.Range(s.First, s.Top, i == 1)
		switch {
		case r.Next():
			c.replyEntry(&r.Entry)
		case r.Err() != nil:
			return r.Err()
		default:
			c.Reply.Null()
		}
	}
	return nil
}

func (c *Call) replyStreamState(s *value.Stream, morePairs int) {
	c.Reply.Map(7 + morePairs)
	c.namedInt("length", s.Len)
	// Clients expect both names, though the nodes are in no radix tree.
	c.namedInt("radix-tree-keys", s.Nodes())
	c.namedInt("radix-tree-nodes", s.Nodes())
	c.namedID("last-generated-id", s.LastID)
	c.namedID("max-deleted-entry-id", s.MaxDeletedID)
	c.namedInt("entries-added", s.EntriesAdded)
	c.namedID("recorded-first-entry-id", s.First)
}

func (c *Call) replyFullStream(s *value.Stream, limit int64) error {
	c.Reply.BulkString("entries")
	if err := c.replyEntries(s, s.First, s.Top, false, limit); err != nil {
		return err
	}
	c.Reply.BulkString("groups")
	return c.replyGroups(s, func(g *value.StreamGroup, consumers, pending int64) error {
		c.startNamedMap(7, g.Name)
		c.replyGroupProgress(s, g)
		if err := c.replyPendingList(s, g, nil, pending, limit); err != nil {
			return err
		}
		c.Reply.BulkString("consumers")
		c.Reply.Array(int(consumers))
		return c.eachConsumer(s, g, func(consumer *value.StreamConsumer, pending int64) error {
			c.startNamedMap(5, consumer.Name)
			c.namedInt("seen-time", consumer.SeenAt)
			c.namedInt("active-time", consumer.ActiveAt)
			return c.replyPendingList(s, g, consumer, pending, limit)
		})
	})
}

// replyPendingList shows a consumer's list, or the group's if that is nil.
func (c *Call) replyPendingList(s *value.Stream, g *value.StreamGroup, consumer *value.StreamConsumer, length, limit int64) error {
	left := min(length, limit)
	c.namedInt("pel-count", length)
	c.Reply.BulkString("pending")
	c.Reply.Array(int(left))
	return s.EachPending(g, consumer, value.StreamID{}, func(p value.Pending) (bool, error) {
		if left--; consumer == nil {
			return left > 0, c.replyPending(s, g, &p, p.DeliveredAt)
		}
		c.Reply.Array(3)
		c.replyID(p.ID)
		c.Reply.Int(p.DeliveredAt)
		c.Reply.Int(p.Deliveries)
		return left > 0, c.stream()
	})
}

// replyGroups replies with an array that has an element for each group.
func (c *Call) replyGroups(s *value.Stream, reply func(g *value.StreamGroup, consumers, pending int64) error) error {
	groups, err := s.GroupCount()
	if err != nil {
		return err
	}
	c.Reply.Array(int(groups))
	for g, err := range s.Groups() {
		var consumers, pending int64
		if err == nil {
			consumers, err = s.ConsumerCount(&g)
		}
		if err == nil {
			pending, err = s.PendingCount(&g, nil)
		}
		if err == nil {
			err = reply(&g, consumers, pending)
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

func (c *Call) replyGroupProgress(s *value.Stream, g *value.StreamGroup) {
	c.namedID("last-delivered-id", g.LastID)
	c.namedCount("entries-read", g.EntriesRead, g.EntriesRead != value.UnknownCount)
	lag, known := s.Lag(g)
	c.namedCount("lag", lag, known)
}

func xinfoGroups(c *Call) error {
	s, err := c.openDescribedStream()
	if err != nil {
		return err
	}
	return c.replyGroups(&s, func(g *value.StreamGroup, consumers, pending int64) error {
		c.startNamedMap(6, g.Name)
		c.namedInt("consumers", consumers)
		c.namedInt("pending", pending)
		c.replyGroupProgress(&s, g)
		return nil
	})
}

func xinfoConsumers(c *Call) error {
	var g groupCall
	if err := c.openSubcommandGroup(&g, errNoSuchKey); err != nil {
		return err
	}
	now := c.Session.Now()
	consumers, err := g.stream.ConsumerCount(&g.group)
	if err != nil {
		return err
	}
	c.Reply.Array(int(consumers))
	return c.eachConsumer(&g.stream, &g.group, func(consumer *value.StreamConsumer, pending int64) error {
		inactive := int64(-1)
		if consumer.ActiveAt >= 0 {
			inactive = max(now-consumer.ActiveAt, 0)
		}
		c.startNamedMap(4, consumer.Name)
		c.namedInt("pending", pending)
		c.namedInt("idle", max(now-consumer.SeenAt, 0))
		c.namedInt("inactive", inactive)
		return nil
	})
}
