package server_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// The replies in this file are those of Redis 7.4.

const (
	syntaxError = "-ERR syntax error"
	badName     = "-ERR Client names cannot contain spaces, newlines or special characters."
)

func TestHello(t *testing.T) {
	greeting := func(header, version string) string {
		return header + "\r\n$6\r\nserver\r\n$5\r\nredis\r\n$7\r\nversion\r\n$5\r\n7.4.0\r\n$5\r\nproto\r\n:" + version +
			"\r\n$2\r\nid\r\n:1\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n$4\r\nrole\r\n$6\r\nmaster\r\n$7\r\nmodules\r\n*0\r\n"
	}
	converse(t, servertest.Start(t).Dial(), []exchange{
		{"HELLO", greeting("*14", "2")},
		{"HELLO 1", "-NOPROTO unsupported protocol version"},
		{"HELLO x", "-ERR Protocol version is not an integer or out of range"},
		{`HELLO 3 "a\r\nb"`, "-ERR Syntax error in HELLO option 'a  b'"},
		{"HELLO 3 auth a", "-ERR Syntax error in HELLO option 'auth'"},
		{`HELLO 3 AUTH bob x SETNAME "a b"`, badName},
		{"HELLO 3 AUTH bob x", "-WRONGPASS invalid username-password pair or user is disabled."},
		{"GET k", null},
		{"HELLO 3 AUTH default x SETNAME me", greeting("%7", "3")},
		{"HELLO", greeting("%7", "3")},
		{"GET k", "_"},
		{"CLIENT GETNAME", "$2\r\nme"},
		{"CONFIG GET hz", "%1\r\n$2\r\nhz\r\n$2\r\n10"},
		{"INFO cluster", "=34\r\ntxt:# Cluster\r\ncluster_enabled:0\r\n\r\n"},
		{"HELLO 2", greeting("*14", "2")},
		{"AUTH x", "-ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?"},
		{"AUTH default x", ok},
		{"AUTH a b c", syntaxError},
	})
}

func TestReset(t *testing.T) {
	c := servertest.Start(t).Dial()
	c.Pipeline([][]any{
		{"HELLO", 3, "SETNAME", "me"}, {"SELECT", 3}, {"SET", "k", 1},
		{"CLIENT", "NO-TOUCH", "ON"}, {"CLIENT", "SETINFO", "LIB-NAME", "lib"},
	})
	assert.Equal(t, []string{"+RESET\r\n", null}, c.Pipeline([][]any{{"RESET"}, {"GET", "k"}}))
	assert.Subset(t, listed(c, idOf(c)), map[string]string{"name": "", "db": "0", "resp": "2", "flags": "N", "lib-name": "lib"})
}

func TestClientArguments(t *testing.T) {
	c := servertest.Start(t).Dial()
	converse(t, c, []exchange{
		{"CLIENT", "-ERR wrong number of arguments for 'client' command"},
		{"CLIENT foo", "-ERR unknown subcommand 'foo'. Try CLIENT HELP."},
		{`CLIENT SETNAME "a\nb"`, badName},
		{"CLIENT SETNAME me", ok},
		{`CLIENT SETNAME ""`, ok},
		{"CLIENT GETNAME", null},
		{`CLIENT SETINFO LIB-VER "a b"`, "-ERR LIB-VER cannot contain spaces, newlines or special characters."},
		{"CLIENT SETINFO foo x", "-ERR Unrecognized option 'foo'"},
		{"CLIENT NO-TOUCH x", syntaxError},
		{"CLIENT LIST TYPE foo", "-ERR Unknown client type 'foo'"},
		{"CLIENT LIST TYPE pubsub", servertest.Bulk("")},
		{"CLIENT LIST ID x", "-ERR Invalid client ID"},
		{"CLIENT LIST ID -1 99", servertest.Bulk("")},
		{"CLIENT LIST ID", syntaxError},
		{"CLIENT KILL x", "-ERR No such client"},
		{"CLIENT KILL ID 0", "-ERR client-id should be greater than 0"},
		{"CLIENT KILL ID 99", ":0"},
		{"CLIENT KILL ID 99 x", syntaxError},
		{"CLIENT KILL TYPE x", "-ERR Unknown client type 'x'"},
		{"CLIENT KILL USER x", "-ERR No such user 'x'"},
		{"CLIENT KILL SKIPME x", syntaxError},
		{"CLIENT KILL MAXAGE x", "-ERR maxage is not an integer or out of range"},
		{"CLIENT KILL MAXAGE 0", "-ERR maxage should be greater than 0"},
		{"CLIENT KILL foo x", syntaxError},
	})
	assert.Contains(t, c.Do("CLIENT", "HELP"), "+NO-TOUCH <ON|OFF>\r\n")
}

func TestClientList(t *testing.T) {
	s := servertest.Start(t)
	c, observer := s.Dial(), s.Dial()
	id := idOf(c)
	assert.Regexp(t, `^id=1 addr=\S+ laddr=\S+ fd=\d+ name= age=\d+ idle=0 flags=N db=0 sub=0 psub=0 ssub=0 multi=-1 watch=0 `+
		`qbuf=\d+ qbuf-free=\d+ argv-mem=\d+ multi-mem=0 rbs=\d+ rbp=\d+ obl=0 oll=0 omem=0 tot-mem=\d+ events=r `+
		`cmd=client\|info user=default redir=-1 resp=2 lib-name= lib-ver= tot-net-in=\d+ tot-net-out=4 tot-cmds=1\n$`, body(c.Do("CLIENT", "INFO")))

	c.Pipeline([][]any{
		{"HELLO", 3, "SETNAME", "me"}, {"CLIENT", "SETINFO", "lib-name", "lib"}, {"CLIENT", "SETINFO", "lib-ver", "1.2"},
		{"CLIENT", "NO-TOUCH", "on"}, {"SELECT", 5}, {"GET", "k"},
	})
	assert.Subset(t, listed(observer, id), map[string]string{
		"addr": c.Conn.LocalAddr().String(), "laddr": s.Addr(), "name": "me", "flags": "T", "db": "5",
		"cmd": "get", "resp": "3", "lib-name": "lib", "lib-ver": "1.2",
	})
	assert.Regexp(t, "^id=1 .*\nid=2 .*\n$", body(observer.Do("CLIENT", "LIST", "TYPE", "normal")))
}

func TestNoTouchLeavesKeysOnDisk(t *testing.T) {
	converse(t, servertest.Start(t).Dial(), []exchange{
		{"SET k v", ok},
		{"TIER DEMOTE k", ":1"},
		{"CLIENT NO-TOUCH on", ok},
		{"GET k", "$1\r\nv"},
		{"TIER WHERE k", "+disk"},
	})
}

func TestClientKill(t *testing.T) {
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now})
	dial := func() *servertest.Client {
		c := s.Dial()
		require.Equal(t, pong, c.Do("PING"))
		return c
	}
	killer := dial()
	kills := func(victim *servertest.Client, reply string, filters ...any) {
		t.Helper()
		assert.Equal(t, reply, killer.Do(append([]any{"CLIENT", "KILL"}, filters...)...))
		assert.Empty(t, victim.ReceiveUntilClosed())
	}

	old := dial()
	clock.advance(time.Minute)
	a, b, c, d := dial(), dial(), dial(), dial()
	kills(old, ":1\r\n", "MAXAGE", 30)
	kills(a, ok, a.Conn.LocalAddr())
	kills(b, ":1\r\n", "ID", idOf(b))
	assert.Equal(t, ":0\r\n", killer.Do("CLIENT", "KILL", "ADDR", c.Conn.LocalAddr(), "ID", idOf(d)))
	assert.Equal(t, ":0\r\n", killer.Do("CLIENT", "KILL", "TYPE", "pubsub"))
	kills(c, ":1\r\n", "ADDR", c.Conn.LocalAddr(), "USER", "default")
	kills(d, ":1\r\n", "LADDR", s.Addr(), "TYPE", "normal")
	assert.EqualValues(t, 1, killer.InfoInt("connected_clients"))
	kills(killer, ":1\r\n", "TYPE", "normal", "SKIPME", "no")
}

func TestConfig(t *testing.T) {
	c := servertest.Start(t).Dial()
	converse(t, c, []exchange{
		{"CONFIG SET a", "-ERR wrong number of arguments for 'config|set' command"},
		{"CONFIG SET a b c", syntaxError},
		{"CONFIG SET hz 20 a b", "-ERR Unknown option or number of arguments for CONFIG SET - 'a'"},
		{"CONFIG GET hz nosuch", "*2\r\n$2\r\nhz\r\n$2\r\n10"},
		{"CONFIG REWRITE", "-ERR The server is running without a config file"},
		{"SET k v", ok},
		{"CONFIG SET maxmemory 48mb maxmemory-policy allkeys-lfu", ok},
	})
	assert.EqualValues(t, 48<<20, c.InfoInt("maxmemory"))
	assert.Regexp(t, `^:\d+`, c.Do("OBJECT", "FREQ", "k"), "the engine has the new policy")
	assert.Contains(t, c.Do("CONFIG", "HELP"), "+RESETSTAT\r\n")
}

func TestConfigRewriteSurvivesRestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "terrace.conf")
	require.NoError(t, os.WriteFile(file, []byte("hz 15\n"), 0o600))
	s := servertest.Start(t, file)
	converse(t, s.Dial(), []exchange{{"CONFIG SET hz 25", ok}, {"CONFIG REWRITE", ok}})
	s.Restart()
	c := s.Dial()
	assert.EqualValues(t, 25, c.InfoInt("hz"))
	assert.Equal(t, file, c.Info("config_file"))
}

func TestShutdown(t *testing.T) {
	s := servertest.Start(t)
	converse(t, s.Dial(), []exchange{
		{"SHUTDOWN x", syntaxError},
		{"SHUTDOWN SAVE NOSAVE", syntaxError},
		{"SHUTDOWN ABORT NOW", syntaxError},
		{"SHUTDOWN ABORT", "-ERR No shutdown in progress."},
	})
	c, bystander := s.Dial(), s.Dial()
	require.Equal(t, pong, bystander.Do("PING"))
	c.Send("SET k kept\r\nSHUTDOWN NOSAVE NOW FORCE\r\nSET k never\r\n")
	assert.Equal(t, ok, c.ReceiveUntilClosed())

	next, err := startBare(t, server.Options{Listener: listenOnLoopback(t)}, "--dir", s.Dir())
	require.NoError(t, err, "the folder is free once SHUTDOWN has returned")
	assert.Equal(t, servertest.Bulk("kept"), servertest.Dial(t, next.Addr().String()).Do("GET", "k"))
	assert.Empty(t, bystander.ReceiveUntilClosed())
}

func TestInfoSections(t *testing.T) {
	c := servertest.Start(t).Dial()
	titles := func(sections ...any) string {
		reply := c.Do(append([]any{"INFO"}, sections...)...)
		return strings.ReplaceAll(strings.Join(regexp.MustCompile(`(?m)^# \w+`).FindAllString(reply, -1), ""), "#", "")
	}
	const all = " Server Clients Memory Persistence Stats Replication CPU Errorstats Cluster Tier Keyspace"
	assert.Equal(t, all, titles())
	assert.Equal(t, strings.Replace(all, "Errorstats", "Commandstats Errorstats Latencystats", 1), titles("everything"))
	assert.Equal(t, all, titles("cpu", "default"))
	assert.Equal(t, " CPU Tier", titles("TIER", "cpu", "nosuch", "cpu"))
	assert.Equal(t, servertest.Bulk(""), c.Do("INFO", "nosuch"))

	seen := make(map[string]bool)
	for line := range strings.Lines(body(c.Do("INFO"))) {
		assert.Regexp(t, `^(# \w+|[a-z0-9_]+:[^\r]*|)\r\n$`, line)
		if name, _, isField := strings.Cut(line, ":"); isField {
			assert.False(t, seen[name], "%s appears twice", name)
			seen[name] = true
		}
	}
	assert.Equal(t, "7.4.0", c.Info("redis_version"))
	assert.Equal(t, "master", c.Info("role"))
	c.Do("SET", "k", "v")
	assert.Positive(t, c.InfoInt("used_memory"))
}

func TestInfoCounts(t *testing.T) {
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now})
	c, gone := s.Dial(), s.Dial()
	const requests = "SET a 1\r\nSET b 1 EX 5\r\nSET c 1 EX 100\r\nGET a\r\nGET nosuch\r\nINCRBY a x\r\nQUIT\r\n"
	gone.Send(requests)
	gone.ReceiveUntilClosed()
	assert.EqualValues(t, 7, c.InfoInt("total_commands_processed"))
	counts := map[string]int64{"total_connections_received": 2, "total_error_replies": 1, "keyspace_hits": 1, "keyspace_misses": 1}
	for field, want := range counts {
		assert.Equal(t, want, c.InfoInt(field), field)
	}
	assert.Regexp(t, `^keys=3,expires=2,avg_ttl=\d+,subexpiry=0$`, c.Info("db0"))
	assert.NotContains(t, c.Do("INFO", "keyspace"), "db1")

	clock.advance(10 * time.Second)
	assert.Equal(t, null, c.Do("GET", "b"))
	waitForInfo(t, c, "expired_keys", 1)
	servertest.WaitFor(t, "a rate", func() bool {
		clock.advance(time.Millisecond)
		return c.InfoInt("instantaneous_ops_per_sec") > 0
	})

	require.Equal(t, ok, c.Do("CONFIG", "RESETSTAT"))
	assert.EqualValues(t, 1, c.InfoInt("total_commands_processed"))
	for field := range counts {
		assert.Zero(t, c.InfoInt(field), field)
	}
}

func TestInfoTier(t *testing.T) {
	c := servertest.Start(t).Dial()
	expect := func(want map[string]int64) {
		t.Helper()
		for field, n := range want {
			assert.Equal(t, n, c.InfoInt(field), field)
		}
	}
	converse(t, c, []exchange{{"MSET a 1 b 2 c 3", ok}, {"DBSIZE", ":3"}})
	expect(map[string]int64{"tier_hot_keys": 3, "tier_cold_keys": 0})
	assert.Positive(t, c.InfoInt("tier_dirty_bytes"))

	converse(t, c, []exchange{{"TIER DEMOTEALL", ":3"}})
	expect(map[string]int64{"tier_hot_keys": 0, "tier_cold_keys": 3, "tier_demotions": 3, "tier_dirty_bytes": 0, "evicted_keys": 0})
	assert.Positive(t, c.InfoInt("tier_disk_bytes"))

	converse(t, c, []exchange{{"CONFIG RESETSTAT", ok}, {"GET a", "$1\r\n1"}, {"GET a", "$1\r\n1"}})
	expect(map[string]int64{"tier_hot_keys": 1, "tier_cold_keys": 2, "tier_promotions": 1, "tier_loads": 1})
	assert.Positive(t, c.InfoInt("tier_disk_reads"))
	assert.Equal(t, "0.5000", c.Info("tier_memory_hit_rate"))
}
