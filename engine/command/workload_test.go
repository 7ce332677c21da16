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

// smallLimits make a few elements cross every threshold.
var smallLimits = slices.Clip(strings.Fields(`--list-max-listpack-size 6 --hash-max-listpack-entries 8 --hash-max-listpack-value 32
	--set-max-intset-entries 6 --set-max-listpack-entries 10 --set-max-listpack-value 32 --zset-max-listpack-entries 8
	--zset-max-listpack-value 32 --stream-node-max-entries 4 --hll-sparse-max-bytes 100`))

// An exchange is a request and its reply, less what depends on the time of day.
type exchange struct {
	request
	reply  string
	failed bool
}

func newExchange(r request, reply string) exchange {
	failed := reply[0] == '-'
	if r.family != nil && r.family.comparable != nil {
		reply = r.family.comparable(r.args, reply)
	}
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(reply, ":")))
	hasDeadline := err == nil && n > 0
	switch name := r.args[0]; {
	case name == "HELLO":
		reply = reply[:1]
	case name == "KEYS":
		reply = readable(r.args, reply)
	case hasDeadline && (name == "TTL" || name == "PTTL"),
		hasDeadline && name == "EXPIRETIME" && n < farFuture,
		hasDeadline && name == "PEXPIRETIME" && n < farFuture*1000:
		reply = "some time"
	}
	return exchange{r, reply, failed}
}

func (s *subject) runWorkload(families []*family) (transcript []exchange) {
	s.t.Logf("seed %d", *seed)
	for _, pipeline := range workload(*seed, workloadPipelines, families) {
		s.disturb()
		var requests [][]any
		for _, r := range pipeline {
			requests = append(requests, r.args)
		}
		for i, reply := range s.client.Pipeline(requests) {
			transcript = append(transcript, newExchange(pipeline[i], reply))
		}
	}
	return transcript
}

func requireSame(t *testing.T, want, got []exchange) {
	require.Len(t, got, len(want))
	for i := range want {
		if want[i].reply != got[i].reply {
			t.Fatalf("request %d: %.80q\nwant %.600q\n got %.600q", i, want[i].args, want[i].reply, got[i].reply)
		}
	}
}

// asInValkey drops the requests on which Valkey has left Redis's rules.
func asInValkey(transcript []exchange) []exchange {
	transcript = slices.Clone(transcript)
	for i, e := range transcript {
		// A quicklist that has shrunk stays one for as long as it happens to have two nodes.
		if e.args[0] == "OBJECT" && e.reply == servertest.Bulk("quicklist") {
			transcript[i].reply = servertest.Bulk("listpack")
		}
	}
	return slices.DeleteFunc(transcript, func(e exchange) bool {
		stringEncoding := e.args[0] == "OBJECT" && slices.Contains([]string{`"int"`, `"embstr"`, `"raw"`}, readable(e.args, e.reply))
		return stringEncoding || e.family != nil && e.family.notInValkey != nil && e.family.notInValkey(e.args)
	})
}

// contents describes all of a key's value that a restart must keep.
func contents(t *testing.T, c *servertest.Client, key any) string {
	switch kind := readable([]any{"TYPE"}, c.Do("TYPE", key)); kind {
	case "string":
		return c.Do("GET", key)
	case "list":
		return c.Do("LRANGE", key, 0, -1)
	case "hash":
		return hashContents(c, key)
	case "set":
		return unordered(c.Do("SMEMBERS", key), 1)
	case "zset":
		return c.Do("ZRANGE", key, 0, -1, "WITHSCORES")
	case "stream":
		return streamContents(c, key)
	case "MBbloom--":
		return c.Do("BF.INFO", key)
	default:
		t.Fatalf("%q is a %s", key, kind)
		return ""
	}
}

// dump lists every key with its value and exact deadline.
func dump(t *testing.T, c *servertest.Client) (lines []string) {
	c.Do("HELLO", 2)
	for db := range workloadDatabases {
		c.Do("SELECT", db)
		lines = append(lines, fmt.Sprint("database ", db, " holds ", say(t, c, "DBSIZE")))
		for _, key := range words(t, strings.Trim(say(t, c, "KEYS *"), "[]")) {
			lines = append(lines, fmt.Sprintf("%q %q %q", key, contents(t, c, key), c.Do("PEXPIRETIME", key)))
		}
	}
	return lines
}

func requireSoundPages(t *testing.T, c *servertest.Client) {
	require.Contains(t, say(t, c, "TIER CHECK"), `["pages" `)
}

func (f *family) test(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	testWorkload(t, f)
}

// testWorkload demands the same replies hot, cold, across restarts and from Valkey, and the
// same data from the log.
func testWorkload(t *testing.T, families ...*family) {
	for name, limits := range map[string][]string{"default limits": nil, "small limits": smallLimits} {
		t.Run(name, func(t *testing.T) {
			// Without tables there is no checkpoint, so the log is never trimmed.
			original, failing := startWithFailingTables(t, errorfs.OpCreate, append(limits, "--maxmemory", "1gb")...)
			failing.Store(true)
			hot := newSubject(t, tiering{}, original)
			want := hot.runWorkload(families)
			data := dump(t, hot.client)
			require.Greater(t, len(data), workloadDatabases, "the workload left no keys")

			t.Run("valkey", func(t *testing.T) {
				s := newSubject(t, tiering{}, servertest.Peer(t, limits...))
				requireSame(t, asInValkey(s.runWorkload(families)), asInValkey(want))
			})
			t.Run("replayed by terrace", func(t *testing.T) {
				c := servertest.Start(t, append(limits, "--dir", copyOfLiveFolder(t, original))...).Dial()
				require.Equal(t, data, dump(t, c))
				requireSoundPages(t, c)
			})
			t.Run("replayed by valkey", func(t *testing.T) {
				c := servertest.Peer(t, append(limits, "--dir", copyOfLiveFolder(t, original), "--appendonly", "yes", "--appenddirname", "log")...).Dial()
				servertest.WaitFor(t, "the log to load", func() bool { return say(t, c, "PING") == "PONG" })
				require.Equal(t, data, dump(t, c))
			})
			t.Run("cold, with restarts", func(t *testing.T) {
				s := newSubject(t, tiering{demoteEvery: 2, restartEvery: 25}, servertest.Start(t, limits...))
				requireSame(t, want, s.runWorkload(families))
				require.Greater(t, s.diskReads(), int64(workloadPipelines))
				requireSoundPages(t, s.client)
			})
			t.Run("replayed from a checkpoint", func(t *testing.T) {
				s := newSubject(t, tiering{demoteEvery: workloadPipelines * 9 / 10}, servertest.Start(t, limits...))
				s.runWorkload(families)
				c := servertest.Start(t, append(limits, "--dir", copyOfLiveFolder(t, s.server))...).Dial()
				require.Equal(t, dump(t, s.client), dump(t, c))
				requireSoundPages(t, c)
			})
		})
	}
}

var allFamilies = []*family{&stringFamily, &bitmapFamily, &hyperLogLogFamily, &listFamily, &hashFamily, &setFamily,
	&zsetFamily, &algebraFamily, &geoFamily, &streamFamily, &sortFamily}

// Here every command also meets keys of every other type.
func TestMixedWorkload(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	testWorkload(t, allFamilies...)
}
