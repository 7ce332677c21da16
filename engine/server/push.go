package server

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A push is output that answers no request. It waits in the connection's outbox until the
// connection's goroutine comes to the end of a reply or, if that is not serving, until
// the courier does.
type outbox struct {
	waiting atomic.Int64 // bytes, in the queue and set aside

	mu        sync.Mutex
	queue     *messageQueue // nil if empty
	scheduled bool          // it is on the courier's list
	closed    bool

	// moving is held while messages are taken out, and guards those that were set aside
	// on disk during a long command. They are older than the queue's.
	moving    sync.Mutex
	aside     vfs.File
	asideSize int64
}

type messageQueue struct {
	messages []*message
	size     int64
}

// push sends a copy of a whole RESP value to the client: between two replies, and after
// those of the commands that have run. Any goroutine may call it, under any lock: it waits
// neither for the client nor for the disk. A RESP3 push is an array for a RESP2 client.
func (c *conn) push(encoded []byte) {
	m := c.server.courier.newMessage()
	m.Buf = append(m.Buf, encoded...)
	c.server.courier.post(m, c)
}

// resp3 tells any goroutine the protocol version as of the last finished command.
func (c *conn) resp3() bool { return c.speaksRESP3.Load() }

// accept queues a message, unless the connection is ending or must end over it.
func (c *conn) accept(m *message, crowded bool) bool {
	o, size := &c.outbox, int64(len(m.Buf))
	limit, why := c.outputLimit(c.server.config.Current()), ""
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.closed || c.killed.Load():
		return false
	case limit.Hard > 0 && c.backlog()+size >= limit.Hard:
		why = "Closing a client that passed client-output-buffer-limit"
	case crowded && o.queue != nil && c.server.courier.isTooMuch(o.queue):
		why = "Closing a client whose pushes come faster than the socket and the disk take them"
	}
	if why != "" {
		if !c.killed.Swap(true) {
			go c.closeForOutput(why, limit) // it takes locks that the caller may hold
		}
		return false
	}
	if o.queue == nil {
		o.queue = c.server.courier.queues.Get().(*messageQueue)
	}
	o.queue.messages = append(o.queue.messages, m)
	o.queue.size += size
	o.waiting.Add(size)
	c.schedule()
	return true
}

// schedule needs outbox.mu.
func (c *conn) schedule() {
	if !c.outbox.scheduled {
		c.outbox.scheduled = true
		c.server.courier.add(c)
	}
}

// releaseOutput lets the courier write, and calls it for what came meanwhile.
func (c *conn) releaseOutput() {
	c.output.Unlock()
	if o := &c.outbox; o.waiting.Load() > 0 {
		o.mu.Lock()
		defer o.mu.Unlock()
		c.schedule()
	}
}

// addPushes puts the waiting pushes behind the replies so far, which must be whole.
// It is for the connection's goroutine, with no lock of the engine held.
func (c *conn) addPushes() error {
	if resp3 := c.call.Reply.RESP3; resp3 != c.resp3() {
		c.speaksRESP3.Store(resp3)
	}
	if c.outbox.waiting.Load() == 0 {
		return nil
	}
	return c.appendPushes()
}

func (c *conn) appendPushes() error {
	reply := &c.call.Reply
	// A slow client must not hold messages that have been taken out, so nothing here waits for it.
	return c.takePushes(func(p []byte) error {
		if reply.Buf = append(reply.Buf, p...); len(reply.Buf) < chunkSize {
			return nil
		}
		return c.flushWith(c.startSpool)
	})
}

// deliver is the courier's visit. It counts its writes in sent.
func (c *conn) deliver(sent *traffic) {
	o := &c.outbox
	o.mu.Lock()
	o.scheduled = false
	long := o.queue != nil && (o.queue.size >= chunkSize || c.server.courier.held.Load() > publishersWaitAbove)
	o.mu.Unlock()

	var err error
	if c.output.TryLock() {
		defer c.output.Unlock()
		err = c.takePushes(func(p []byte) error {
			sent.writes++
			sent.bytesOut += int64(len(p))
			return c.offer(p)
		})
	} else if long {
		err = c.setPushesAside()
	}
	if err != nil {
		c.kill()
	}
}

// takePushes empties the outbox into write, a chunk at a time.
func (c *conn) takePushes(write func([]byte) error) error {
	o := &c.outbox
	o.moving.Lock()
	defer o.moving.Unlock()
	buffer := c.server.chunks.Get().(*chunk)
	defer c.server.chunks.Put(buffer)
	take := func(p []byte) error {
		o.waiting.Add(-int64(len(p)))
		if c.killed.Load() { // there may be a gap before p
			return errKilled
		}
		return write(p)
	}
	if o.aside != nil {
		defer o.closeAside()
		for from := io.NewSectionReader(o.aside, 0, o.asideSize); o.asideSize > 0; {
			n, err := io.ReadFull(from, buffer[:min(o.asideSize, chunkSize)])
			if err != nil {
				return c.spoolFailed(err)
			}
			o.asideSize -= int64(n)
			if err := take(buffer[:n]); err != nil {
				return err
			}
		}
	}
	return c.takeQueue(buffer, take)
}

// takeQueue needs outbox.moving.
func (c *conn) takeQueue(buffer *chunk, write func([]byte) error) error {
	queue := c.outbox.takeQueue()
	if queue == nil {
		return nil
	}
	defer c.server.courier.release(queue)
	used, resp3 := 0, c.resp3()
	for _, m := range queue.messages {
		for rest := m.Buf; len(rest) > 0; {
			if used == chunkSize {
				if err := write(buffer[:]); err != nil {
					return err
				}
				used = 0
			}
			n := copy(buffer[used:], rest)
			if !resp3 && len(rest) == len(m.Buf) && rest[0] == '>' {
				buffer[used] = '*'
			}
			used, rest = used+n, rest[n:]
		}
	}
	return write(buffer[:used])
}

func (o *outbox) takeQueue() *messageQueue {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queue
	o.queue = nil
	return queue
}

// setPushesAside frees the memory of pushes that have to wait for the end of a reply.
func (c *conn) setPushesAside() error {
	o := &c.outbox
	o.moving.Lock()
	defer o.moving.Unlock()
	buffer := c.server.chunks.Get().(*chunk)
	defer c.server.chunks.Put(buffer)
	err := c.takeQueue(buffer, func(p []byte) (err error) {
		if err := c.checkRoomOnDisk(0); err != nil {
			return err
		}
		if o.aside == nil {
			if o.aside, err = c.server.engine.OpenTemp(); err != nil {
				return c.spoolFailed(err)
			}
		}
		if _, err := o.aside.Write(p); err != nil {
			return c.spoolFailed(err)
		}
		o.asideSize += int64(len(p))
		return nil
	})
	if err != nil {
		c.killed.Store(true) // before anyone takes what follows the gap
	}
	return err
}

func (o *outbox) closeAside() {
	if o.aside != nil {
		o.aside.Close()
		o.aside, o.asideSize = nil, 0
	}
}

// closeOutbox drops the pushes of a connection that is ending, and refuses more.
func (c *conn) closeOutbox() {
	o := &c.outbox
	o.moving.Lock()
	defer o.moving.Unlock()
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	if queue := o.takeQueue(); queue != nil {
		c.server.courier.release(queue)
	}
	o.closeAside()
	o.waiting.Store(0)
}
