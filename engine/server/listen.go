package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"terrace/engine/config"
)

const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

const (
	tooManyClientsReply = "-ERR max number of clients reached\r\n"
	protectedModeReply  = "-DENIED This server is in protected mode: it has no password, so it serves only clients " +
		"on its own machine. To let others in, set a password with 'requirepass', in the config file, as a flag, or " +
		"with CONFIG SET from that machine. If no one untrusted can reach the port, 'protected-mode no' also does.\r\n"
)

// listen fills s.listeners. On an error it leaves there what must be closed.
func (s *Server) listen(cfg *config.Config, given net.Listener) (err error) {
	// Keep-alive is set per connection, from tcp-keepalive.
	lc := net.ListenConfig{KeepAlive: -1}
	if given != nil {
		s.listeners = []net.Listener{given}
	} else if cfg.Port != 0 {
		err = s.listenTCP(cfg.Bind, cfg.Port, lc.Listen)
	}
	if err == nil && cfg.TLS.Port != 0 {
		err = s.listenTCP(cfg.Bind, cfg.TLS.Port, func(ctx context.Context, network, address string) (net.Listener, error) {
			l, err := lc.Listen(ctx, network, address)
			return tlsListener{l}, err
		})
	}
	if err == nil && cfg.UnixSocket != "" {
		err = s.listenUnix(cfg.UnixSocket, fs.FileMode(cfg.UnixSocketPerm))
	}
	if err == nil && len(s.listeners) == 0 {
		err = errors.New("there is nothing to listen on; set port or tls-port and an available bind address, or unixsocket")
	}
	return err
}

type listenFunc func(ctx context.Context, network, address string) (net.Listener, error)

func (s *Server) listenTCP(bind []string, port int, listen listenFunc) error {
	for _, entry := range bind {
		host, optional := strings.CutPrefix(entry, "-")
		network := "tcp4"
		if strings.Contains(host, ":") {
			network = "tcp6"
		}
		switch host {
		case "*":
			host = net.IPv4zero.String()
		case "::*":
			host = net.IPv6zero.String()
		}
		address := net.JoinHostPort(host, strconv.Itoa(port))
		l, err := listen(context.Background(), network, address)
		switch {
		case err == nil:
			s.listeners = append(s.listeners, l)
		case optional && isUnavailable(err):
			s.logger.Debug("Skipping an optional bind address", "address", address, "error", err)
		case errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("%w; stop the server that uses this port, or choose another with --port", err)
		case errors.Is(err, syscall.EACCES):
			return fmt.Errorf("%w; choose a port from 1024 up with --port", err)
		default:
			return fmt.Errorf("%w; give bind an address of this machine, or prefix it with - to make it optional", err)
		}
	}
	return nil
}

// isUnavailable reports whether this machine lacks the address or its protocol.
func isUnavailable(err error) bool {
	var errno syscall.Errno
	return errors.As(err, &errno) && slices.Contains([]syscall.Errno{
		syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT, syscall.EPFNOSUPPORT,
		syscall.EPROTONOSUPPORT, syscall.ESOCKTNOSUPPORT, syscall.ENOPROTOOPT,
	}, errno)
}

func (s *Server) listenUnix(path string, mode fs.FileMode) error {
	removeStaleSocket(path)
	lc := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		if mode == 0 {
			return nil
		}
		// Linux gives the file the socket's mode, so that it is never more open
		// than asked for. Other systems refuse, and have the Chmod below.
		return raw.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), uint32(mode)) })
	}}
	l, err := lc.Listen(context.Background(), "unix", path)
	if err != nil {
		return fmt.Errorf("%w; give unixsocket a short path that is not in use, in a folder that this user can write", err)
	}
	s.listeners = append(s.listeners, l)
	if mode == 0 {
		return nil
	}
	if err := os.Chmod(path, mode); err != nil {
		return fmt.Errorf("unixsocketperm: %w", err)
	}
	return nil
}

// removeStaleSocket clears away the socket of a server that was killed, and
// leaves alone a live server's socket and any other kind of file.
func removeStaleSocket(path string) {
	if info, err := os.Lstat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	probe, err := net.Dial("unix", path)
	if err == nil {
		probe.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		os.Remove(path)
	}
}

func (s *Server) closeListeners() {
	for _, l := range s.listeners {
		l.Close()
	}
}

func (s *Server) acceptLoop(l net.Listener) {
	pause := minAcceptPause
	_, overTLS := l.(tlsListener)
	for {
		socket, err := l.Accept()
		if err == nil {
			pause = minAcceptPause
			s.admit(socket, overTLS)
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		s.logger.Warn("Cannot accept a client; if descriptors ran out, raise ulimit -n or lower maxclients",
			"error", err, "retry_in", pause)
		select {
		case <-s.stopping:
			return
		case <-time.After(pause):
			pause = min(2*pause, maxAcceptPause)
		}
	}
}

// admit starts to serve a new client, or tells it why not.
func (s *Server) admit(socket net.Conn, overTLS bool) {
	cfg := s.config.Current()
	c, err := newConn(s, socket, cfg)
	if err != nil {
		s.logger.Warn("Cannot set up a client's socket", "error", err)
		socket.Close()
		return
	}
	if overTLS {
		c.tunnel = newTunnel(socket, c.fd, s.tls.Load())
	}
	switch refusal := s.register(c, cfg); {
	case refusal == "":
		s.serving.Add(1)
		go c.start()
	case overTLS:
		s.refuseOverTLS(c.tunnel, refusal)
	default:
		// A new socket has room for one line, so this cannot block.
		_, _ = io.WriteString(socket, refusal)
		socket.Close()
	}
}

func (s *Server) register(c *conn, cfg *config.Config) (refusal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.conns) >= min(cfg.MaxClients, int(s.clientRoom.Load())):
		refusal = tooManyClientsReply
	case cfg.ProtectedMode && s.users.Default().User().NoPassword() && !isLocal(c.socket.RemoteAddr()):
		refusal = protectedModeReply
	}
	if refusal != "" {
		s.stats.rejected++
		return refusal
	}
	s.stats.accepted++
	s.lastID++
	c.id = s.lastID
	s.conns[c.id] = c
	return ""
}

// unregister keeps a finished connection's counts, and closes its socket.
func (s *Server) unregister(c *conn) {
	s.mu.Lock()
	delete(s.conns, c.id)
	s.stats.offset.add(c.snapshot().traffic)
	if c.askedToStop {
		s.awaitingExit = append(s.awaitingExit, c)
	}
	s.mu.Unlock()
	if !c.askedToStop {
		c.socket.Close()
	}
}

// clients returns the connections that have not been killed, oldest first.
func (s *Server) clients() []*conn {
	s.mu.Lock()
	conns := slices.Collect(maps.Values(s.conns))
	s.mu.Unlock()
	conns = slices.DeleteFunc(conns, func(c *conn) bool { return c.killed.Load() })
	slices.SortFunc(conns, func(a, b *conn) int { return int(a.id - b.id) })
	return conns
}

func isLocal(addr net.Addr) bool {
	switch addr := addr.(type) {
	case *net.UnixAddr:
		return true
	case *net.TCPAddr:
		return addr.IP.IsLoopback()
	}
	return false
}

// tcpPort returns the port that the server listens on, or 0.
func (s *Server) tcpPort() int {
	if addr, ok := s.Addr().(*net.TCPAddr); ok { // the TLS port if there is no other, as in Redis
		return addr.Port
	}
	return 0
}
