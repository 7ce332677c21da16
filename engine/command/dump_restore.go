package command

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"terrace/engine/value"
	"terrace/rdb"
)

const errBadPayload Error = "ERR Bad data format"

var (
	wordRestore = []byte("RESTORE")
	wordReplace = []byte("REPLACE")
	wordAbsttl  = []byte("ABSTTL")
)

type restoreOptions struct {
	replace                bool
	clock                  clock
	idleSeconds, frequency int64 // -1 unless given
}

func parseRestoreOptions(args [][]byte) (o restoreOptions, err error) {
	o = restoreOptions{clock: inMilliseconds, idleSeconds: -1, frequency: -1}
	for i := 0; i < len(args) && err == nil; i++ {
		switch hasValue := i+1 < len(args); {
		case is(args[i], "replace"):
			o.replace = true
		case is(args[i], "absttl"):
			o.clock = atMilliseconds
		case is(args[i], "idletime") && hasValue && o.frequency < 0:
			i++
			if o.idleSeconds, err = parseInt(args[i]); o.idleSeconds < 0 {
				err = Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case is(args[i], "freq") && hasValue && o.idleSeconds < 0:
			i++
			if o.frequency, err = parseInt(args[i]); o.frequency < 0 || o.frequency > math.MaxUint8 {
				err = Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = ErrSyntax
		}
	}
	return o, err
}

// restoreDeadline returns 0 for none.
func (c *Call) restoreDeadline(clock clock) (int64, error) {
	switch n, err := parseInt(c.Args[2]); {
	case err != nil || n == 0:
		return 0, err
	case n < 0:
		return 0, Error("ERR Invalid TTL value, must be >= 0")
	}
	return c.positiveDeadline(c.Args[2], clock)
}

func restore(c *Call) error {
	key := c.Args[1]
	o, err := parseRestoreOptions(c.Args[4:])
	if err != nil {
		return err
	}
	if free, err := c.mayPlace(c.Session.DB(), key, o.replace); !free {
		return cmp.Or[error](err, Error("BUSYKEY Target key name already exists."))
	}
	deadline, err := c.restoreDeadline(o.clock)
	if err != nil {
		return err
	}
	p, err := c.readPayload(c.Args[3])
	if err != nil {
		return payloadError(err)
	}
	if c.Reply.OK(); deadline != 0 && c.isPast(deadline) {
		c.values().Txn.Rollback() // or the delete would make the new pages final
		return c.remove(key)
	}
	if p.head.ExpireAt = deadline; !c.Session.Replaying() {
		if err := c.logRestore(key, &p); err != nil {
			return err
		}
	}
	if c.Session.Set(key, p.head); max(o.idleSeconds, o.frequency) >= 0 {
		c.Session.SetUsage(key, o.idleSeconds, int(o.frequency))
	}
	return nil
}

// restored is a payload, and the value that was built from it.
type restored struct {
	payload  []byte
	version  rdb.Version
	encoding rdb.Encoding
	head     value.Head
}

func (c *Call) readPayload(payload []byte) (p restored, err error) {
	r, err := rdb.OpenPayload(payload)
	if err != nil {
		return p, err
	}
	buffers := c.Session.Engine().Buffers()
	var lent [][]byte
	defer func() {
		for _, b := range lent {
			buffers.Put(b)
		}
	}()
	r.MaxElement = c.MaxBulk
	r.Lend = func(capacity int) []byte {
		lent = append(lent, buffers.Get(capacity))
		return lent[len(lent)-1]
	}
	e, t, err := r.Encoding()
	if err != nil {
		return p, err
	}
	h, err := c.values().Restore(r, e, t)
	if err != nil {
		return p, err
	}
	if h.Kind == value.StringRaw {
		h = shortString(h.Value)
	}
	return restored{payload, r.Version(), e, h}, r.End()
}

// payloadError leaves alone the errors of the disk, and tree.ErrRetry.
func payloadError(err error) error {
	if unsupported, ok := errors.AsType[*rdb.UnsupportedError](err); ok {
		return errBadPayload + Error(": "+unsupported.Error())
	}
	if _, damaged := errors.AsType[*rdb.FormatError](err); damaged || errors.Is(err, rdb.ErrEmpty) || errors.Is(err, value.ErrInconsistent) {
		return errBadPayload
	}
	return err
}

// logRestore logs a payload that both Redis and Valkey read, wherever this one came from.
func (c *Call) logRestore(key []byte, p *restored) error {
	// A command for each deadline takes several times the memory of the payload.
	const maxTimedBytes = 4 << 20
	const maxCopiedBytes = 1 << 20
	payload, timed := p.payload, p.head.Kind.Timed()
	switch {
	case p.version <= rdb.Common:
	case p.encoding.Common():
		// A long one is not copied for the sake of its footer, if nothing else can have these bytes.
		if len(payload) <= maxCopiedBytes || c.Origin() != FromClient {
			payload = bytes.Clone(payload)
		}
		rdb.Relabel(payload, rdb.Common)
	case timed && p.head.PageBytes() > maxTimedBytes:
		timed = false
	default:
		var common bytes.Buffer
		common.Grow(len(payload))
		if err := c.writePayload(&common, p.head, rdb.Common); err != nil {
			return err
		}
		payload = common.Bytes()
	}
	if c.logAs(wordRestore, key, c.number(p.head.ExpireAt), payload, wordReplace, wordAbsttl); !timed {
		return nil
	}
	return c.logFieldDeadlines(key, p.head)
}

func (c *Call) logFieldDeadlines(key []byte, head value.Head) error {
	var fields []rdb.Element
	h := c.values().PeekHash(head, 0)
	err := h.EachStored(func(e *rdb.Element) error {
		if e.Deadline != 0 {
			fields = append(fields, rdb.Element{Member: c.values().Copy(e.Member), Deadline: e.Deadline})
		}
		return nil
	})
	// In a listpack, a field goes before those that have its deadline already.
	for _, e := range slices.Backward(fields) {
		c.logAlso(wordHpexpireat, key, c.number(e.Deadline), wordFields, c.number(1), e.Member)
	}
	return err
}
