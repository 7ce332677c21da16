package server

import (
	"runtime"
	"sync"
	"sync/atomic"

	"terrace/codec"
)

// Bounds on the memory of all waiting pushes. The courier frees it as fast as sockets and
// the disk take it, whatever the clients do. PUBLISH and new requests wait for that;
// other sources of pushes cannot, and so there is a point at which receivers are dropped.
const (
	publishersWaitAbove = 1 << 20
	allWaitAbove        = 4 << 20
	dropLongQueuesAbove = 12 << 20
	dropAnyQueueAbove   = 20 << 20

	// One huge message is like one huge request: it passes, and counts only this much.
	maxMessageCost  = 2 << 20
	messageOverhead = 64
	queueEntryCost  = 16

	maxKeptMessage = 4 << 10
	maxKeptQueue   = 1024
)

// A message is an encoded push, shared by the outboxes of its receivers.
type message struct {
	codec.Reply
	holders atomic.Int32
}

func (m *message) cost() int64 { return int64(min(cap(m.Buf), maxMessageCost) + messageOverhead) }

// The courier writes pushes to the connections that are not being served. It never waits
// for a client. Pushes that come during one round share a write in the next.
type courier struct {
	server           *Server
	held             atomic.Int64 // the memory of messages and queues
	messages, queues sync.Pool

	mu         sync.Mutex
	due, spare []*conn
	running    bool
	roundEnded sync.Cond
}

func (k *courier) init(s *Server) {
	k.server, k.roundEnded.L = s, &k.mu
	k.messages.New = func() any { return &message{Reply: codec.Reply{RESP3: true}} }
	k.queues.New = func() any { return new(messageQueue) }
}

// newMessage returns an empty message, to be filled and posted.
func (k *courier) newMessage() *message { return k.messages.Get().(*message) }

// post hands a message over to its receivers, and counts those that are not being closed.
func (k *courier) post(m *message, receivers ...*conn) (accepted int) {
	entries := int64(len(receivers))
	m.holders.Store(int32(entries) + 1)
	crowded := k.held.Add(m.cost()+entries*queueEntryCost) > dropLongQueuesAbove
	refused := int32(0)
	for _, c := range receivers {
		if !c.accept(m, crowded) {
			refused++
		}
	}
	if freed := k.letGo(m, refused+1) + int64(refused)*queueEntryCost; freed > 0 {
		k.held.Add(-freed)
	}
	return len(receivers) - int(refused)
}

// isTooMuch decides, when memory is short, whether a queue costs its client the connection.
func (k *courier) isTooMuch(queue *messageQueue) bool {
	return queue.size > publishersWaitAbove || k.held.Load() > dropAnyQueueAbove
}

func (k *courier) letGo(m *message, holders int32) (freed int64) {
	if m.holders.Add(-holders) > 0 {
		return 0
	}
	freed = m.cost()
	if cap(m.Buf) <= maxKeptMessage {
		m.Buf = m.Buf[:0]
		k.messages.Put(m)
	}
	return freed
}

// release ends the life of a queue that has been taken from its outbox.
func (k *courier) release(queue *messageQueue) {
	freed := int64(len(queue.messages)) * queueEntryCost
	for _, m := range queue.messages {
		freed += k.letGo(m, 1)
	}
	k.held.Add(-freed)
	if cap(queue.messages) <= maxKeptQueue {
		clear(queue.messages)
		queue.messages, queue.size = queue.messages[:0], 0
		k.queues.Put(queue)
	}
}

// add puts a connection on the list for the next round.
func (k *courier) add(c *conn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.due = append(k.due, c)
	if !k.running {
		k.running = true
		go k.run()
	}
}

func (k *courier) run() {
	for {
		runtime.Gosched() // so that the publishers that are ready join this round
		round := k.nextRound()
		if round == nil {
			return
		}
		var sent traffic
		for _, c := range round {
			c.deliver(&sent)
		}
		clear(round)
		k.spare = round[:0]
		k.server.mu.Lock()
		k.server.stats.offset.add(sent)
		k.server.mu.Unlock()
	}
}

// nextRound returns nil if the courier is to stop.
func (k *courier) nextRound() (round []*conn) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.roundEnded.Broadcast()
	if k.running = len(k.due) > 0; k.running {
		round, k.due = k.due, k.spare
	}
	return round
}

// keepBelow waits while pushes hold more memory than that, and the courier is at work on them.
func (k *courier) keepBelow(bytes int64) {
	if k.held.Load() <= bytes {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for k.running && k.held.Load() > bytes {
		k.roundEnded.Wait()
	}
}
