package server

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"terrace/codec"
)

// A topicKind is one of the three spaces of names that a client can subscribe in.
type topicKind int

const (
	channelTopic topicKind = iota
	patternTopic
	shardTopic
	topicKinds
)

// subscriptionOverhead is about what the maps spend on one subscription.
const subscriptionOverhead = 128

// The hub knows who subscribes to what. Messages are posted under its lock, so all
// subscribers see them in one order. It may be taken under the engine's locks.
type hub struct {
	subscriptions atomic.Int64

	mu     sync.Mutex
	topics [topicKinds]map[string]*topic
}

type topic struct {
	name        []byte
	subscribers []*conn
}

// subscriber is a connection's side of the hub, whose lock guards the maps.
type subscriber struct {
	places [topicKinds]map[string]int // its index among each topic's subscribers
	count  atomic.Int64
	memory atomic.Int64
}

// subscribed reports whether the connection has a subscription of any kind.
func (c *conn) subscribed() bool { return c.topics.count.Load() > 0 }

// subscriptions returns the names that the connection subscribes to, sorted.
func (c *conn) subscriptions() (channels, patterns, shards []string) {
	if !c.subscribed() {
		return nil, nil, nil
	}
	c.server.hub.mu.Lock()
	defer c.server.hub.mu.Unlock()
	return c.topics.names(channelTopic), c.topics.names(patternTopic), c.topics.names(shardTopic)
}

func (s *subscriber) names(kind topicKind) []string { return slices.Sorted(maps.Keys(s.places[kind])) }

// join needs h.mu.
func (h *hub) join(c *conn, kind topicKind, name string) {
	places := &c.topics.places[kind]
	if _, joined := (*places)[name]; joined {
		return
	}
	if *places == nil {
		*places = make(map[string]int)
	}
	if h.topics[kind] == nil {
		h.topics[kind] = make(map[string]*topic)
	}
	t := h.topics[kind][name]
	if t == nil {
		t = &topic{name: []byte(name)}
		h.topics[kind][name] = t
	}
	(*places)[name] = len(t.subscribers)
	t.subscribers = append(t.subscribers, c)
	h.count(c, name, 1)
}

// leave needs h.mu.
func (h *hub) leave(c *conn, kind topicKind, name string) {
	place, joined := c.topics.places[kind][name]
	if !joined {
		return
	}
	t := h.topics[kind][name]
	last := len(t.subscribers) - 1
	t.subscribers[place] = t.subscribers[last]
	t.subscribers[place].topics.places[kind][name] = place
	if t.subscribers = slices.Delete(t.subscribers, last, last+1); last == 0 {
		deleteAndFree(&h.topics[kind], name)
	}
	deleteAndFree(&c.topics.places[kind], name)
	h.count(c, name, -1)
}

// deleteAndFree drops a map that runs empty, since maps never shrink.
func deleteAndFree[V any](m *map[string]V, name string) {
	if delete(*m, name); len(*m) == 0 {
		*m = nil
	}
}

func (h *hub) count(c *conn, name string, change int64) {
	h.subscriptions.Add(change)
	c.topics.count.Add(change)
	c.topics.memory.Add(change * subscriptionCost(len(name)))
}

func subscriptionCost(nameLen int) int64 { return int64(2*nameLen + subscriptionOverhead) }

// drop ends all of a connection's subscriptions, without a word to it.
func (h *hub) drop(c *conn) {
	if !c.subscribed() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for kind := range topicKinds {
		for name := range c.topics.places[kind] {
			h.leave(c, kind, name)
		}
	}
}

// sizes returns how many topics of each kind have a subscriber.
func (h *hub) sizes() (sizes [topicKinds]int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for kind, topics := range h.topics {
		sizes[kind] = len(topics)
	}
	return sizes
}

// broadcast is PUBLISH. Like push, it copies and never waits for a client or the disk.
func (s *Server) broadcast(channel, payload []byte) { s.broadcastIn(channelTopic, channel, payload) }

// broadcastIn returns the number of subscriptions that the message went to.
func (s *Server) broadcastIn(kind topicKind, channel, payload []byte) (receivers int) {
	h := &s.hub
	if h.subscriptions.Load() == 0 {
		return 0
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.topics[kind][string(channel)]; t != nil {
		receivers = s.postTo(t, topicWords[kind].message, channel, payload)
	}
	if kind == shardTopic {
		return receivers
	}
	for _, t := range h.topics[patternTopic] {
		if codec.Match(t.name, channel, false) {
			receivers += s.postTo(t, topicWords[patternTopic].message, t.name, channel, payload)
		}
	}
	return receivers
}

func (s *Server) postTo(t *topic, word string, parts ...[]byte) (receivers int) {
	m := s.courier.newMessage()
	m.Push(1 + len(parts))
	m.BulkString(word)
	for _, part := range parts {
		m.Bulk(part)
	}
	return s.courier.post(m, t.subscribers...)
}

// topicWords are the first elements of each kind's pushes.
var topicWords = [topicKinds]struct{ subscribe, unsubscribe, message string }{
	channelTopic: {"subscribe", "unsubscribe", "message"},
	patternTopic: {"psubscribe", "punsubscribe", "pmessage"},
	shardTopic:   {"ssubscribe", "sunsubscribe", "smessage"},
}
