package command

import (
	"bytes"
	"strconv"
)

func connectionCommands() []Command {
	return []Command{
		{Name: "ping", Arity: -1, Flags: Fast, Run: ping,
			Group: "connection", Syntax: "[message]", Summary: "Answer PONG, or with the message."},
		{Name: "echo", Arity: 2, Flags: Loading | Stale | Fast, Run: echo,
			Group: "connection", Syntax: "message", Summary: "Answer with the message."},
		{Name: "time", Arity: 1, Flags: Loading | Stale | Fast, Run: serverTime,
			Group: "server", Summary: "Tell the server's Unix time, in seconds and microseconds."},
	}
}

func ping(c *Call) error {
	switch {
	case len(c.Args) > 2:
		return c.Last.WrongArity()
	case c.Subscribed && !c.Reply.RESP3: // it must look like a message
		c.Reply.Array(2)
		c.Reply.BulkString("pong")
		c.Reply.Bulk(bytes.Join(c.Args[1:], nil))
	case len(c.Args) == 2:
		return echo(c)
	default:
		c.Reply.Status("PONG")
	}
	return nil
}

func echo(c *Call) error {
	c.Reply.Bulk(c.Args[1])
	return nil
}

func serverTime(c *Call) error {
	now := c.Session.Time()
	c.Reply.Array(2)
	c.Reply.BulkString(strconv.FormatInt(now.Unix(), 10))
	c.Reply.BulkString(strconv.Itoa(now.Nanosecond() / 1000))
	return nil
}
