package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"terrace/codec"
	"terrace/engine/acl"
	"terrace/engine/command"
	"terrace/engine/config"
)

const (
	// maxBatch bounds the parsed requests that are held at once.
	maxBatch = 512
	// lingerTime is how long a closing connection waits for its client to stop sending.
	lingerTime = 500 * time.Millisecond
)

// conn is one client's connection.
type conn struct {
	// Fixed before serve starts.
	server  *Server
	id      int64
	socket  net.Conn
	raw     syscall.RawConn
	fd      int // valid until serve returns: no one else closes the socket
	created time.Time
	tunnel  *tunnel // nil without TLS

	// Owned by the connection's goroutine.
	call         command.Call
	parser       codec.Parser
	work         *workspace    // nil while there is no input in hand
	leftover     []byte        // the start of a request, while there is no workspace
	turn         chan struct{} // the turns of which it has one, or nil
	traffic      traffic
	tally        tally
	hasPaused    bool // its command has run CLIENT PAUSE
	queuedWriter bool // its transaction has a script that may write, or the like
	maxRequest   int64
	loggedIn     bool // by AUTH, or by connecting when there was no password
	askedToStop  bool
	checkedKeys  [][]byte // scratch for the user's checks

	// output is held from the start of a pipeline until its replies have left, so that
	// pushes come neither inside them nor ahead of them. The courier only tries it.
	output sync.Mutex
	spool  *spool // nil unless output is queued on disk
	outbox outbox
	topics subscriber

	tracking trackingState

	transactionMemory atomic.Int64
	noEvict           atomic.Bool

	seated       atomic.Bool
	speaksRESP3  atomic.Bool
	account      atomic.Pointer[acl.Account]
	killed       atomic.Bool
	monitoring   atomic.Bool
	writing      atomic.Bool // see pause.go
	paused       atomic.Bool
	running      atomic.Bool // in a command, which does not count as being idle
	blocked      atomic.Bool
	timed        atomic.Bool  // the latest wait has a timeout
	interruption chan error   // ends the wait of a blocked command
	unsent       atomic.Int64 // replies that the socket had no room for
	sent         atomic.Int64 // the part of those that it has since taken

	mu     sync.Mutex
	status status
	watch  watch
}

func newConn(s *Server, socket net.Conn, cfg *config.Config) (*conn, error) {
	sc, ok := socket.(syscall.Conn)
	if !ok {
		return nil, fmt.Errorf("a %T has no file descriptor", socket)
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &conn{server: s, socket: socket, raw: raw, created: s.now()}
	c.logOut()
	if err := raw.Control(func(fd uintptr) { c.fd = int(fd) }); err != nil {
		return nil, err
	}
	if tcp, ok := socket.(*net.TCPConn); ok {
		// As in Redis, a dead peer is noticed after twice the setting. This
		// fails only for a client that is gone already.
		idle := time.Duration(cfg.TCPKeepAlive) * time.Second
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{
			Enable: idle > 0, Idle: idle, Interval: max(idle/3, time.Second), Count: 3,
		})
	}
	c.call = command.Call{Session: s.engine.NewSession(), Client: c, Host: c, Flush: c.flush, Wait: c.wait, Between: c.addPushes}
	c.interruption = make(chan error, 1)
	c.watch.lastActive = c.created
	return c, nil
}

// connOf returns the connection that a command came from.
func connOf(call *command.Call) *conn { return call.Client.(*conn) }

// start is the life of a connection up to its first stay in the lobby.
func (c *conn) start() {
	if c.tunnel != nil && !c.shakeHands() {
		c.end()
		return
	}
	c.serve()
}

// serve returns when the connection has ended, or has gone to the lobby.
func (c *conn) serve() {
	for !c.killed.Load() {
		goesOn := true
		// All the serving happens inside one Read: a new one would forget that the
		// socket had become readable. The only deadlines are those of wake and kill.
		err := c.raw.Read(func(uintptr) bool {
			goesOn = c.onReadable()
			return !goesOn || !c.takeSeat()
		})
		woken := errors.Is(err, os.ErrDeadlineExceeded)
		if !goesOn || err != nil && (!woken || c.socket.SetReadDeadline(time.Time{}) != nil) {
			break
		}
		if c.seated.Load() || !hasLobby {
			continue
		}
		if c.park() {
			return
		}
		break
	}
	c.end()
}

func (c *conn) end() {
	defer c.server.serving.Done()
	defer c.server.unregister(c)
	c.leaveSeat()
	c.call.Discard()
	if c.work != nil {
		c.work.consume(len(c.work.in), 0)
		c.call.Reply.Buf = c.call.Reply.Buf[:0]
		c.rest(false)
	}
	c.server.hub.drop(c)
	c.leaveTracking()
	c.setMonitoring(false)
	c.publish(false)
	c.output.Lock() // for good
	c.closeOutbox()
	c.finish()
}

// onReadable serves the input that has arrived. It reports whether the connection goes on.
//
// A read that leaves room in the buffer has emptied the socket, and new input
// will wake us, so no second read is spent on hearing EAGAIN. The exception is
// a close that arrived with the last input; housekeeping looks out for that.
func (c *conn) onReadable() bool {
	for {
		c.begin()
		room := c.work.room(c.parser.Want())
		n, err := c.read(room)
		switch {
		case n > 0:
		case errors.Is(err, syscall.EAGAIN):
			c.rest(false)
			return true
		case errors.Is(err, syscall.EINTR):
			c.rest(false)
			continue
		default:
			return false
		}
		c.work.in = c.work.in[:len(c.work.in)+n]
		c.traffic.reads++
		c.traffic.bytesIn += int64(n)
		if c.killed.Load() || !c.serveInput() || errors.Is(err, io.EOF) {
			return false
		}
		if n < len(room) {
			c.rest(c.tunnel == nil)
			return true
		}
		// A client that never stops sending must keep neither its turn nor the processor.
		if c.othersWait() {
			c.rest(false)
		}
		runtime.Gosched()
	}
}

// read never waits. Over TLS, it can return the last input together with io.EOF.
func (c *conn) read(p []byte) (int, error) {
	if c.tunnel != nil {
		return c.tunnel.open(p)
	}
	return socketRead(c.fd, p)
}

// serveInput runs the whole requests in the input buffer and sends their
// replies. It reports whether the connection goes on.
func (c *conn) serveInput() bool {
	c.running.Store(true)
	c.server.courier.keepBelow(allWaitAbove)
	c.output.Lock()
	defer c.releaseOutput()
	if c.addPushes() != nil {
		return false
	}
	w, used := c.work, 0
	for more := true; more && !c.call.Closing; {
		n, full, err := c.parse(w.in[used:])
		used, more, w.parsed = used+n, full, used+n
		if c.server.table.Run(&c.call, w.requests) != nil {
			return false
		}
		switch {
		case c.call.Closing && c.call.Last == nil: // the table's answer to POST and Host:
			c.server.warnOfHTTP(c)
		case !c.call.Closing && err != nil:
			c.reject(err)
		}
	}
	// Before the write, which may block: a big request is not needed for it.
	w.consume(used, c.parser.Want())
	if t := c.call.Transaction(); t.Bytes+t.WatchBytes != c.transactionMemory.Load() {
		c.transactionMemory.Store(t.Bytes + t.WatchBytes)
	}
	return c.flush() == nil && !c.call.Closing
}

// parse fills the workspace with the requests at the start of in. full says
// that it stopped at a full batch; err concerns the request after the batch.
func (c *conn) parse(in []byte) (used int, full bool, err error) {
	c.applySettings()
	limit := maxBatch
	if c.parser.Unauthenticated {
		limit = 1 // it may be the AUTH that lifts the small limits for the next
	}

	args, requests := c.work.args[:0], c.work.requests[:0]
	for used < len(in) && len(requests) < limit {
		first, n := len(args), 0
		args, n, err = c.parser.Parse(in[used:], args)
		// An incomplete request is as long as all the rest.
		if err == nil && int64(cmp.Or(n, len(in)-used)) > c.maxRequest {
			err = errRequestTooLong
		}
		if n == 0 || err != nil {
			break
		}
		used += n
		requests = append(requests, args[first:len(args):len(args)])
	}
	c.work.args, c.work.requests = args, requests
	return used, len(requests) == limit, err
}

// applySettings brings the connection in line with the current settings.
func (c *conn) applySettings() {
	cfg := c.server.config.Current()
	c.call.Authenticated = c.authenticated()
	c.parser.Unauthenticated = !c.call.Authenticated
	c.call.MaxBulk, c.parser.MaxBulk = cfg.ProtoMaxBulkLen, cfg.ProtoMaxBulkLen
	c.call.TimeEach = uint64(cfg.SlowlogThreshold) < 1000 // microseconds; a negative one is off
	c.maxRequest = cfg.ClientQueryBufferLimit - c.call.Transaction().Bytes
}

var errRequestTooLong = errors.New("the request passes client-query-buffer-limit")

// reject ends the connection over input that cannot be taken as a request.
func (c *conn) reject(err error) {
	c.call.Closing = true
	if errors.Is(err, errRequestTooLong) {
		// Redis gives no reply to this.
		c.server.logger.Warn("Closing a client", "client", c.addr(), "error", err, "limit", c.maxRequest)
		c.server.count(&c.server.stats.queryLimitCloses)
		return
	}
	c.server.logger.Debug("Closing a client after a malformed request", "client", c.addr(), "error", err)
	c.call.Reply.Error("ERR " + err.Error())
	c.server.commands.countError("ERR " + err.Error())
}

func (s *Server) warnOfHTTP(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := s.now(); now.Sub(s.lastHTTPWarning) >= time.Minute {
		s.lastHTTPWarning = now
		s.logger.Warn("Closing a client that sent POST or Host: as a command; a web page may be trying to reach this server",
			"client", c.addr())
	}
}

// finish lets the last replies reach the client. Meanwhile it throws input away:
// the client may not read until it has sent everything, and closing a socket
// with unread input resets it, which loses the replies still on their way.
func (c *conn) finish() {
	if !c.askedToStop {
		c.endTLS()
	}
	if c.spool == nil && (c.askedToStop || !c.inputWaiting()) {
		return
	}
	inputEnded := make(chan struct{})
	go func() {
		defer close(inputEnded)
		if c.socket.SetReadDeadline(time.Time{}) == nil && !c.killed.Load() {
			_, _ = io.Copy(io.Discard, c.socket)
		}
	}()
	if c.spool != nil {
		<-c.spool.drained
	}
	if !c.askedToStop {
		_ = syscall.Shutdown(c.fd, syscall.SHUT_WR)
	}
	select {
	case <-inputEnded:
	case <-time.After(lingerTime):
	}
}

// inputWaiting reports whether the socket holds input that has not been read.
func (c *conn) inputWaiting() bool {
	n, _, _ := syscall.Recvfrom(c.fd, make([]byte, 1), syscall.MSG_PEEK)
	return n > 0
}

// kill ends the connection once its command in progress has finished. Any
// goroutine may call it. Whoever changes a deadline checks killed afterwards.
func (c *conn) kill() {
	c.killed.Store(true)
	_ = c.socket.SetDeadline(time.Unix(1, 0))
	c.interrupt(errKilled)
	c.server.lobby.resume(c.fd)
}

// wake makes a waiting connection try a read.
func (c *conn) wake() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

func (c *conn) overUnixSocket() bool { return c.socket.LocalAddr().Network() == "unix" }

// addr and localAddr name the two ends as CLIENT LIST does.
func (c *conn) addr() string {
	if c.overUnixSocket() {
		return c.localAddr()
	}
	return c.socket.RemoteAddr().String()
}

func (c *conn) localAddr() string {
	if c.overUnixSocket() {
		return c.socket.LocalAddr().String() + ":0"
	}
	return c.socket.LocalAddr().String()
}
