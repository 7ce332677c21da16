package command_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// In a case, lines that start with ">" are another client's, and "+" moves the clock a second on.
func TestWatch(t *testing.T) {
	t.Parallel()
	var now atomic.Int64
	now.Store(1_000_000)
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }})
	c, other := s.Dial(), s.Dial()
	for lines, trips := range map[string]bool{
		"SET k 1; WATCH k; > GET k":                                      false,
		"SET k 1; WATCH k; > SET k 1":                                    true,
		"SET k 1; WATCH k; SET k 2":                                      true,
		"WATCH j k k; > SET k 1; > DEL k":                                true,
		"WATCH k; > DEL k; > SET other 1":                                false,
		"SET k 1; WATCH k; > SET k 2; UNWATCH":                           false,
		"SET k 1; WATCH k; > SET k 2; MULTI; DISCARD":                    false,
		"SET k 1; WATCH k; > SET k 2; RESET":                             false,
		"SET k 1; WATCH k; > TIER DEMOTEALL; > GET k; > TIER DEMOTE k":   false,
		"SET k 1; TIER DEMOTEALL; WATCH k; > SET k 2; > TIER DEMOTEALL":  true,
		"SET k 1; WATCH k; > EXPIRE k 100":                               true,
		"SET k 1; WATCH k; > RENAME k j":                                 true,
		"SET k 1; WATCH k; > SELECT 1; > SET k 2":                        false,
		"SET k 1; WATCH k; SELECT 1; > SET k 2":                          true,
		"SET k 1 PX 500; WATCH k; +":                                     true,
		"SET k 1 PX 500; TIER DEMOTEALL; WATCH k; +":                     true,
		"SET k 1 PX 1500; WATCH k; +":                                    false,
		"SET k 1 PX 500; +; WATCH k; > DEL k":                            false,
		"HSET k f v g w; HPEXPIRE k 500 FIELDS 1 f; WATCH k; +":          true,
		"SET k 1; TIER DEMOTEALL; WATCH k; > FLUSHALL":                   true,
		"WATCH k; > SET j 1; > FLUSHDB":                                  false,
		"SET k 1; WATCH k; > SWAPDB 0 1":                                 true,
		"> SELECT 1; > SET k 1; > TIER DEMOTEALL; WATCH k; > SWAPDB 0 1": true,
		"WATCH k; > SET j 1; > SWAPDB 0 1":                               false,
		"XGROUP CREATE k g $ MKSTREAM; XGROUP CREATECONSUMER k g c; WATCH k; +; > XREADGROUP GROUP g c STREAMS k >": false,
	} {
		for line := range strings.SplitSeq("> SELECT 0; SELECT 0; FLUSHALL; "+lines, "; ") {
			if line == "+" {
				now.Add(1000)
			} else if request, ok := strings.CutPrefix(line, "> "); ok {
				require.NotRegexp(t, "^-", say(t, other, request), line)
			} else {
				require.NotRegexp(t, "^-", say(t, c, line), line)
			}
		}
		want := map[bool]string{true: "OK QUEUED nil 0", false: "OK QUEUED [1] 1"}[trips]
		require.Equal(t, want, sayAll(t, c, "MULTI", "INCR done", "EXEC", "EXISTS done"), lines)
	}
}

func sayAll(t *testing.T, c *servertest.Client, lines ...string) string {
	var replies []string
	for _, line := range lines {
		replies = append(replies, say(t, c, line))
	}
	return strings.Join(replies, " ")
}

func TestMisplacedCommandsInATransaction(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	require.Equal(t, "OK -ERR MULTI calls can not be nested -ERR WATCH inside MULTI is not allowed QUEUED [1]",
		sayAll(t, c, "MULTI", "MULTI", "WATCH k", "INCR k", "EXEC"))
	require.Equal(t, "OK -ERR Command not allowed inside a transaction -EXECABORT Transaction discarded because of previous errors.",
		sayAll(t, c, "MULTI", "TIER DEMOTEALL", "EXEC"))
	require.Equal(t, `OK QUEUED RESET "1"`, sayAll(t, c, "MULTI", "INCR k", "RESET", "GET k"))
}

func TestTransactionIsLoggedAsOne(t *testing.T) {
	t.Parallel()
	var now atomic.Int64
	now.Store(1_000_000)
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}, "--hz", "1")
	c := s.Dial()
	sayAll(t, c, "MULTI", "GET a", "EXEC", "MULTI", "GET a", "INCR a", "EXEC", "MULTI", "SETEX b 1 x", "SELECT 1", "LPOP l", "RPUSH l y", "EXEC", "RPUSH l z")
	require.Equal(t, []string{"SET a 1", "MULTI", "SET b x PXAT 1001000", "RPUSH l y", "EXEC", "RPUSH l z"}, loggedCommands(t, s))
	recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s)).Dial()
	require.Equal(t, `"1" OK ["y" "z"]`, sayAll(t, recovered, "GET a", "SELECT 1", "LRANGE l 0 -1"))
}

func TestBlockedClientSeesOnlyTheEndOfATransaction(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c, waiter := s.Dial(), s.Dial()
	waiter.Send(servertest.Request("BLPOP", "l", 0))
	servertest.WaitFor(t, "the client to block", func() bool { return c.InfoInt("blocked_clients") == 1 })
	require.Equal(t, `OK QUEUED QUEUED [1 "gone"]`, sayAll(t, c, "MULTI", "RPUSH l gone", "LPOP l", "EXEC"))
	require.Equal(t, `OK QUEUED QUEUED [1 OK] 1`, sayAll(t, c, "MULTI", "RPUSH l gone", "SET l text", "EXEC", "DEL l"))
	require.Equal(t, `OK QUEUED QUEUED [1 2] ["first"]`, sayAll(t, c, "MULTI", "RPUSH l first", "LPUSH l second", "EXEC", "LRANGE l 0 -1"))
	require.Equal(t, `["l" "second"]`, readable([]any{"BLPOP"}, waiter.Receive()))
}

// The queue, the replies and the log's frame all go through files here.
func TestTransactionLargerThanItsBuffers(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	s := servertest.Start(t, "--maxmemory", "16mb")
	const n = 3000
	element := func(i int) string { return strings.Repeat(fmt.Sprintf("%04d", i), 500) }
	requests, answers, elements := [][]any{{"MULTI"}}, []string{}, []string{}
	for i := range n {
		requests = append(requests, []any{"RPUSH", "l", element(i)}, []any{"LINDEX", "l", i})
		elements = append(elements, servertest.Bulk(element(i)))
		answers = append(answers, fmt.Sprintf(":%d\r\n", i+1), elements[i])
	}
	want, all := fmt.Sprintf("*%d\r\n", 2*n+2)+strings.Join(answers, ""), fmt.Sprintf("*%d\r\n", n)+strings.Join(elements, "")
	replies := s.Dial().Pipeline(append(requests, []any{"LRANGE", "l", 0, -1}, []any{"PING"}, []any{"EXEC"}, []any{"LLEN", "l"}))
	require.True(t, replies[len(replies)-2] == want+all+"+PONG\r\n")
	require.Equal(t, ":3000\r\n", replies[len(replies)-1])
	recovered := servertest.Start(t, "--dir", copyOfLiveFolder(t, s)).Dial()
	require.True(t, recovered.Do("LRANGE", "l", 0, -1) == all)
	requireSoundPages(t, recovered)
}

func TestTransactionWhoseRepliesFitNowhereStillRunsWhole(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	noTemps := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if strings.Contains(op.Path, "staging/temp") {
			return errorfs.ErrInjected
		}
		return nil
	}))
	s := servertest.StartWith(t, server.Options{FS: noTemps}, "--maxmemory", "16mb", "--disk-direct-io", "no")
	c, value := s.Dial(), strings.Repeat("v", 50_000)
	c.Do("SET", "k", value)
	exec := func(reads int) (string, error) {
		c.Pipeline(slices.Concat([][]any{{"MULTI"}}, slices.Repeat([][]any{{"GET", "k"}}, reads), [][]any{{"INCR", "done"}}))
		return c.Try("EXEC")
	}
	reply, err := exec(20)
	require.NoError(t, err)
	require.True(t, reply == "*21\r\n"+strings.Repeat(servertest.Bulk(value), 20)+":1\r\n")
	reply, err = exec(200)
	require.Error(t, err)
	require.Empty(t, reply)
	require.Equal(t, `"2"`, say(t, s.Dial(), "GET done"))
}

func TestOversizedTransactionChangesNothing(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c, value := servertest.Start(t).Dial(), strings.Repeat("v", 60_000)
	reply := c.Do("MULTI")
	for i := 0; reply[0] == '+' && i < 5000; i++ {
		reply = c.Do("SET", i, value)
	}
	require.Contains(t, reply, "-OOM command not allowed when the keys that one transaction changes pass 268435456 bytes")
	require.Equal(t, "-EXECABORT Transaction discarded because of previous errors. 0", sayAll(t, c, "EXEC", "DBSIZE"))
}

// Whoever reads cold keys under the gate must not wait for a load whose maker waits for the gate.
func TestColdReadsUnderTheGateBesidePipelines(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--debug-demote-interval", "1")
	c := s.Dial()
	var gets [][]any
	for i := range 100 {
		c.Do("SET", fmt.Sprint("k", i), i)
		c.Do("RPUSH", "l", i)
		gets = append(gets, []any{"GET", fmt.Sprint("k", i)})
	}
	transaction := append(append([][]any{{"MULTI"}, {"SET", "blind", 1}, {"DBSIZE"}, {"INFO"}}, gets...), []any{"EXEC"})
	var clients sync.WaitGroup
	for _, pipeline := range [][][]any{gets, gets, {{"SORT", "l", "GET", "k*"}}, transaction} {
		c := s.Dial()
		clients.Go(func() {
			for range 100 {
				if replies := c.Pipeline(pipeline); !strings.HasSuffix(replies[len(replies)-1], servertest.Bulk("99")) {
					t.Errorf("%v gave %.100q", pipeline[0], replies[len(replies)-1])
				}
			}
		})
	}
	clients.Wait()
}

// splitArray returns the elements of a reply.
func splitArray(reply string) (elements []string) {
	_, rest, _ := strings.Cut(reply, "\r\n")
	for rest != "" {
		_, after := render(rest, false)
		elements, rest = append(elements, rest[:len(rest)-len(after)]), after
	}
	return elements
}

// The mixed workload must give the same replies and data when its commands come in groups.
func TestWorkloadInUnits(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	options := server.Options{Now: func() time.Time { return time.UnixMilli(4_000_000_000_000) }}
	plain := newSubject(t, tiering{}, servertest.StartWith(t, options, smallLimits...))
	want := plain.runWorkload(allFamilies)
	data := dump(t, plain.client)

	for name, runGroup := range map[string]func(*subject, []exchange){
		"transactions": (*subject).runAsTransaction,
		"scripts":      (*subject).runAsScript,
	} {
		run := func(s *subject) {
			for rest, size := want, 1; len(rest) > 0; size = size*7%150 + 1 {
				if rest[0].args[0] == "HELLO" {
					s.disturb()
				}
				n := 0
				for n < min(size, len(rest)) && fitsInUnit(rest[n]) {
					n++
				}
				if n == 0 {
					n++
					s.client.Do(rest[0].args...)
				} else {
					runGroup(s, rest[:n])
				}
				rest = rest[n:]
			}
			require.Equal(s.t, data, dump(s.t, s.client))
		}
		t.Run(name+", cold, with restarts", func(t *testing.T) {
			s := newSubject(t, tiering{demoteEvery: 1, restartEvery: 40}, servertest.StartWith(t, options, smallLimits...))
			run(s)
			require.Greater(t, s.diskReads(), int64(workloadPipelines))
			requireSoundPages(t, s.client)
		})
		t.Run(name+", replayed", func(t *testing.T) {
			original, failing := startWithFailingTablesAnd(t, options, errorfs.OpCreate, append(smallLimits, "--maxmemory", "1gb")...)
			failing.Store(true)
			run(newSubject(t, tiering{}, original))
			c := servertest.StartWith(t, options, append(smallLimits, "--dir", copyOfLiveFolder(t, original))...).Dial()
			require.Equal(t, data, dump(t, c))
			requireSoundPages(t, c)
			c = servertest.Peer(t, append(smallLimits, "--dir", copyOfLiveFolder(t, original), "--appendonly", "yes", "--appenddirname", "log")...).Dial()
			servertest.WaitFor(t, "the log to load", func() bool { return say(t, c, "PING") == "PONG" })
			require.Equal(t, data, dump(t, c))
		})
	}
}

// fitsInUnit leaves out what would abort a transaction, or not outlast a script.
func fitsInUnit(e exchange) bool {
	return e.args[0] != "HELLO" && e.args[0] != "SELECT" && !strings.Contains(e.reply, "wrong number of arg") && !strings.Contains(e.reply, "unknown ")
}

func (s *subject) runAsTransaction(group []exchange) {
	requests := [][]any{{"MULTI"}}
	for _, e := range group {
		requests = append(requests, e.args)
	}
	var got []exchange
	for i, reply := range splitArray(s.client.Pipeline(append(requests, []any{"EXEC"}))[len(group)+1]) {
		// A move that may not wait has the other kind of nil.
		if reply == "$-1\r\n" && group[i].reply == "*-1\r\n" && strings.HasPrefix(fmt.Sprint(group[i].args[0]), "B") {
			reply = group[i].reply
		}
		got = append(got, newExchange(group[i].request, reply))
	}
	requireSame(s.t, group, got)
}

// runAsScript declares no keys. Replies change on their way through Lua, so it compares only which are errors.
func (s *subject) runAsScript(group []exchange) {
	request, want := []any{"EVAL", `
		local failed, at = {}, 1
		while at <= #ARGV do
			local reply = redis.pcall(unpack(ARGV, at + 1, at + ARGV[at]))
			failed[#failed + 1] = type(reply) == 'table' and reply.err and '-' or '+'
			at = at + ARGV[at] + 1
		end
		return table.concat(failed)`, 0}, ""
	for _, e := range group {
		request = append(append(request, len(e.args)), e.args...)
		want += map[bool]string{true: "-", false: "+"}[e.failed]
	}
	require.Equal(s.t, servertest.Bulk(want), s.client.Do(request...))
}
