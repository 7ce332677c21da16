package server

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"terrace/codec"
	"terrace/engine/command"
)

const errClientName = command.Error("ERR Client names cannot contain spaces, newlines or special characters.")

func clientCommands() []command.Command {
	const flags = command.NoScript | command.Loading | command.Stale
	return []command.Command{{
		Name: "client", Arity: -2, Group: "connection", Summary: "Inspect and manage connections.",
		Subcommands: []command.Command{
			{Name: "id", Arity: 2, Flags: flags, Run: clientID,
				Summary: "Return this connection's ID."},
			{Name: "getname", Arity: 2, Flags: flags, Run: clientGetName,
				Summary: "Return this connection's name."},
			{Name: "setname", Arity: 3, Flags: flags, Run: clientSetName,
				Syntax: "name", Summary: "Name this connection; an empty name removes it."},
			{Name: "setinfo", Arity: 4, Flags: flags, Run: clientSetInfo,
				Syntax: "<LIB-NAME name|LIB-VER version>", Summary: "Record the client library's name or version."},
			{Name: "info", Arity: 2, Flags: flags, Run: clientInfo,
				Summary: "Describe this connection."},
			{Name: "list", Arity: -2, Flags: flags | command.Admin, Run: clientList,
				Syntax: "[TYPE type|ID id [id ...]]", Summary: "Describe the connections, one on each line."},
			{Name: "kill", Arity: -3, Flags: flags | command.Admin | command.Barrier, Run: clientKill,
				Syntax:  "[ip:port] [ID id] [ADDR ip:port] [LADDR ip:port] [TYPE type] [USER name] [MAXAGE seconds] [SKIPME <YES|NO>]",
				Summary: "Close the connections that match every filter."},
			{Name: "unblock", Arity: -3, Flags: flags | command.Admin, Run: clientUnblock,
				Syntax: "id [TIMEOUT|ERROR]", Summary: "End a blocked client's wait, as if its time were up or with an error."},
			{Name: "no-evict", Arity: 3, Flags: flags | command.Admin, Run: clientNoEvict,
				Syntax: "<ON|OFF>", Summary: "Exempt this connection from maxmemory-clients."},
			{Name: "tracking", Arity: -3, Flags: flags, Run: clientTracking,
				Syntax:  "<ON|OFF> [REDIRECT id] [BCAST] [PREFIX prefix [PREFIX prefix ...]] [OPTIN] [OPTOUT] [NOLOOP]",
				Summary: "Be told when keys that this connection may have cached change."},
			{Name: "caching", Arity: 3, Flags: flags, Run: clientCaching,
				Syntax: "<YES|NO>", Summary: "Track the next command's keys under OPTIN, or leave them out under OPTOUT."},
			{Name: "getredir", Arity: 2, Flags: flags, Run: clientGetRedir,
				Summary: "Return the ID that invalidations go to: 0 for this connection, -1 without tracking."},
			{Name: "trackinginfo", Arity: 2, Flags: flags, Run: clientTrackingInfo,
				Summary: "Describe this connection's tracking."},
			{Name: "pause", Arity: -3, Flags: flags | command.Admin | command.Barrier, Run: clientPause,
				Syntax: "timeout [WRITE|ALL]", Summary: "Hold back all commands, or those that may write, for so many milliseconds."},
			{Name: "unpause", Arity: 2, Flags: flags | command.Admin, Run: clientUnpause,
				Summary: "End a pause."},
			{Name: "reply", Arity: 3, Flags: flags | command.NoMulti, Run: clientReply,
				Syntax: "<ON|OFF|SKIP>", Summary: "Turn this connection's replies on or off, or skip the next."},
			{Name: "no-touch", Arity: 3, Flags: flags | command.Barrier, Run: clientNoTouch,
				Syntax: "<ON|OFF>", Summary: "Stop this connection's reads from counting as use of a key."},
		},
	}}
}

// isPrintableWord reports whether s can stand as a value in CLIENT LIST.
func isPrintableWord(s []byte) bool {
	return !slices.ContainsFunc(s, func(b byte) bool { return b < '!' || b > '~' })
}

func clientID(call *command.Call) error {
	call.Reply.Int(connOf(call).id)
	return nil
}

func clientGetName(call *command.Call) error {
	if name := connOf(call).snapshot().name; name != "" {
		call.Reply.BulkString(name)
	} else {
		call.Reply.Null()
	}
	return nil
}

func clientSetName(call *command.Call) error {
	if !isPrintableWord(call.Args[2]) {
		return errClientName
	}
	connOf(call).setIdentity(func(id *identity) { id.name = string(call.Args[2]) })
	call.Reply.OK()
	return nil
}

func clientSetInfo(call *command.Call) error {
	attribute, value := call.Args[2], call.Args[3]
	var set func(*identity)
	switch keyword(attribute) {
	case "lib-name":
		set = func(id *identity) { id.libName = string(value) }
	case "lib-ver":
		set = func(id *identity) { id.libVersion = string(value) }
	default:
		return command.Error(fmt.Sprintf("ERR Unrecognized option '%s'", attribute))
	}
	if !isPrintableWord(value) {
		return command.Error(fmt.Sprintf("ERR %s cannot contain spaces, newlines or special characters.", attribute))
	}
	connOf(call).setIdentity(set)
	call.Reply.OK()
	return nil
}

func clientNoTouch(call *command.Call) error {
	mode := keyword(call.Args[2])
	if mode != "on" && mode != "off" {
		return command.ErrSyntax
	}
	call.Session.SetNoTouch(mode == "on")
	connOf(call).setIdentity(func(id *identity) { id.noTouch = mode == "on" })
	call.Reply.OK()
	return nil
}

func clientReply(call *command.Call) error {
	switch keyword(call.Args[2]) {
	case "on":
		call.SetReplies(command.RepliesOn)
		call.Reply.OK()
	case "off":
		call.SetReplies(command.RepliesOff)
	case "skip":
		call.SetReplies(command.SkipNextReply)
	default:
		return command.ErrSyntax
	}
	return nil
}

func clientInfo(call *command.Call) error {
	c := connOf(call)
	c.replyWithList([]*conn{c})
	return nil
}

// CLIENT LIST [TYPE type | ID id [id ...]]
func clientList(call *command.Call) error {
	c, options := connOf(call), call.Args[2:]
	all := c.server.clients()
	var listed []*conn
	switch {
	case len(options) == 0:
		listed = all
	case len(options) == 2 && keyword(options[0]) == "type":
		matches, err := typeFilter(options[1])
		if err != nil {
			return err
		}
		listed = slices.DeleteFunc(all, func(other *conn) bool { return !matches(other) })
	case len(options) >= 2 && keyword(options[0]) == "id":
		for _, arg := range options[1:] {
			id, ok := codec.ParseInt(arg)
			if !ok {
				return command.Error("ERR Invalid client ID")
			}
			if i := slices.IndexFunc(all, func(other *conn) bool { return other.id == id }); i >= 0 {
				listed = append(listed, all[i])
			}
		}
	default:
		return command.ErrSyntax
	}
	c.replyWithList(listed)
	return nil
}

// typeFilter takes a monitor for a normal client, as Redis does.
func typeFilter(name []byte) (clientFilter, error) {
	switch keyword(name) {
	case "normal":
		return func(other *conn) bool { return !other.subscribed() }, nil
	case "pubsub":
		return (*conn).subscribed, nil
	case "master", "replica", "slave":
		return func(*conn) bool { return false }, nil
	}
	return nil, command.Error(fmt.Sprintf("ERR Unknown client type '%s'", name))
}

func (c *conn) replyWithList(conns []*conn) {
	c.publish(false)
	now := c.server.now()
	var text strings.Builder
	for _, other := range conns {
		other.describe(&text, now)
	}
	c.call.Reply.Verbatim(text.String())
}

func seconds(d time.Duration) int64 { return int64(d / time.Second) }

// CLIENT KILL ip:port
// CLIENT KILL filter value [filter value ...]
func clientKill(call *command.Call) error {
	c, options := connOf(call), call.Args[2:]
	if len(options) == 1 {
		if c.killMatching(func(other *conn) bool { return other.addr() == string(options[0]) }) == 0 {
			return command.Error("ERR No such client")
		}
		call.Reply.OK()
		return nil
	}

	// By name, so that a repeated filter replaces the earlier one.
	filters := map[string]clientFilter{"skipme": func(other *conn) bool { return other != c }}
	for ; len(options) > 0; options = options[2:] {
		if len(options) == 1 {
			return command.ErrSyntax
		}
		name := keyword(options[0])
		filter, err := c.killFilter(name, options[1])
		if err != nil {
			return err
		}
		filters[name] = filter
	}
	call.Reply.Int(c.killMatching(func(other *conn) bool {
		for _, matches := range filters {
			if !matches(other) {
				return false
			}
		}
		return true
	}))
	return nil
}

type clientFilter func(*conn) bool

func (c *conn) killFilter(name string, value []byte) (clientFilter, error) {
	number, isNumber := codec.ParseInt(value)
	switch name {
	case "id":
		if !isNumber || number < 1 {
			return nil, command.Error("ERR client-id should be greater than 0")
		}
		return func(other *conn) bool { return other.id == number }, nil
	case "maxage":
		if !isNumber {
			return nil, command.Error("ERR maxage is not an integer or out of range")
		}
		if number < 1 {
			return nil, command.Error("ERR maxage should be greater than 0")
		}
		now := c.server.now()
		return func(other *conn) bool { return seconds(now.Sub(other.created)) >= number }, nil
	case "addr":
		return func(other *conn) bool { return other.addr() == string(value) }, nil
	case "laddr":
		return func(other *conn) bool { return other.localAddr() == string(value) }, nil
	case "type":
		return typeFilter(value)
	case "user":
		return c.server.userFilter(value)
	case "skipme":
		if skip := keyword(value); skip == "yes" || skip == "no" {
			return func(other *conn) bool { return other != c || skip == "no" }, nil
		}
	}
	return nil, command.ErrSyntax
}

func (c *conn) killMatching(matches clientFilter) (killed int64) {
	for _, other := range c.server.clients() {
		if !matches(other) {
			continue
		}
		killed++
		if other == c {
			c.call.Closing = true // after the reply
		} else {
			other.kill()
		}
	}
	return killed
}
