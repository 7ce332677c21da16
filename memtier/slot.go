package memtier

// slot is one word of an index: hash fragment (26 bits) | state (6) | ref (32).
// Zero is an empty slot.
type slot uint64

const (
	fragmentBits  = 26
	fragmentShift = 64 - fragmentBits

	// The two dirty bits take turns to mean dirty and frozen, so Freeze touches no record.
	dirtyEven slot = 1 << 32
	dirtyOdd  slot = 1 << 33
	shadow    slot = 1 << 34
	tombstone slot = 1 << 35
	unsettled slot = 1 << 36
	volatile  slot = 1 << 37

	anyDirty = dirtyEven | dirtyOdd
	refMask  = 1<<32 - 1
)

func (s slot) fragment() uint32 { return uint32(s >> fragmentShift) }
func (s slot) ref() ref         { return ref(s & refMask) }
