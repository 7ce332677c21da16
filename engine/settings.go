package engine

import (
	"fmt"
	"time"

	"terrace/aof"
	"terrace/engine/value"
	"terrace/memtier"
)

// Limits of Settings.MaxMemory and Options.Databases.
const (
	MinMemory    = 16 << 20
	MaxDatabases = memtier.MaxIndexes / 2 // the other half is for flushed ones that are being freed
)

// Settings can change while the engine runs. Their meanings are Redis's.
type Settings struct {
	MaxMemory                           int64
	Policy                              string
	Samples, LFULogFactor, LFUDecayTime int
	Hz                                  int
	Sync                                aof.SyncMode
	Limits                              value.Limits
	// ValkeyDialect makes DUMP follow Valkey, and not Redis, where their formats differ.
	ValkeyDialect bool
	// DemoteInterval, unless zero, is how often everything is demoted.
	DemoteInterval time.Duration
}

func (s *Settings) policy() (memtier.Policy, error) {
	return memtier.NewPolicy(s.Policy, s.Samples, s.LFULogFactor, s.LFUDecayTime)
}

func (o *Options) validate() error {
	if o.Databases < 1 || o.Databases > MaxDatabases {
		return fmt.Errorf("databases must be between 1 and %d", MaxDatabases)
	}
	if o.Settings.MaxMemory < MinMemory {
		return fmt.Errorf("maxmemory must be at least %dmb", MinMemory>>20)
	}
	_, err := o.Settings.policy()
	return err
}

// Settings returns the current settings.
func (e *Engine) Settings() Settings { return *e.settings.Load() }

// MaxMemory returns that setting.
func (e *Engine) MaxMemory() int64 { return e.settings.Load().MaxMemory }

// Configure applies new settings, which must be ones that Open would accept. It takes no stripe.
func (e *Engine) Configure(s Settings) {
	policy, err := s.policy()
	if err != nil {
		panic(err)
	}
	e.configureMu.Lock()
	defer e.configureMu.Unlock()
	e.settings.Store(&s)
	e.buffers.SetLimit(bufferLimit(s.MaxMemory))
	e.log.SetSyncMode(s.Sync)
	for i := range e.stripes {
		e.stripes[i].shard.SetPolicy(&policy)
	}
	e.shareMemory()
}
