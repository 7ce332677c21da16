package command

import (
	"io"

	"terrace/codec"
	"terrace/engine/value"
	"terrace/rdb"
)

func dumpCommands() []Command {
	return inGroup("generic", []Command{
		{Name: "dump", Arity: 2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: dump,
			Syntax: "key", Summary: "Serialize a key's value as Redis and Valkey do, without its expiry."},
		{Name: "restore", Arity: -4, Flags: Write | DenyOOM | Dangerous, Keys: firstArg, KeyUse: "OW update", Run: restore,
			Syntax:  "key milliseconds payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
			Summary: "Make a key from what DUMP gave, here or on Redis or Valkey."},
	})
}

func dump(c *Call) error {
	h, found, err := c.Session.Get(c.Args[1])
	if !found {
		c.Reply.Null()
		return err
	}
	if c.Last.detaches && h.Kind.Paged() {
		c.Session.AllowDetach()
	}
	dialect := rdb.Redis74
	if c.Session.Engine().Settings().ValkeyDialect {
		dialect = rdb.Valkey9
	}
	// Only a string's payload has a length that is known first, and can go out as it is made.
	sink := payloadSink{call: c}
	var header headerPlace
	if h.Kind == value.StringPaged {
		c.Reply.BulkHeader(int(rdb.StringPayloadSize(h.StringLen())))
	} else {
		header = c.deferHeader()
	}
	if err := c.writePayload(&sink, h, dialect); err != nil {
		return err
	}
	if c.Reply.BulkEnd(); h.Kind != value.StringPaged {
		c.setHeader(header, func(r *codec.Reply) { r.BulkHeader(sink.size) })
	}
	return nil
}

func (c *Call) writePayload(sink io.Writer, h value.Head, dialect rdb.Version) error {
	w := rdb.NewWriter(sink)
	if err := c.values().Dump(w, h, dialect); err != nil {
		return err
	}
	return w.EndPayload()
}

// payloadSink writes the inside of a bulk reply.
type payloadSink struct {
	call *Call
	size int
}

func (s *payloadSink) Write(part []byte) (int, error) {
	c := s.call
	c.Reply.Buf, s.size = append(c.Reply.Buf, part...), s.size+len(part)
	err := c.stream()
	if err == nil && c.spill.size > 0 {
		c.Session.DetachIfAllowed() // so that others need not wait while the file grows
	}
	return len(part), err
}
