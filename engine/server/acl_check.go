package server

import (
	"fmt"
	"slices"
	"strings"

	"terrace/engine/acl"
	"terrace/engine/command"
)

func (c *conn) user() *acl.User { return c.account.Load().User() }

// userName may be called from any goroutine.
func (c *conn) userName() string { return c.user().Name() }

// logOut makes the connection the default user's, as a new one is.
func (c *conn) logOut() {
	account := c.server.users.Default()
	c.account.Store(account)
	c.loggedIn = account.User().Open()
}

// authenticated reports whether the connection may do more than log in.
func (c *conn) authenticated() bool { return c.loggedIn || c.server.users.Default().User().Open() }

// logIn checks the credentials. A failure leaves an earlier login in force.
func (c *conn) logIn(call *command.Call, name, password []byte) error {
	account := c.server.users.Authenticate(name, password)
	if account == nil {
		c.recordRefusal(call, acl.DeniedAuth, acl.Clip(call.Args[0]), acl.Clip(name))
		return command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.account.Store(account)
	c.loggedIn, call.Authenticated = true, true
	if account.User().Deleted() { // just now, by someone who could not yet see this client
		call.Closing = true
	}
	return nil
}

// permitted is the check of authorize, without a trace in the log or the counters.
func (c *conn) permitted(cmd *command.Command, args [][]byte) error {
	u := c.user()
	if v := c.check(u, cmd, args); v.Reason != acl.Allowed {
		return command.Error("NOPERM " + v.Explain(u, cmd, false))
	}
	return nil
}

func (c *conn) check(u *acl.User, cmd *command.Command, args [][]byte) acl.Verdict {
	defer c.forgetKeys()
	return u.Check(cmd, args, &c.checkedKeys)
}

// forgetKeys lets go of a request's bytes, which would keep its input buffer alive.
func (c *conn) forgetKeys() {
	const maxKept = 64
	if clear(c.checkedKeys); cap(c.checkedKeys) > maxKept {
		c.checkedKeys = nil
	}
	c.checkedKeys = c.checkedKeys[:0]
}

// authorize returns the reply to a command that the user may not run.
func (c *conn) authorize(call *command.Call, u *acl.User, cmd *command.Command, args [][]byte) error {
	v := c.check(u, cmd, args)
	if v.Reason == acl.Allowed {
		return c.authorizePatterns(call, u, cmd, args)
	}
	object := cmd.Name
	if v.Reason != acl.DeniedCommand {
		object = acl.Clip(v.Object)
	}
	c.recordRefusal(call, v.Reason, object, u.Name())
	switch call.Origin() {
	case command.FromScript:
		return command.Error("ERR ACL failure in script: " + v.Explain(u, cmd, false))
	case command.FromExec:
		return command.Error("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: no permission to " + [...]string{
			acl.DeniedCommand: "execute the command or subcommand",
			acl.DeniedKey:     "touch the specified keys",
			acl.DeniedChannel: "access one of the channels used as arguments",
		}[v.Reason])
	}
	return command.Error("NOPERM " + v.Explain(u, cmd, false))
}

// authorizePatterns covers the keys that SORT finds as it runs. As in Redis, that is
// no reason to abort a transaction.
func (c *conn) authorizePatterns(call *command.Call, u *acl.User, cmd *command.Command, args [][]byte) error {
	option := cmd.PatternOption(args)
	if option == "" || call.Origin() == command.FromQueue {
		return nil
	}
	defer c.forgetKeys()
	if !u.ReadsAnyKey(cmd, args, &c.checkedKeys) {
		return command.Error(fmt.Sprintf("ERR %s option of SORT denied due to insufficient ACL permissions.", option))
	}
	return nil
}

// recordRefusal counts a refusal for INFO, and adds it to ACL LOG.
func (c *conn) recordRefusal(call *command.Call, reason acl.Reason, object, username string) {
	s, context := c.server, "toplevel"
	s.count(&s.stats.denied[reason])
	c.publish(false)
	switch origin := call.Origin(); {
	case origin == command.FromScript:
		context = "lua"
	case origin == command.FromExec:
		context = "multi"
		c.mu.Lock()
		c.status.last = s.table.Row("exec") // what the client sent
		c.mu.Unlock()
	case call.Transaction().Open:
		context = "multi"
	}
	var client strings.Builder
	now := s.now()
	c.describe(&client, now)
	s.refusals.Add(acl.Refusal{Reason: reason, Context: context, Object: object, Username: username},
		strings.TrimSuffix(client.String(), "\n"), now, s.config.Current().ACLLogMaxLen)
}

// evictAfterChange closes the clients of users who are gone, and those of the changed
// users who hear a channel that they no longer may.
func (c *conn) evictAfterChange(changed func(*acl.User) bool) {
	c.killMatching(func(other *conn) bool {
		u := other.user()
		return u.Deleted() || changed(u) && other.overhears(u)
	})
	c.applySettings()
}

func (c *conn) overhears(u *acl.User) bool {
	if u.Unrestricted() {
		return false
	}
	channels, patterns, shards := c.subscriptions()
	return slices.ContainsFunc(append(channels, shards...), func(name string) bool { return !u.MayHear([]byte(name), false) }) ||
		slices.ContainsFunc(patterns, func(name string) bool { return !u.MayHear([]byte(name), true) })
}

// confirmSubscription closes a client that lost a channel between the check and the
// subscription: whoever took it away could not yet see the subscriber.
func (c *conn) confirmSubscription(cmd *command.Command, args [][]byte) {
	u, use := c.user(), cmd.ChannelUse()
	if u.Unrestricted() || use == command.Publishes {
		return
	}
	if slices.ContainsFunc(use.Of(args), func(name []byte) bool { return !u.MayHear(name, use == command.SubscribesToPatterns) }) {
		c.kill()
	}
}

// trusted reads a setting that is no, yes or local.
func (c *conn) trusted(setting string) bool {
	return setting == "yes" || setting == "local" && isLocal(c.socket.RemoteAddr())
}

// userFilter is CLIENT KILL's USER.
func (s *Server) userFilter(name []byte) (clientFilter, error) {
	account := s.users.Find(string(name))
	if account == nil {
		return nil, command.Error("ERR No such user '" + string(name) + "'")
	}
	return func(other *conn) bool { return other.account.Load() == account }, nil
}
