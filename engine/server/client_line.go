package server

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// describe writes the connection's line of CLIENT LIST: Redis's fields, and then Valkey's totals.
func (c *conn) describe(out *strings.Builder, now time.Time) {
	c.mu.Lock()
	s, idle := c.status, now.Sub(c.watch.lastActive)
	if c.running.Load() || c.progress() != c.watch.progress {
		idle = 0
	}
	c.mu.Unlock()

	backlog, events := c.backlog(), "r"
	if backlog > 0 {
		events = "rw"
	}
	last, queued := "NULL", -1
	if s.last != nil {
		last = s.last.Name
	}
	if s.transaction.Open {
		queued = s.transaction.Queued
	}
	tracking, redirect := c.trackingStatus()
	subscriptions := c.subscriptionCounts()
	fmt.Fprintf(out, "id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d ",
		c.id, c.addr(), c.localAddr(), c.fd, s.name, seconds(now.Sub(c.created)), seconds(idle), c.flags(&s, tracking), s.db)
	fmt.Fprintf(out, "sub=%d psub=%d ssub=%d multi=%d watch=%d ",
		subscriptions[channelTopic], subscriptions[patternTopic], subscriptions[shardTopic], queued, s.transaction.Watched)
	fmt.Fprintf(out, "qbuf=%d qbuf-free=%d argv-mem=%d multi-mem=%d ", s.input-s.parsed, s.inputCap-s.input, s.parsed, s.transaction.Bytes)
	fmt.Fprintf(out, "rbs=%d rbp=%[1]d obl=%d oll=%d omem=%d tot-mem=%d events=%s ",
		s.outputCap, max(0, c.unsent.Load()-c.sent.Load()), c.outbox.length(), backlog, c.memory(), events)
	fmt.Fprintf(out, "cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s ",
		last, c.userName(), redirect, protocolVersion(s.resp3), s.libName, s.libVersion)
	fmt.Fprintf(out, "tot-net-in=%d tot-net-out=%d tot-cmds=%d\n", s.bytesIn, s.bytesOut, s.commands)
}

// flags are in Redis's order.
func (c *conn) flags(s *status, tracking string) string {
	var flags string
	add := func(letters string, set bool) {
		if set {
			flags += letters
		}
	}
	add("O", c.monitoring.Load())
	add("P", c.subscribed())
	add("x", s.transaction.Open)
	add("b", c.blocked.Load())
	flags += tracking
	add("d", s.tripwire != nil && s.tripwire.Load())
	add("U", c.overUnixSocket())
	add("e", c.noEvict.Load())
	add("T", s.noTouch)
	return cmp.Or(flags, "N")
}

func (c *conn) subscriptionCounts() (counts [topicKinds]int) {
	if c.subscribed() {
		c.server.hub.mu.Lock()
		defer c.server.hub.mu.Unlock()
		for kind, names := range c.topics.places {
			counts[kind] = len(names)
		}
	}
	return counts
}

// length counts the pushes that wait in memory.
func (o *outbox) length() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queue == nil {
		return 0
	}
	return len(o.queue.messages)
}
