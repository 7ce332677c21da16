package engine

import (
	"terrace/disktier"
	"terrace/engine/value"
	"terrace/memtier"
)

func headOfRecord(r *memtier.Record) value.Head {
	return value.Head{Kind: value.Kind(r.Kind), ExpireAt: r.ExpireAt, Value: r.Value}
}

func headOfDisk(h disktier.Head) value.Head {
	return value.Head{Kind: value.Kind(h.Kind), ExpireAt: h.ExpireAt, Value: h.Value}
}

func recordOf(key []byte, h *value.Head) memtier.Record {
	return memtier.Record{Key: key, Value: h.Value, ExpireAt: h.ExpireAt, Kind: uint8(h.Kind), Timed: h.FieldDeadlines().First != 0}
}

func diskHeadOf(h *value.Head) disktier.Head {
	return disktier.Head{Kind: uint8(h.Kind), ExpireAt: h.ExpireAt, Value: h.Value}
}

func expired(h *value.Head, now int64) bool { return value.Passed(h.End(), now) }
