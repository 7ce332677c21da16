package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"terrace/engine/config"
	"terrace/engine/tlsconfig"
)

const (
	handshakeTime = 10 * time.Second
	// Telling a client why it is refused takes a handshake, so few are told at once, and briefly.
	maxRefusals = 16
	refusalTime = time.Second
	// sealSize is how much is encrypted at once: with its records' overhead it fits a chunk.
	sealSize = 48 << 10
)

var errUnreadRecords = errors.New("the client asks for TLS messages that it does not read")

// A tlsListener accepts the sockets of clients that will begin with a handshake.
type tlsListener struct{ net.Listener }

// loadTLS reads the certificates for the handshakes to come.
func (s *Server) loadTLS(cfg *config.Config) error {
	if cfg.TLS.Port == 0 {
		return nil
	}
	loaded, err := tlsconfig.ForServer(cfg.TLS, s.now)
	if err == nil {
		s.tls.Store(loaded)
	}
	return err
}

// A tunnel is the socket as crypto/tls sees it. After the handshake it never waits: a read
// fails with EAGAIN, which crypto/tls takes as temporary, and a write only collects the
// records, which then go the way of any output, through the spool too.
type tunnel struct {
	net.Conn
	fd          int
	session     *tls.Conn
	established atomic.Bool

	mu      sync.Mutex
	records []byte // a read can add some, such as the answer to a key update
}

func newTunnel(socket net.Conn, fd int, settings *tls.Config) *tunnel {
	t := &tunnel{Conn: socket, fd: fd}
	t.session = tls.Server(t, settings)
	return t
}

func (t *tunnel) Read(p []byte) (int, error) {
	if !t.established.Load() {
		return t.Conn.Read(p)
	}
	n, err := socketRead(t.fd, p)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (t *tunnel) Write(p []byte) (int, error) {
	if !t.established.Load() {
		return t.Conn.Write(p)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.records) > 2*chunkSize {
		return 0, errUnreadRecords
	}
	t.records = append(t.records, p...)
	return len(p), nil
}

// SetWriteDeadline keeps crypto/tls's closing from cutting off a spool.
func (t *tunnel) SetWriteDeadline(time.Time) error { return nil }

// open decrypts until p is full or the socket is empty, as a read of the socket would.
func (t *tunnel) open(p []byte) (n int, err error) {
	for n < len(p) && (err == nil || errors.Is(err, syscall.EINTR)) {
		var more int
		more, err = t.session.Read(p[n:])
		n += more
	}
	if n > 0 && err != nil && !mustRetry(err) {
		return n, io.EOF
	}
	return n, err
}

// seal returns, in buffer, the records that are due after write.
func (t *tunnel) seal(buffer *chunk, write func() error) ([]byte, error) {
	t.mu.Lock()
	t.records = append(buffer[:0], t.records...)
	t.mu.Unlock()
	err := write()
	t.mu.Lock()
	defer t.mu.Unlock()
	records := t.records
	t.records = nil
	return records, err
}

// sendSealed is send for a TLS connection.
func (c *conn) sendSealed(p []byte, overflow func([]byte) error) error {
	buffer := c.server.chunks.Get().(*chunk)
	defer c.server.chunks.Put(buffer)
	for piece := range slices.Chunk(p, sealSize) {
		records, err := c.tunnel.seal(buffer, func() error {
			_, err := c.tunnel.session.Write(piece)
			return err
		})
		if err == nil {
			err = c.sendRaw(records, overflow)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// endTLS tells the client that the end is no accident, if that needs no wait.
func (c *conn) endTLS() {
	if c.tunnel == nil || !c.tunnel.established.Load() {
		return
	}
	buffer := c.server.chunks.Get().(*chunk)
	defer c.server.chunks.Put(buffer)
	if records, err := c.tunnel.seal(buffer, c.tunnel.session.CloseWrite); err == nil {
		_ = c.sendRaw(records, func([]byte) error { return nil })
	}
}

// shakeHands reports whether the connection can be served. Housekeeping ends a slow handshake.
func (c *conn) shakeHands() bool {
	c.output.Lock()
	defer c.releaseOutput()
	if err := c.tunnel.session.Handshake(); err != nil {
		c.server.logger.Debug("A TLS handshake failed", "client", c.addr(), "error", err)
		c.server.count(&c.server.stats.failedHandshakes)
		c.killed.Store(true)
		return false
	}
	c.tunnel.established.Store(true)
	if chain := c.tunnel.session.ConnectionState().PeerCertificates; len(chain) > 0 {
		c.logInByCertificate(chain[0])
	}
	return true
}

// logInByCertificate leaves the connection the default user's if no enabled user has the name.
func (c *conn) logInByCertificate(certificate *x509.Certificate) {
	var names []string
	switch c.server.config.Current().TLS.AuthClientsUser {
	case "cn":
		names = append(names, certificate.Subject.CommonName)
	case "uri":
		for _, uri := range certificate.URIs {
			names = append(names, uri.String())
		}
	}
	for _, name := range names {
		if account := c.server.users.Find(name); account != nil && name != "" && account.User().Enabled() {
			c.account.Store(account)
			if c.loggedIn = true; account.User().Deleted() { // by someone who could not yet see this client
				c.kill()
			}
			return
		}
	}
}

func (c *conn) inHandshake() bool { return c.tunnel != nil && !c.tunnel.established.Load() }

// refuseOverTLS closes the socket, after the reply if there is room for another handshake.
func (s *Server) refuseOverTLS(t *tunnel, reply string) {
	if s.beingRefused.Add(1) > maxRefusals {
		s.beingRefused.Add(-1)
		t.Close()
		return
	}
	s.serving.Go(func() {
		defer s.beingRefused.Add(-1)
		defer t.session.Close()
		if t.SetDeadline(time.Now().Add(refusalTime)) == nil {
			_, _ = fmt.Fprint(t.session, reply)
		}
	})
}
