package engine

// Change is something that happened to a key, or to whole databases.
type Change struct {
	DB   int
	Key  []byte // valid only while the change is being reported
	Kind ChangeKind
}

// ChangeKind says what happened.
type ChangeKind uint8

// Session.Changes gives the kinds up to Swapped, and Options.Expired the others.
const (
	// Created is told from Updated only while Creations are observed.
	Created ChangeKind = iota
	Updated
	// Amended is Updated for a change that watches and caches are not to see.
	Amended
	Deleted
	// Emptied is Deleted for a key whose last element went, or whose value moved.
	Emptied
	// Missed is a Get of a key that does not exist, or any look at one by a command that only reads.
	Missed
	// Flushed and Swapped have no key. FLUSHALL gives one Flushed, whose DB is -1.
	Flushed
	Swapped

	Expired
	// FieldsExpired is followed by Deleted if they were the hash's last.
	FieldsExpired
)

// Interest is a set of things to observe.
type Interest uint32

// Changes covers every kind but Missed. Creations makes every write look its key up, so
// that it is known whether the key was new, or had expired.
const (
	Changes Interest = 1 << iota
	Creations
	Misses
)

// Observe replaces what is reported. Demotion and promotion never are.
func (e *Engine) Observe(i Interest) {
	switch was := Interest(e.interest.Swap(uint32(i))); {
	case i&Creations > was&Creations:
		e.counting.Add(1)
	case i&Creations < was&Creations:
		e.counting.Add(-1)
	}
}

func (e *Engine) observes(i Interest) bool { return Interest(e.interest.Load())&i != 0 }

// Changes returns what the command has done so far, in order. It is valid until End.
func (s *Session) Changes() []Change { return s.changes }

func (s *Session) note(i Interest, db int, key []byte, kind ChangeKind) {
	if s.engine.observes(i) && !s.probing {
		s.changes = append(s.changes, Change{db, key, kind})
	}
}

// noteReplacement comes before the key is replaced.
func (s *Session) noteReplacement(p *place, kind ChangeKind) {
	stays := kind == Updated || kind == Amended
	if stays && !p.exists {
		kind = Created
	}
	if kind != Amended && p.stripe.watches.count.Load() > 0 {
		p.stripe.watches.trip(p.db.number, p.key, stays)
	}
	if kind != Expired { // which is not the command's doing
		s.note(Changes, p.db.number, p.key, kind)
	}
}

// ReportUpdate tells watches and observers that a key which Get found was updated, and leaves it as it is.
func (s *Session) ReportUpdate(key []byte) {
	if !s.probing {
		s.noteReplacement(s.locateKnown(key), Updated)
	}
}

// reportExpiry needs the key's lock.
func (e *Engine) reportExpiry(db int, key []byte, kinds ...ChangeKind) {
	if e.observes(Changes) && e.options.Expired != nil {
		for _, kind := range kinds {
			e.options.Expired(Change{db, key, kind})
		}
	}
}
