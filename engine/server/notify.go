package server

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"terrace/engine"
	"terrace/engine/command"
	"terrace/engine/config"
)

// The notifier holds what notify-keyspace-events asks for. Events are published under the
// key's lock, so those of one key arrive in the order of its changes.
type notifier struct {
	classes atomic.Pointer[eventClasses] // nil if nothing is published
	// observing keeps two changes of what the engine observes from crossing.
	observing sync.Mutex
}

// eventClasses has a letter for each class that is on.
type eventClasses string

func (e eventClasses) has(class byte) bool { return strings.IndexByte(string(e), class) >= 0 }

func (e eventClasses) hasAny(classes string) bool { return strings.ContainsAny(string(e), classes) }

// configureEvents applies the settings of notifications and tracking.
func (s *Server) configureEvents(cfg *config.Config) {
	classes := eventClasses(config.ExpandEventClasses(cfg.KeyspaceEvents))
	if classes.hasAny("KE") {
		s.notifier.classes.Store(&classes)
	} else {
		s.notifier.classes.Store(nil)
	}
	s.tracker.setLimits(cfg)
	s.observe()
}

// observe has the engine report what notifications and tracking need, and no more.
func (s *Server) observe() {
	s.notifier.observing.Lock()
	defer s.notifier.observing.Unlock()
	var interest engine.Interest
	if s.tracker.clientCount.Load() > 0 {
		interest = engine.Changes
	}
	if classes := s.notifier.classes.Load(); classes != nil {
		interest |= engine.Changes
		// A blind write would know neither that its key is new, nor that it had expired on disk.
		if classes.hasAny("nx") {
			interest |= engine.Creations
		}
		if classes.has('m') {
			interest |= engine.Misses
		}
	}
	s.engine.Observe(interest)
}

func (s *Server) notifyOfCommand(call *command.Call, changes []engine.Change) {
	if s.notifier.classes.Load() != nil && s.hub.subscriptions.Load() > 0 {
		call.EachEvent(changes, s.notify)
	}
}

// onExpiry hears of a key or its fields expiring, under the key's lock.
func (s *Server) onExpiry(change engine.Change) {
	if change.Kind != engine.Deleted { // which follows FieldsExpired
		s.tracker.invalidateExpired(change.Key)
	}
	s.notify(command.ExpiryEvent(change.Kind), change)
}

func (s *Server) notify(event command.Event, change engine.Change) {
	classes := s.notifier.classes.Load()
	if classes == nil || !classes.has(event.Class) {
		return
	}
	var channel [256]byte
	var name [32]byte
	if classes.has('K') {
		s.broadcast(append(appendEventChannel(channel[:0], "__keyspace@", change.DB), change.Key...), append(name[:0], event.Name...))
	}
	if classes.has('E') {
		s.broadcast(append(appendEventChannel(channel[:0], "__keyevent@", change.DB), event.Name...), change.Key)
	}
}

func appendEventChannel(dst []byte, kind string, db int) []byte {
	return append(strconv.AppendInt(append(dst, kind...), int64(db), 10), "__:"...)
}
