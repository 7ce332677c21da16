package command

import (
	"math"

	"terrace/codec"
	"terrace/engine/value"
)

func streamClaimCommands() []Command {
	return []Command{
		{Name: "xclaim", Arity: -6, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW update", Run: xclaim,
			Syntax: "key group consumer min-idle-time id [id ...] [IDLE milliseconds] [TIME unix-milliseconds] " +
				"[RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
			Summary: "Hand pending entries over to a consumer."},
		{Name: "xautoclaim", Arity: -6, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW delete", Run: xautoclaim,
			Syntax:  "key group consumer min-idle-time start [COUNT count] [JUSTID]",
			Summary: "Scan a pending list, and hand the idle entries over to a consumer."},
	}
}

type claimOptions struct {
	minIdle, deliveredAt int64
	deliveries           int64 // negative unless given
	force, justID        bool
	lastID               value.StreamID
}

func parseIntOr(arg []byte, otherwise Error) (int64, error) {
	return parseAtLeast(arg, math.MinInt64, otherwise)
}

func (o *claimOptions) parse(args [][]byte, now int64) (err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		switch arg, more := args[i], i+1 < len(args); {
		case is(arg, "force"):
			o.force = true
		case is(arg, "justid"):
			o.justID = true
		case more && is(arg, "idle"):
			i++
			o.deliveredAt, err = parseIntOr(args[i], "ERR Invalid IDLE option argument for XCLAIM")
			o.deliveredAt = now - o.deliveredAt
		case more && is(arg, "time"):
			i++
			o.deliveredAt, err = parseIntOr(args[i], "ERR Invalid TIME option argument for XCLAIM")
		case more && is(arg, "retrycount"):
			i++
			o.deliveries, err = parseIntOr(args[i], "ERR Invalid RETRYCOUNT option argument for XCLAIM")
		case more && is(arg, "lastid"):
			i++
			o.lastID, err = parseStreamID(args[i])
		default:
			err = Error("ERR Unrecognized XCLAIM option " + quotedName(arg))
		}
	}
	if o.deliveredAt < 0 || o.deliveredAt > now {
		o.deliveredAt = now
	}
	return err
}

type claimOutcome uint8

const (
	claimSkipped claimOutcome = iota
	claimTaken
	claimDropped // the stream no longer has the entry
)

// claim replies with the entry if it takes it.
func (c *Call) claim(m *consumerCall, o *claimOptions, p value.Pending, isPending bool) (claimOutcome, error) {
	now, r := c.Session.Now(), m.stream.Range(p.ID, p.ID, false)
	switch exists := r.Next(); {
	case r.Err() != nil || !exists && !isPending:
		return claimSkipped, r.Err()
	case !exists:
		return claimDropped, c.dropPending(m, p.ID)
	case !isPending:
		p.Deliveries = 1
	case !isIdle(&p, now, o.minIdle):
		return claimSkipped, nil
	}
	if p.DeliveredAt = o.deliveredAt; o.deliveries >= 0 {
		p.Deliveries = o.deliveries
	} else if !o.justID {
		p.Deliveries = oneMore(p.Deliveries)
	}
	if o.justID {
		c.replyID(p.ID)
	} else {
		c.replyEntry(&r.Entry)
	}
	m.consumer.ActiveAt = now
	if err := c.assign(m, p, true); err != nil {
		return claimSkipped, err
	}
	return claimTaken, c.stream()
}

func xclaim(c *Call) (err error) {
	var m consumerCall
	if err := c.openGroup(&m.groupCall, c.Args[1], c.Args[2], ""); err != nil {
		return err
	}
	o := claimOptions{deliveredAt: c.Session.Now(), deliveries: -1}
	if o.minIdle, err = parseIntOr(c.Args[4], "ERR Invalid min-idle-time argument for XCLAIM"); err != nil {
		return err
	}
	var buffer [16]value.StreamID
	ids := appendStreamIDs(buffer[:0], c.Args[5:])
	if err := o.parse(c.Args[5+len(ids):], c.Session.Now()); err != nil {
		return err
	}
	if m.group.LastID.Before(o.lastID) {
		m.group.LastID, m.changed = o.lastID, true
		c.logGroupID(&m)
		if err := m.stream.SaveGroup(&m.group); err != nil {
			return err
		}
	}
	if err := c.openConsumer(&m, c.Args[3]); err != nil {
		return err
	}
	header, taken := c.deferHeader(), 0
	for i, id := range ids {
		expectIDs(ids, i, func(id value.StreamID) {
			m.stream.ExpectPending(&m.group, id)
			m.stream.Expect(id)
		})
		outcome := claimSkipped
		p, isPending, err := m.stream.Pending(&m.group, id)
		if err == nil && (isPending || o.force) {
			outcome, err = c.claim(&m, &o, p, isPending)
		}
		if err != nil {
			return err
		}
		if outcome == claimTaken {
			taken++
		}
	}
	c.setArray(header, taken)
	if err := c.saveConsumer(&m); err != nil {
		return err
	}
	c.storeConsumerCall(&m)
	return nil
}

func (o *claimOptions) parseAuto(args [][]byte) (from value.StreamID, count int64, err error) {
	const usualCount, maxCount = 100, math.MaxInt64 / 16
	const badCount Error = "ERR COUNT must be > 0"
	if o.minIdle, err = parseIntOr(args[0], "ERR Invalid min-idle-time argument for XAUTOCLAIM"); err == nil {
		from, err = parseStreamStart(args[1])
	}
	count = usualCount
	for i := 2; i < len(args) && err == nil; i++ {
		switch {
		case is(args[i], "count") && i+1 < len(args):
			i++
			if count, err = parseAtLeast(args[i], 1, badCount); count > maxCount {
				err = badCount
			}
		case is(args[i], "justid"):
			o.justID = true
		default:
			err = ErrSyntax
		}
	}
	return from, count, err
}

func xautoclaim(c *Call) error {
	const attemptsPerClaim = 10
	var m consumerCall
	o := claimOptions{deliveredAt: c.Session.Now(), deliveries: -1}
	from, count, err := o.parseAuto(c.Args[4:])
	if err == nil {
		err = c.openGroup(&m.groupCall, c.Args[1], c.Args[2], "")
	}
	if err == nil {
		err = c.openConsumer(&m, c.Args[3])
	}
	if err != nil {
		return err
	}
	// The cursor in the reply lets a client go on, whatever made the scan stop.
	count = min(count, maxLoggedClaims)
	var after value.StreamID
	if !from.IsZero() {
		after, _ = from.Prev()
	}
	var dropped []value.StreamID
	c.Reply.Array(3)
	header, taken := c.deferHeader(), 0
	p, more, err := m.stream.PendingAfter(&m.group, nil, after)
	for attempts := count * attemptsPerClaim; more && attempts > 0 && int64(taken+len(dropped)) < count; attempts-- {
		switch outcome, err := c.claim(&m, &o, p, true); {
		case err != nil:
			return err
		case outcome == claimTaken:
			taken++
		case outcome == claimDropped:
			dropped = append(dropped, p.ID)
		}
		p, more, err = m.stream.PendingAfter(&m.group, nil, p.ID)
	}
	if err != nil {
		return err
	}
	c.setHeader(header, func(r *codec.Reply) {
		c.replyID(p.ID) // zero at the end of the list
		r.Array(taken)
	})
	c.Reply.Array(len(dropped))
	for _, id := range dropped {
		c.replyID(id)
	}
	if err := c.saveConsumer(&m); err != nil {
		return err
	}
	c.storeConsumerCall(&m)
	return nil
}
