// Package engine is the keyspace over both tiers: locks, cold loads, expiry,
// checkpoints and recovery. Commands reach it through a Session, and see values,
// never tiers.
//
// Keys are spread by hash over stripes. A stripe's mutex guards its part of every
// database. Holding all of them is "the gate". Other locks come before the stripes:
// checkpoints.mu, then settleMu. Those of the pages come after them.
package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dchest/siphash"

	"terrace/aof"
	"terrace/disktier"
	"terrace/engine/bulk"
	"terrace/engine/pages"
	"terrace/memtier"
)

// Options are fixed while an Engine is open, except for Settings.
type Options struct {
	Dir       string
	FS        vfs.FS // nil: the real one
	Databases int
	DirectIO  bool
	// OwnsProcess lets the engine steer by the process's resident size, and tune its
	// allocators.
	OwnsProcess bool
	// ForeignFiles are names in Dir under which another server may have left data. A
	// new store refuses to start empty beside them.
	ForeignFiles []string
	Logger       *slog.Logger
	Now          func() time.Time // nil: time.Now
	Settings     Settings
	// Expired hears, under the key's lock, of the expiries that are being observed.
	Expired func(Change)
}

// Engine is an open store. It is safe for concurrent use.
type Engine struct {
	options  Options
	settings atomic.Pointer[Settings]

	id      aof.ID
	seed    [2]uint64
	lock    io.Closer
	log     *aof.Log
	disk    *disktier.Store
	pool    *memtier.Pool
	pages   *pages.Store
	buffers *bulk.Pool

	stripes     []stripe
	stripeShift uint
	everyStripe []int // their numbers
	// By number; nil is an empty database. Filling a nil needs a stripe, any other
	// change the gate.
	databases []atomic.Pointer[database]

	loader      loader
	handover    handover
	pressure    pressure
	checkpoints checkpoints
	budget      budget
	settleMu    sync.Mutex
	// While above zero, someone is counting keys, and every write looks its key up.
	counting atomic.Int32
	temps    atomic.Uint64
	warming  atomic.Bool

	libraries                            atomic.Pointer[map[string][]byte] // changed under the gate
	interest                             atomic.Uint32
	expiryPaused, sweepPaused, abandoned atomic.Bool
	sweeping                             sync.Mutex // held for a round of expiry; it comes before the stripes

	configureMu sync.Mutex
	statsBase   atomic.Pointer[Counters]

	running context.Context
	stop    context.CancelFunc
	tasks   sync.WaitGroup
}

// Open creates or locks the folder, recovers, and starts the background work. replay
// runs commands from the log.
func Open(o Options, replay func(s *Session, batch []aof.Command) error) (*Engine, error) {
	if o.FS == nil {
		o.FS = vfs.Default
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if err := o.validate(); err != nil {
		return nil, err
	}
	if o.OwnsProcess {
		tuneProcess()
	}
	e := &Engine{options: o, databases: make([]atomic.Pointer[database], o.Databases), pool: memtier.NewPool(0)}
	e.running, e.stop = context.WithCancel(context.Background())
	e.buffers = bulk.NewPool(bufferLimit(o.Settings.MaxMemory), e.OpenTemp)
	e.libraries.Store(new(map[string][]byte))
	e.statsBase.Store(new(Counters))
	e.pressure.init()
	e.makeStripes(o.Settings.MaxMemory)
	e.loader.init()
	if err := e.recover(replay); err != nil {
		_ = e.release()
		return nil, err
	}
	e.warming.Store(true)
	for _, task := range []func(){e.checkpointLoop, e.expiryLoop, e.reclaimLoop, e.hotListLoop, e.debugDemoteLoop} {
		e.tasks.Go(task)
	}
	return e, nil
}

// Close makes a last checkpoint, so that the next start has nothing to replay. No
// session may be running.
func (e *Engine) Close() error {
	e.stop()
	e.pressure.wake()
	e.tasks.Wait()
	var err error
	if !e.abandoned.Load() {
		err = e.checkpoint()
	}
	e.saveHotList()
	return errors.Join(err, e.release())
}

// release closes whatever is open.
func (e *Engine) release() (err error) {
	e.stop()
	e.tasks.Wait()
	if e.pages != nil {
		e.pages.Close()
	}
	if e.log != nil {
		err = e.log.Close()
	}
	if e.disk != nil {
		err = errors.Join(err, e.disk.Close())
	}
	e.pool.Close()
	if e.lock != nil {
		err = errors.Join(err, e.lock.Close())
	}
	return err
}

// Buffers lends memory for long requests.
func (e *Engine) Buffers() *bulk.Pool { return e.buffers }

// Databases returns how many databases there are.
func (e *Engine) Databases() int { return len(e.databases) }

// hash is keyed with the store's secret, so that clients cannot aim keys at one place.
func (e *Engine) hash(key []byte) uint64 { return siphash.Hash(e.seed[0], e.seed[1], key) }

func (e *Engine) now() int64 { return e.options.Now().UnixMilli() }

// sleep reports false if the engine is closing.
func (e *Engine) sleep(d time.Duration) bool {
	select {
	case <-e.running.Done():
		return false
	case <-time.After(d):
		return e.running.Err() == nil
	}
}
