package command_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

var seed = flag.Uint64("seed", 1, "seed of the random workload")

const workloadPipelines = 200

// An exchange is a request and its reply, less what depends on the time of day.
type exchange struct {
	request []any
	reply   string
}

func newExchange(request []any, reply string) exchange {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(reply, ":")))
	hasDeadline := err == nil && n > 0
	switch name := request[0]; {
	case name == "HELLO":
		reply = reply[:1]
	case name == "KEYS":
		reply = readable(request, reply)
	case hasDeadline && (name == "TTL" || name == "PTTL"),
		hasDeadline && name == "EXPIRETIME" && n < farFuture,
		hasDeadline && name == "PEXPIRETIME" && n < farFuture*1000:
		reply = "some time"
	}
	return exchange{request, reply}
}

func (s *subject) runWorkload() (transcript []exchange) {
	s.t.Logf("seed %d", *seed)
	for _, pipeline := range workload(*seed, workloadPipelines) {
		s.disturb()
		for i, reply := range s.client.Pipeline(pipeline) {
			transcript = append(transcript, newExchange(pipeline[i], reply))
		}
	}
	return transcript
}

func requireSame(t *testing.T, want, got []exchange) {
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i].reply, got[i].reply, "request %d: %q", i, want[i].request)
	}
}

// withoutEncodings drops OBJECT ENCODING, where Valkey has left Redis's rules.
func withoutEncodings(transcript []exchange) []exchange {
	return slices.DeleteFunc(slices.Clone(transcript), func(e exchange) bool { return e.request[0] == "OBJECT" })
}

// dump lists every key with its value and exact deadline.
func dump(t *testing.T, c *servertest.Client) (lines []string) {
	c.Do("HELLO", 2)
	for db := range workloadDatabases {
		c.Do("SELECT", db)
		lines = append(lines, fmt.Sprint("database ", db, " holds ", say(t, c, "DBSIZE")))
		for _, key := range words(t, strings.Trim(say(t, c, "KEYS *"), "[]")) {
			lines = append(lines, fmt.Sprintf("%q %q %q", key, c.Do("GET", key), c.Do("PEXPIRETIME", key)))
		}
	}
	return lines
}

func TestWorkload(t *testing.T) {
	want := newSubject(t, tiering{}, servertest.Start(t)).runWorkload()

	t.Run("cold", func(t *testing.T) {
		s := newSubject(t, tiering{demoteEvery: 1}, servertest.Start(t))
		requireSame(t, want, s.runWorkload())
		require.Greater(t, s.diskReads(), int64(2*workloadPipelines))
	})
	t.Run("restarts", func(t *testing.T) {
		s := newSubject(t, tiering{restartEvery: 10}, servertest.Start(t))
		requireSame(t, want, s.runWorkload())
	})
	t.Run("valkey", func(t *testing.T) {
		s := newSubject(t, tiering{}, servertest.Peer(t))
		requireSame(t, withoutEncodings(s.runWorkload()), withoutEncodings(want))
	})
	t.Run("replayed from a checkpoint", func(t *testing.T) {
		s := newSubject(t, tiering{demoteEvery: workloadPipelines * 9 / 10}, servertest.Start(t))
		s.runWorkload()
		recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s.server))
		require.Equal(t, dump(t, s.client), dump(t, recovered.Dial()))
	})
}

func TestWorkloadReplayedFromTheStart(t *testing.T) {
	// Without tables there is no checkpoint, so the log is never trimmed.
	original, failing := startWithFailingTables(t, errorfs.OpCreate)
	failing.Store(true)
	s := newSubject(t, tiering{}, original)
	s.runWorkload()
	want := dump(t, s.client)
	require.Greater(t, len(want), workloadDatabases, "the workload left no keys")

	t.Run("by terrace", func(t *testing.T) {
		recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, original))
		require.Equal(t, want, dump(t, recovered.Dial()))
	})
	t.Run("by valkey", func(t *testing.T) {
		c := servertest.Peer(t, "--dir", copyOfLiveFolder(t, original), "--appendonly", "yes", "--appenddirname", "log").Dial()
		servertest.WaitFor(t, "the log to load", func() bool { return say(t, c, "PING") == "PONG" })
		require.Equal(t, want, dump(t, c))
	})
}
