package server

import (
	"fmt"
	"strings"

	"terrace/codec"
	"terrace/engine/acl"
	"terrace/engine/command"
)

func connectionCommands() []command.Command {
	const flags = command.NoScript | command.Loading | command.Stale | command.Fast | command.NoAuth | command.AllowBusy | command.Barrier
	return []command.Command{
		{Name: "hello", Arity: -1, Flags: flags, Group: "connection", Run: hello,
			Syntax:  "[protover [AUTH username password] [SETNAME clientname]]",
			Summary: "Choose the protocol version, optionally log in, and describe the server."},
		{Name: "auth", Arity: -2, Flags: flags, Group: "connection", Run: auth,
			Syntax: "[username] password", Summary: "Log the connection in."},
		{Name: "reset", Arity: 1, Flags: flags | command.NotQueued, Group: "connection", Run: reset,
			Summary: "Return the connection to the state of a new one."},
		{Name: "quit", Arity: -1, Flags: flags | command.NotQueued, Group: "connection", Run: quit,
			Summary: "Close the connection."},
	}
}

// keyword returns an argument in the form in which options are compared.
func keyword(arg []byte) string { return strings.ToLower(string(arg)) }

// HELLO [protover [AUTH username password] [SETNAME clientname]]
func hello(call *command.Call) error {
	c, options := connOf(call), call.Args[1:]
	version := int64(protocolVersion(call.Reply.RESP3))
	if len(options) > 0 {
		var ok bool
		if version, ok = codec.ParseInt(options[0]); !ok {
			return command.Error("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return command.Error("NOPROTO unsupported protocol version")
		}
		options = options[1:]
	}
	var credentials, name [][]byte
	for len(options) > 0 {
		switch option := keyword(options[0]); {
		case option == "auth" && len(options) >= 3:
			credentials, options = options[1:3], options[3:]
		case option == "setname" && len(options) >= 2:
			name, options = options[1:2], options[2:]
			if !isPrintableWord(name[0]) {
				return errClientName
			}
		default:
			return command.Error(fmt.Sprintf("ERR Syntax error in HELLO option '%s'", options[0]))
		}
	}
	if credentials != nil {
		if err := c.logIn(call, credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if !call.Authenticated {
		return command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
			"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and " +
			"select the RESP protocol version at the same time")
	}
	if name != nil {
		c.setIdentity(func(id *identity) { id.name = string(name[0]) })
	}

	r := &call.Reply
	r.RESP3 = version == 3
	c.speaksRESP3.Store(r.RESP3) // at once: the same pipeline may read keys that are then invalidated
	r.Map(7)
	// Client libraries pick their features by these two.
	r.BulkString("server")
	r.BulkString("redis")
	r.BulkString("version")
	r.BulkString(redisVersion)
	r.BulkString("proto")
	r.Int(version)
	r.BulkString("id")
	r.Int(c.id)
	r.BulkString("mode")
	r.BulkString("standalone")
	r.BulkString("role")
	r.BulkString("master")
	r.BulkString("modules")
	r.Array(0)
	return nil
}

func protocolVersion(resp3 bool) int {
	if resp3 {
		return 3
	}
	return 2
}

// AUTH [username] password
func auth(call *command.Call) error {
	c, user := connOf(call), []byte(acl.DefaultName)
	switch {
	case len(call.Args) > 3:
		return command.ErrSyntax
	case len(call.Args) == 3:
		user = call.Args[1]
	case c.server.users.Default().User().NoPassword():
		return command.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	if err := c.logIn(call, user, call.Args[len(call.Args)-1]); err != nil {
		return err
	}
	call.Reply.OK()
	return nil
}

// RESET
func reset(call *command.Call) error {
	c := connOf(call)
	call.Discard()
	c.stopTracking()
	call.SetReplies(command.RepliesOn)
	c.setMonitoring(false)
	call.Session.Select(0)
	call.Session.SetNoTouch(false)
	call.Reply.RESP3 = false
	// The library at the other end is still the same one.
	c.setIdentity(func(id *identity) { id.name, id.noTouch = "", false })
	c.logOut()
	call.Authenticated = c.loggedIn
	c.noEvict.Store(false)
	c.resetSubscriptions()
	call.Reply.Status("RESET")
	return nil
}

// QUIT
func quit(call *command.Call) error {
	connOf(call).leaveTracking()
	call.Closing = true
	call.Reply.OK()
	return nil
}
