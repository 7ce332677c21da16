package server

import (
	"slices"

	"terrace/codec"
	"terrace/engine/command"
)

func pubsubCommands() []command.Command {
	const (
		always    = command.PubSub | command.Loading | command.Stale
		subscribe = always | command.NoScript
		publish   = always | command.Fast | command.MayReplicate
	)
	return []command.Command{
		{Name: "subscribe", Arity: -2, Flags: subscribe, Group: "pubsub", Run: channelTopic.subscribe,
			Syntax: "channel [channel ...]", Summary: "Receive the messages of the channels."},
		{Name: "psubscribe", Arity: -2, Flags: subscribe, Group: "pubsub", Run: patternTopic.subscribe,
			Syntax: "pattern [pattern ...]", Summary: "Receive the messages of the channels whose names match."},
		{Name: "ssubscribe", Arity: -2, Flags: subscribe, Group: "pubsub", Run: shardTopic.subscribe,
			Syntax: "shardchannel [shardchannel ...]", Summary: "Receive the messages of the shard channels."},
		{Name: "unsubscribe", Arity: -1, Flags: subscribe, Group: "pubsub", Run: channelTopic.unsubscribe,
			Syntax: "[channel [channel ...]]", Summary: "Leave the channels, or all of them."},
		{Name: "punsubscribe", Arity: -1, Flags: subscribe, Group: "pubsub", Run: patternTopic.unsubscribe,
			Syntax: "[pattern [pattern ...]]", Summary: "Leave the patterns, or all of them."},
		{Name: "sunsubscribe", Arity: -1, Flags: subscribe, Group: "pubsub", Run: shardTopic.unsubscribe,
			Syntax: "[shardchannel [shardchannel ...]]", Summary: "Leave the shard channels, or all of them."},
		{Name: "publish", Arity: 3, Flags: publish, Group: "pubsub", Run: channelTopic.publish,
			Syntax: "channel message", Summary: "Send a message to a channel's subscribers, and count them."},
		{Name: "spublish", Arity: 3, Flags: publish, Group: "pubsub", Run: shardTopic.publish,
			Syntax: "shardchannel message", Summary: "Send a message to a shard channel's subscribers, and count them."},
		{Name: "pubsub", Arity: -2, Group: "pubsub", Summary: "Inspect the subscriptions.",
			Subcommands: []command.Command{
				{Name: "channels", Arity: -2, Flags: always, Run: channelTopic.list,
					Syntax: "[pattern]", Summary: "List the channels that have subscribers."},
				{Name: "numsub", Arity: -2, Flags: always, Run: channelTopic.countSubscribers,
					Syntax: "[channel [channel ...]]", Summary: "Count each channel's subscribers, without those by pattern."},
				{Name: "numpat", Arity: 2, Flags: always, Run: countPatterns,
					Summary: "Count the different patterns that are subscribed to."},
				{Name: "shardchannels", Arity: -2, Flags: always, Run: shardTopic.list,
					Syntax: "[pattern]", Summary: "List the shard channels that have subscribers."},
				{Name: "shardnumsub", Arity: -2, Flags: always, Run: shardTopic.countSubscribers,
					Syntax: "[shardchannel [shardchannel ...]]", Summary: "Count each shard channel's subscribers."},
			}},
	}
}

// SUBSCRIBE, PSUBSCRIBE and SSUBSCRIBE name [name ...]
func (kind topicKind) subscribe(call *command.Call) error {
	if kind == shardTopic && !call.CanWait() {
		return command.Error("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client")
	}
	c := connOf(call)
	memory := c.topics.memory.Load()
	for _, name := range call.Args[1:] {
		memory += subscriptionCost(len(name))
	}
	if memory > c.server.config.Current().MaxMemory/4 {
		return command.Error("OOM the subscriptions of one client would pass a quarter of 'maxmemory'; use fewer, or raise it.")
	}
	c.changeSubscriptions(call, func(h *hub, r *codec.Reply) {
		for _, name := range call.Args[1:] {
			h.join(c, kind, string(name))
			c.confirm(r, kind, topicWords[kind].subscribe, func() { r.Bulk(name) })
		}
	})
	return nil
}

// UNSUBSCRIBE, PUNSUBSCRIBE and SUNSUBSCRIBE [name [name ...]]
func (kind topicKind) unsubscribe(call *command.Call) error {
	c, word := connOf(call), topicWords[kind].unsubscribe
	c.changeSubscriptions(call, func(h *hub, r *codec.Reply) {
		names := asStrings(call.Args[1:])
		if len(names) == 0 {
			names = c.topics.names(kind)
		}
		for _, name := range names {
			h.leave(c, kind, name)
			c.confirm(r, kind, word, func() { r.BulkString(name) })
		}
		if len(names) == 0 {
			c.confirm(r, kind, word, r.Null)
		}
	})
	return nil
}

// changeSubscriptions runs change under the hub's lock. Its confirmations go the way of the
// messages, which puts them at the exact place where those begin or end; but in a
// transaction they are a part of EXEC's reply.
func (c *conn) changeSubscriptions(call *command.Call, change func(*hub, *codec.Reply)) {
	h := &c.server.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if call.CanWait() {
		confirmations := codec.Reply{RESP3: call.Reply.RESP3}
		change(h, &confirmations)
		c.push(confirmations.Buf)
	} else {
		change(h, &call.Reply)
	}
	call.Subscribed = c.subscribed()
}

// resetSubscriptions ends them all, and puts the last pushes ahead of RESET's reply.
func (c *conn) resetSubscriptions() {
	c.server.hub.drop(c)
	c.call.Subscribed = false
	if c.appendPushes() != nil {
		c.kill()
	}
}

// permitSubscriber refuses what a RESP2 subscriber could not tell from a message.
func permitSubscriber(cmd *command.Command) error {
	switch cmd.Name {
	case "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe", "ping", "quit", "reset":
		return nil
	}
	return command.Error("ERR Can't execute '" + cmd.Name +
		"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
}

func (c *conn) confirm(r *codec.Reply, kind topicKind, word string, writeName func()) {
	r.Push(3)
	r.BulkString(word)
	writeName()
	if places := &c.topics.places; kind == shardTopic {
		r.Int(int64(len(places[shardTopic])))
	} else {
		r.Int(int64(len(places[channelTopic]) + len(places[patternTopic])))
	}
}

// PUBLISH and SPUBLISH channel message
func (kind topicKind) publish(call *command.Call) error {
	s, bound := connOf(call).server, int64(publishersWaitAbove)
	if !call.CanWait() {
		// Under locks, a wait for the disk is the last resort. The courier takes none of the engine's.
		bound = allWaitAbove
	}
	if s.courier.held.Load() > bound {
		_ = call.Untimed(func() error {
			s.courier.keepBelow(bound)
			return nil
		})
	}
	call.Reply.Int(int64(s.broadcastIn(kind, call.Args[1], call.Args[2])))
	return nil
}

// PUBSUB CHANNELS and SHARDCHANNELS [pattern]
func (kind topicKind) list(call *command.Call) error {
	patterns := call.Args[2:]
	if len(patterns) > 1 {
		return call.BadSubcommandOptions()
	}
	var names []string
	h := &connOf(call).server.hub
	h.mu.Lock()
	for name, t := range h.topics[kind] {
		if len(patterns) == 0 || codec.Match(patterns[0], t.name, false) {
			names = append(names, name)
		}
	}
	h.mu.Unlock()
	slices.Sort(names)
	call.Reply.Array(len(names))
	for _, name := range names {
		call.Reply.BulkString(name)
	}
	return nil
}

// PUBSUB NUMSUB and SHARDNUMSUB [channel [channel ...]]
func (kind topicKind) countSubscribers(call *command.Call) error {
	h, names := &connOf(call).server.hub, call.Args[2:]
	h.mu.Lock()
	defer h.mu.Unlock()
	call.Reply.Array(2 * len(names))
	for _, name := range names {
		subscribers := 0
		if t := h.topics[kind][string(name)]; t != nil {
			subscribers = len(t.subscribers)
		}
		call.Reply.Bulk(name)
		call.Reply.Int(int64(subscribers))
	}
	return nil
}

// PUBSUB NUMPAT
func countPatterns(call *command.Call) error {
	call.Reply.Int(int64(connOf(call).server.hub.sizes()[patternTopic]))
	return nil
}
