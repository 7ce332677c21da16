package server_test

import (
	"crypto/sha256"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

const (
	wrongPass = "-WRONGPASS invalid username-password pair or user is disabled."
	noKey     = "-NOPERM No permissions to access a key"
	noChannel = "-NOPERM No permissions to access a channel"
)

func bobCannotRun(name string) string {
	return "-NOPERM User bob has no permissions to run the '" + name + "' command"
}

func hashRule(password string) string { return fmt.Sprintf("#%x", sha256.Sum256([]byte(password))) }

// newUser creates a user, and returns a client that is logged in as that user.
func newUser(t *testing.T, s *servertest.Server, name, rules string) *servertest.Client {
	t.Helper()
	c := s.Dial()
	converse(t, c, []exchange{{"ACL SETUSER " + name + " on nopass " + rules, ok}, {"AUTH " + name + " any", ok}})
	return c
}

// ask returns a reply as nested slices of strings and numbers.
func ask(t *testing.T, s *servertest.Server, name string, args ...any) any {
	c := s.Dial()
	defer c.Close()
	reply, err := redis.NewConn(c.Conn, servertest.Patience, servertest.Patience).Do(name, args...)
	require.NoError(t, err)
	return withStrings(reply)
}

func withStrings(reply any) any {
	switch reply := reply.(type) {
	case []byte:
		return string(reply)
	case []any:
		for i := range reply {
			reply[i] = withStrings(reply[i])
		}
	}
	return reply
}

// onBoth runs a test against terrace and against Valkey.
func onBoth(t *testing.T, test func(*testing.T, *servertest.Server), args ...string) {
	t.Parallel()
	t.Run("terrace", func(t *testing.T) { test(t, servertest.Start(t, args...)) })
	t.Run("valkey", func(t *testing.T) { test(t, servertest.Peer(t, args...)) })
}

func TestLoggingInAsAUser(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		admin := s.Dial()
		converse(t, s.Dial(), []exchange{
			{"ACL SETUSER bob >one " + hashRule("two") + " +acl", ok},
			{"AUTH bob one", wrongPass},
			{"ACL SETUSER bob on", ok},
			{"AUTH Bob one", wrongPass},
			{"AUTH bob " + hashRule("two")[1:], wrongPass},
			{"AUTH bob two", ok},
			{"ACL SETUSER bob <two", ok},
			{"HELLO 2 AUTH bob two", wrongPass},
			{"ACL WHOAMI", servertest.Bulk("bob")},
			{"PING", bobCannotRun("ping")},
			{"RESET", "+RESET"},
			{"ACL WHOAMI", servertest.Bulk("default")},
			{"ACL DELUSER bob default", "-ERR The 'default' user cannot be removed"},
			{"ACL SETUSER default off", ok},
		})
		c := s.Dial()
		converse(t, c, []exchange{{"PING", noAuth}, {"AUTH default any", wrongPass}})
		assert.Contains(t, c.Do("HELLO", 3, "AUTH", "bob", "one"), "%")
		assert.Contains(t, admin.Do("CLIENT", "LIST"), " user=bob ")
		assert.Equal(t, ":1\r\n", admin.Do("CLIENT", "KILL", "USER", "bob"))
		assert.EqualValues(t, 5, admin.InfoInt("acl_access_denied_auth"))
	})
}

func TestRequirePassIsTheDefaultUsersPassword(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		converse(t, s.Dial(), []exchange{
			{"ACL SETUSER default >one", ok},
			{`CONFIG SET requirepass ""`, ok},
			{"AUTH none", wrongPass},
			{"CONFIG SET requirepass two", ok},
			{"AUTH one", wrongPass},
			{"AUTH default two", ok},
			{`CONFIG SET requirepass ""`, ok},
			{"AUTH default any", ok},
		})
	})
}

func TestPermissionsInTransactions(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		admin, c := s.Dial(), newUser(t, s, "bob", "+@transaction +incr +get +sort ~a ~b")
		converse(t, c, []exchange{
			{"MULTI", ok}, {"INCR a", "+QUEUED"}, {"INCR c", noKey},
			{"EXEC", "-EXECABORT Transaction discarded because of previous errors."},
			{"WATCH c", noKey},
			{"MULTI", ok}, {"INCR a", "+QUEUED"}, {"INCR b", "+QUEUED"}, {"GET a", "+QUEUED"}, {"SORT a BY *", "+QUEUED"},
		})
		converse(t, admin, []exchange{{"ACL SETUSER bob -get resetkeys ~a", ok}})
		const changed = "-NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. " +
			"This command is no longer allowed for the following reason: no permission to "
		assert.Equal(t, "*4\r\n:1\r\n"+changed+"touch the specified keys\r\n"+changed+"execute the command or subcommand\r\n"+
			"-ERR BY option of SORT denied due to insufficient ACL permissions.\r\n", c.Do("EXEC"))
		assert.Regexp(t, `(?s)\ncommand\r.*\nmulti\r.*\nget\r.*\nbob\r.* cmd=exec `, admin.Do("ACL", "LOG", 1))
		assert.EqualValues(t, 3, admin.InfoInt("acl_access_denied_key"))
		assert.EqualValues(t, 1, admin.InfoInt("acl_access_denied_cmd"))
	})
}

func TestSortNeedsEveryKeyForItsPatterns(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		const denied = " option of SORT denied due to insufficient ACL permissions."
		converse(t, newUser(t, s, "bob", "+sort +sort_ro +acl ~l ~w* %W~* (+get ~*)"), []exchange{
			{"SORT l BY nosort", "*0"},
			{"SORT l BY w*", "-ERR BY" + denied},
			{"SORT l BY w* BY nosort", "-ERR BY" + denied},
			{"SORT_RO l GET w*", "-ERR GET" + denied},
			{"ACL SETUSER bob %R~*", ok},
			{"SORT l BY w* GET x*", "*0"},
		})
	})
}

// A pipeline's cold keys are looked up ahead of their commands, which must not run for that.
func TestRefusedCommandsLeaveColdKeysAlone(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	admin, c := s.Dial(), newUser(t, s, "bob", "+@all ~mine")
	for i := range 300 {
		admin.Do("RPUSH", "mine", strings.Repeat("x", 100+i))
	}
	converse(t, admin, []exchange{{"SET theirs 1", ok}, {"TIER DEMOTEALL", ":2"}})
	replies := c.Pipeline([][]any{{"LINDEX", "mine", 150}, {"INCR", "theirs"}, {"GETDEL", "theirs"}})
	assert.Equal(t, []string{servertest.Bulk(strings.Repeat("x", 250)), noKey + "\r\n", noKey + "\r\n"}, replies)
	assert.Equal(t, servertest.Bulk("1"), admin.Do("GET", "theirs"))
}

func TestBlockedCommandIsCheckedWhenItWakes(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		admin, c := s.Dial(), newUser(t, s, "bob", "+@all ~*")
		c.Send("BLPOP l 0\r\n")
		waitForInfo(t, admin, "blocked_clients", 1)
		converse(t, admin, []exchange{{"ACL SETUSER bob resetkeys", ok}, {"RPUSH l a", ":1"}})
		assert.Equal(t, noKey+"\r\n", c.Receive())
		assert.Equal(t, ":1\r\n", admin.Do("LLEN", "l"))
	})
}

func TestClientsThatLoseTheirRightsAreClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		admin := s.Dial()
		subscriber := func(kind, name string) *servertest.Client {
			c := newUser(t, s, "bob", "+@all &a* &b*")
			converse(t, c, []exchange{{"PSUBSCRIBE ab*", noChannel}, {"PUBLISH c m", noChannel}})
			require.Contains(t, c.Do(kind, name), ":1\r\n")
			return c
		}
		kept := subscriber("SUBSCRIBE", "a1")
		lost := []*servertest.Client{subscriber("SUBSCRIBE", "b1"), subscriber("SSUBSCRIBE", "b1"), subscriber("PSUBSCRIBE", "a*")}
		converse(t, admin, []exchange{{"ACL SETUSER bob resetchannels (&a?)", ok}, {"PUBLISH a1 m", ":1"}})
		for _, c := range lost {
			assert.Empty(t, c.ReceiveUntilClosed())
		}
		assert.Contains(t, kept.Receive(), "message")

		self := newUser(t, s, "eve", "+@all")
		self.Send("ACL DELUSER bob eve nobody\r\nPING\r\n")
		assert.Equal(t, ":2\r\n", self.ReceiveUntilClosed())
		assert.Empty(t, kept.ReceiveUntilClosed())
	})
}

func TestACLLog(t *testing.T) {
	t.Parallel()
	var now clock
	s := servertest.StartWith(t, server.Options{Now: now.now}, "--acllog-max-len", "3")
	admin, c := s.Dial(), newUser(t, s, "bob", "+get +publish")
	entries := func(count int) (lines []string) {
		for _, entry := range ask(t, s, "ACL", "LOG", count).([]any) {
			e := entry.([]any)
			lines = append(lines, fmt.Sprint(e[15], " ", e[1], " ", e[3], " ", e[5], " ", e[7], " ", e[9], " ", e[11]))
		}
		return lines
	}
	c.Do("GET", "a")
	c.Do("CLIENT", "ID")
	now.advance(1500 * time.Millisecond)
	c.Do("GET", "a")
	assert.Equal(t, []string{"0 2 key toplevel a bob 0", "1 1 command toplevel client|id bob 1.5"}, entries(10))

	now.advance(61 * time.Second)
	c.Do("GET", "a")
	c.Do("PUBLISH", "c", "m")
	c.Do("AUTH", "eve", "hunter2")
	assert.Equal(t, []string{"4 1 auth toplevel AUTH eve 0", "3 1 channel toplevel c bob 0", "2 1 key toplevel a bob 0"}, entries(10))
	assert.Empty(t, entries(-1))

	c.Do("GET", strings.Repeat("k", 1<<20))
	assert.Less(t, len(admin.Do("ACL", "LOG")), 10_000)
	converse(t, admin, []exchange{{"ACL LOG RESET", ok}, {"ACL LOG", "*0"}, {"CONFIG RESETSTAT", ok}})
	assert.Zero(t, admin.InfoInt("acl_access_denied_key"))
}

func TestGenPass(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := s.Dial()
		assert.Regexp(t, "^[0-9a-f]{64}$", body(c.Do("ACL", "GENPASS")))
		assert.Regexp(t, "^[0-9a-f]{3}$", body(c.Do("ACL", "GENPASS", 9)))
		assert.NotEqual(t, c.Do("ACL", "GENPASS"), c.Do("ACL", "GENPASS"))
		assert.Contains(t, c.Do("ACL", "GENPASS", 4097), "a positive number up to 4096")
		converse(t, c, []exchange{
			{"ACL GENPASS x", "-ERR value is not an integer or out of range"},
			{"ACL genpass 1 2", "-ERR unknown subcommand or wrong number of arguments for 'genpass'. Try ACL HELP."},
		})
	})
}

func TestTierCommandsAreForAdministrators(t *testing.T) {
	t.Parallel()
	converse(t, newUser(t, servertest.Start(t), "bob", "+@all -@admin ~a"), []exchange{
		{"TIER WHERE a", null}, {"TIER WHERE b", noKey},
		{"TIER DEMOTE a", bobCannotRun("tier|demote")}, {"TIER DEMOTEALL", bobCannotRun("tier|demoteall")},
		{"TIER WARM *", bobCannotRun("tier|warm")}, {"TIER CHECK", bobCannotRun("tier|check")},
	})
}

func TestRulesUseTheRealNamesOfRenamedCommands(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c := newUser(t, s, "bob", "+@all -get -flushall ~*")
		converse(t, c, []exchange{
			{"FETCH a", bobCannotRun("get")},
			{"ACL SETUSER bob +fetch", "-ERR Error in ACL SETUSER modifier '+fetch': Unknown command or category name in ACL"},
			{"ACL DRYRUN bob GET a", "-ERR Command 'GET' not found"},
			{"ACL SETUSER bob +get +flushall", ok},
			{"MULTI", ok}, {"FETCH a", "+QUEUED"}, {"EXEC", "*1\r\n" + null},
			{"MULTI", ok},
		})
		assert.Contains(t, c.Do("GET", "a"), "-ERR unknown command")
		assert.Contains(t, c.Do("FLUSHALL"), "-ERR unknown command")
		assert.Contains(t, c.Do("EXEC"), "-EXECABORT")
	}, "--rename-command", "get", "fetch", "--rename-command", "flushall", "")
}

func TestNoErrorOrLogShowsAPassword(t *testing.T) {
	t.Parallel()
	var log logBuffer
	c := servertest.StartWith(t, server.Options{Logger: log.logger()}, "--rename-command", "auth", "login").Dial()
	for _, request := range []string{
		"AUTH hunter2", "LOGIN hunter2", "LOGIN bob hunter2", "LOGIN a b hunter2", "HELLO 3 AUTH hunter2", "HELLO 3 AUTH bob hunter2",
		"ACL SETUSER bob <hunter2", "ACL SETUSER bob #hunter2", "ACL SETUSER bob !hunter2", "ACL SETUSER bob (+get >hunter2)",
		"ACL SETUSER bob (>hunter2", "ACL SETUSR bob >hunter2", "CONFIG SET requirepass hunter2 hz x", "CONFIG SET requirpass hunter2",
	} {
		c.Send(request + "\r\n")
		reply := c.Receive()
		assert.Equal(t, "-", reply[:1], request)
		assert.NotContains(t, reply, "hunter2")
	}
	assert.NotContains(t, c.Do("ACL", "LOG")+log.String(), "hunter2")
}

// startForFarClients starts a server whose TCP clients seem to be on another machine.
func startForFarClients(t *testing.T, args ...string) (local *servertest.Client, dialFar func() *servertest.Client) {
	l := hookedListener{listenOnLoopback(t), func(c *net.TCPConn) (net.Conn, error) { return farConn{c}, nil }}
	path := socketPath(t)
	_, err := startBare(t, server.Options{Listener: l}, append(args, "--unixsocket", path)...)
	require.NoError(t, err)
	return servertest.Dial(t, path), func() *servertest.Client { return servertest.Dial(t, l.Addr().String()) }
}

func TestProtectedModeFollowsTheDefaultUser(t *testing.T) {
	t.Parallel()
	local, far := startForFarClients(t, "--user", "bob", "on", ">pw", "+ping")
	assert.Contains(t, far().ReceiveUntilClosed(), "-DENIED")
	converse(t, local, []exchange{{"ACL SETUSER default resetpass", ok}})
	converse(t, far(), []exchange{{"PING", noAuth}, {"AUTH bob pw", ok}, {"PING", pong}})
}

func TestPermissionsInScripts(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		admin, c := s.Dial(), newUser(t, s, "bob", "+@scripting +get +incr +sort +publish ~a &a")
		for call, want := range map[string]string{
			"'incr', 'a'":            ":1\r\n",
			"'incr', 'b'":            "-ERR ACL failure in script: No permissions to access a key",
			"'del', 'a'":             "-ERR ACL failure in script: User bob has no permissions to run the 'del' command",
			"'publish', 'b', 'm'":    "-ERR ACL failure in script: No permissions to access a channel",
			"'sort', 'a', 'by', '*'": "-ERR BY option of SORT denied",
			"'fetch', 'b'":           "-ERR ACL failure in script: No permissions to access a key",
			"'get', 'a'":             "-ERR Unknown ",
		} {
			assert.Contains(t, c.Do("EVAL", "return redis.call("+call+")", 0), want, call)
		}
		assert.Regexp(t, `(?s)\nlua\r.* cmd=eval `, admin.Do("ACL", "LOG", 1))
		converse(t, c, []exchange{
			{`EVAL "return 1" 1 b`, noKey},
			{`EVAL "return {redis.acl_check_cmd('incr', 'a'), redis.acl_check_cmd('incr', 'b')}" 0`, "*2\r\n:1\r\n" + null},
		})
		assert.EqualValues(t, 3, admin.InfoInt("acl_access_denied_key"))
	}, "--rename-command", "get", "fetch")
}

func TestMonitorAndSlowlogShowNoPassword(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--rename-command", "auth", "login", "--slowlog-log-slower-than", "0")
	c, monitor := s.Dial(), s.Dial()
	converse(t, monitor, []exchange{{"MONITOR", ok}})
	for _, request := range []string{
		"ACL SETUSER bob on >hunter2 +@all", "LOGIN bob hunter2", "LOGIN hunter2", "LOGIN a b hunter2", "AUTH hunter2",
		"HELLO 2 AUTH bob hunter2", "HELLO 2 AUTH hunter2", "CONFIG SET masterauth hunter2", "ACL DRYRUN bob LOGIN hunter2",
		"MULTI", "LOGIN bob hunter2", "CONFIG SET requirepass hunter2", "EXEC", "ECHO end",
	} {
		c.Send(request + "\r\n")
		c.Receive()
	}
	var shown string
	for !strings.Contains(shown, `"end"`) {
		shown += monitor.Receive()
	}
	for _, text := range []string{shown, c.Do("SLOWLOG", "GET", -1)} {
		assert.Contains(t, text, "(redacted)")
		assert.NotContains(t, text, "hunter2")
	}
}
