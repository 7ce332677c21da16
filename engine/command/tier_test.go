package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// converse checks pairs of requests and replies, sent as one pipeline.
func converse(t *testing.T, c *servertest.Client, pairs ...string) {
	t.Helper()
	var pipeline [][]any
	for i := 0; i < len(pairs); i += 2 {
		pipeline = append(pipeline, words(t, pairs[i]))
	}
	for i, reply := range c.Pipeline(pipeline) {
		require.Equal(t, pairs[2*i+1], readable(pipeline[i], reply), "step %d: %s", i, pairs[2*i])
	}
}

func TestTierCommands(t *testing.T) {
	converse(t, servertest.Start(t).Dial(),
		"MSET a1 1 a2 2 b 3", "OK",
		"TIER WHERE a1", "memory",
		"TIER WHERE nothing", "nil",
		"TIER DEMOTE a1 a1 nothing", "1",
		"TIER WHERE a1", "disk",
		"TIER WHERE a2", "memory",
		"GET a1", `"1"`,
		"TIER WHERE a1", "memory",
		"TIER DEMOTEALL", "3",
		"TIER DEMOTEALL", "0",
		"TIER WARM a*", "2",
		"TIER WARM a*", "0",
		"TIER WHERE a2", "memory",
		"TIER WHERE b", "disk",
		"TOUCH b", "1",
		"TIER WHERE b", "memory",
		"TIER DEMOTE", "-ERR wrong number of arguments for 'tier|demote' command",
	)
}

func TestLookingAtAKeyLeavesItCold(t *testing.T) {
	c := servertest.Start(t).Dial()
	converse(t, c, "SET k v EX 1000", "OK", "TIER DEMOTE k", "1")
	for _, line := range []string{
		"TYPE k", "TTL k", "PTTL k", "EXPIRETIME k", "PEXPIRETIME k", "EXISTS k k", "OBJECT ENCODING k", "OBJECT IDLETIME k",
		"OBJECT FREQ k", "OBJECT REFCOUNT k", "SCAN 0", "KEYS *", "RANDOMKEY", "DBSIZE",
	} {
		say(t, c, line)
		require.Equal(t, "disk", say(t, c, "TIER WHERE k"), line)
	}
}

func TestObjectFollowsThePolicy(t *testing.T) {
	c := servertest.Start(t, "--maxmemory-policy", "volatile-lfu", "--lfu-log-factor", "0", "--lfu-decay-time", "0").Dial()
	converse(t, c, "SET k v", "OK", "OBJECT FREQ k", "5", "GET k", `"v"`, "TTL k", "-1", "OBJECT FREQ k", "6")
	require.Contains(t, say(t, c, "OBJECT IDLETIME k"), "-ERR An LFU maxmemory policy is selected")
}

func TestScanReturnsTheKeysOfBothTiers(t *testing.T) {
	c := servertest.Start(t).Dial()
	var want, got []any
	for i := range 300 {
		if i == 200 {
			say(t, c, "TIER DEMOTEALL")
		}
		want = append(want, fmt.Sprint("wanted", i))
		c.Do("MSET", want[i], 1, fmt.Sprint("other", i), 1)
	}
	calls := 0
	for cursor := any("0"); calls == 0 || cursor != "0"; calls++ {
		reply := say(t, c, fmt.Sprint("SCAN ", cursor, " MATCH w* COUNT 20"))
		fields := words(t, strings.NewReplacer("[", "", "]", "").Replace(reply))
		cursor, got = fields[0], append(got, fields[1:]...)
	}
	require.ElementsMatch(t, want, got)
	require.Greater(t, calls, 10)
}

// With "cold" unreadable, each command must fail whole, though "hot" comes first.
func TestDiskErrorLeavesNothingHalfDone(t *testing.T) {
	s, failing := startWithFailingTables(t, errorfs.OpFileReadAt)
	c := s.Dial()
	converse(t, c, "SET cold 1", "OK", "COPY cold hot DB 1", "1", "TIER DEMOTEALL", "2", "SET hot 2", "OK")

	failing.Store(true)
	for _, line := range []string{
		"DEL hot cold", "RENAME hot cold", "COPY hot cold REPLACE", "MOVE hot 1", "MGET hot cold", "EXISTS hot cold", "LCS hot cold",
		"SET cold 3 GET", "SET cold 3 NX", "GETSET cold 3", "GETDEL cold", "INCR cold", "APPEND cold 3", "EXPIRE cold 0", "TTL cold",
	} {
		require.Regexp(t, "^-ERR .*injected error", say(t, c, line), line)
	}
	failing.Store(false)
	converse(t, c, "MGET cold hot", `["1" "2"]`)
}
