// Package server puts the engine on the network: it listens, runs a goroutine
// for each active connection, enforces access and client limits, and adds the commands
// that concern connections and the process (AUTH, CLIENT, CONFIG, INFO ...).
//
// Locking: a connection's state belongs to its goroutine. What others may see
// of it is copied, once per pipeline, into a status under conn.mu. Server.mu
// guards the set of connections and is taken before conn.mu, never on the way
// of a request.
//
// Bytes: a request's arguments are slices of a pooled input buffer. They are
// valid until the command table has run the pipeline; a handler that keeps one
// must copy it.
package server

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"terrace/aof"
	"terrace/engine"
	"terrace/engine/acl"
	"terrace/engine/command"
	"terrace/engine/config"
	"terrace/engine/script"
)

// Version is terrace's own version.
const Version = "0.1.0"

// redisVersion tells clients which Redis's commands and replies to expect.
const redisVersion = "7.4.0"

// Options says how to start a server. Only Config is required.
type Options struct {
	Config      *config.Store
	Logger      *slog.Logger     // nil: no log
	FS          vfs.FS           // nil: the real file system
	Now         func() time.Time // nil: time.Now
	OwnsProcess bool             // see engine.Options

	// Listener, if set, is served in place of bind and port, and is closed with
	// the server or if the start fails. Its connections must be syscall.Conns.
	Listener net.Listener
}

// Server is a running server.
type Server struct {
	config                   *config.Store
	logger                   *slog.Logger
	now                      func() time.Time
	engine                   *engine.Engine
	table                    *command.Table
	scripts                  *script.Runner
	listeners                []net.Listener
	workspaces               sync.Pool
	chunks                   sync.Pool // of *chunk
	courier                  courier
	hub                      hub
	commands                 commandStats
	monitors                 monitors
	pauses                   pauses
	slowLog                  slowLog
	latency                  latencyEvents
	notifier                 notifier
	tracker                  tracker
	readerTurns, writerTurns chan struct{}
	lobby                    lobby
	awaitingTurn             atomic.Int64
	seated                   atomic.Int64
	clientRoom               atomic.Int64 // as many as there are descriptors for
	tls                      atomic.Pointer[tls.Config]
	beingRefused             atomic.Int32
	runID                    string
	replID                   string
	started                  time.Time

	users     *acl.Registry
	refusals  acl.Log
	aclFileMu sync.Mutex // orders the loads and saves

	stopping   chan struct{}  // closed when Close begins
	background sync.WaitGroup // the accept loops and housekeeping
	serving    sync.WaitGroup // the connections
	closeOnce  sync.Once
	closeErr   error

	done     chan struct{}
	doneOnce sync.Once

	mu              sync.Mutex
	conns           map[int64]*conn
	lastID          int64
	stats           serverStats
	lastHTTPWarning time.Time
	awaitingExit    []*conn // those that sent SHUTDOWN
}

// Start binds the listeners, recovers the data and begins to accept clients.
// Those that connect during recovery wait in the listen queue.
func Start(o Options) (*Server, error) {
	turns := turnsFor(o.Config.Current().MaxMemory)
	s := &Server{
		config:      o.Config,
		logger:      cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		now:         o.Now,
		runID:       randomID(),
		replID:      randomID(),
		readerTurns: make(chan struct{}, turns),
		writerTurns: make(chan struct{}, turns),
		stopping:    make(chan struct{}),
		done:        make(chan struct{}),
		conns:       make(map[int64]*conn),
	}
	s.scripts = s.newScriptRunner()
	s.table = command.NewTable(connectionCommands(), clientCommands(), adminCommands(), monitoringCommands(), standaloneCommands(), aclCommands(), debugCommands(), pubsubCommands(), s.scripts.Commands())
	s.commands.init(len(s.table.Rows()))
	if s.now == nil {
		s.now = time.Now
	}
	s.started = s.now()
	s.workspaces.New = func() any { return newWorkspace(s.engine.Buffers()) }
	s.chunks.New = func() any { return new(chunk) }
	s.courier.init(s)

	if err := s.open(o); err != nil {
		s.closeListeners()
		s.lobby.close()
		return nil, err
	}
	s.configureEvents(s.config.Current())
	for _, l := range s.listeners {
		s.background.Go(func() { s.acceptLoop(l) })
		s.logger.Info("Ready to accept connections", "network", l.Addr().Network(), "address", l.Addr().String())
	}
	s.background.Go(s.keepHouse)
	return s, nil
}

func (s *Server) open(o Options) (err error) {
	cfg := s.config.Current()
	if err := cmp.Or(s.lobby.open(s.paceLobby), s.loadTLS(cfg)); err != nil {
		return err
	}
	s.config.OnTLSChange(s.loadTLS)
	s.makeRoomForClients(cfg.MaxClients)
	if err := s.listen(cfg, o.Listener); err != nil {
		return err
	}
	s.users = acl.NewRegistry(s.table.Rows())
	if err := s.loadUsers(cfg); err != nil {
		return err
	}
	for _, rename := range cfg.Renames {
		if err := s.table.Rename(rename[0], rename[1]); err != nil {
			return fmt.Errorf("rename-command %q %q: %w; correct or remove that line", rename[0], rename[1], err)
		}
	}
	s.engine, err = engine.Open(engine.Options{
		Dir:          cfg.Dir,
		FS:           o.FS,
		Databases:    cfg.Databases,
		DirectIO:     cfg.DiskDirectIO,
		OwnsProcess:  o.OwnsProcess,
		ForeignFiles: []string{cfg.DBFilename, cfg.AppendDirname, cfg.AppendFilename},
		Logger:       s.logger,
		Now:          o.Now,
		Settings:     engineSettings(cfg),
		Expired:      s.onExpiry,
	}, command.Replayer(script.ReplayCommands()))
	if err == nil {
		s.scripts.Recover(s.engine.NewSession())
	}
	return err
}

func engineSettings(cfg *config.Config) engine.Settings {
	return engine.Settings{
		MaxMemory:      cfg.MaxMemory,
		Policy:         cfg.MaxMemoryPolicy,
		Samples:        cfg.MaxMemorySamples,
		LFULogFactor:   cfg.LFULogFactor,
		LFUDecayTime:   cfg.LFUDecayTime,
		Hz:             cfg.Hz,
		Sync:           syncMode(cfg),
		Limits:         cfg.Limits,
		ValkeyDialect:  cfg.RDBDialect == "valkey",
		DemoteInterval: time.Duration(cfg.DebugDemoteInterval) * time.Millisecond,
	}
}

// syncMode lets "appendonly no" stop the periodic syncs only: whoever asks for
// "appendfsync always" relies on it.
func syncMode(cfg *config.Config) aof.SyncMode {
	switch {
	case cfg.AppendFsync == "always":
		return aof.SyncAlways
	case cfg.AppendFsync == "no" || !cfg.AppendOnly:
		return aof.SyncNever
	default:
		return aof.SyncEverySecond
	}
}

func randomID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // documented never to fail
	return hex.EncodeToString(id[:])
}

// Addr returns the address of the first listener: TCP if there is one.
func (s *Server) Addr() net.Addr { return s.listeners[0].Addr() }

// Done is closed when a client sends SHUTDOWN. The caller must then call Close.
func (s *Server) Done() <-chan struct{} { return s.done }

// Close stops accepting, lets the commands in progress finish, drops the
// clients and closes the engine. Further calls wait, and give the same result.
func (s *Server) Close() error {
	s.closeOnce.Do(func() {
		s.scripts.Close() // first: all that follows may wait for the gate
		close(s.stopping)
		s.closeListeners()
		s.background.Wait()
		for _, c := range s.clients() {
			c.kill()
		}
		s.serving.Wait()
		s.courier.keepBelow(-1)
		s.lobby.close()
		s.endPause(s.pauses.current.Load())
		s.closeErr = s.engine.Close()
		// Only now, so that a script may start the next server as soon as its
		// SHUTDOWN has returned.
		for _, c := range s.awaitingExit {
			c.endTLS()
			c.socket.Close()
		}
	})
	return s.closeErr
}
