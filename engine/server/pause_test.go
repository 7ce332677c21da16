package server_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestPauseHoldsBackWhatMayWrite(t *testing.T) {
	const readOnlyScript = `EVAL "#!lua flags=no-writes\nreturn 1" 0`
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c, writer, scripter := s.Dial(), s.Dial(), s.Dial()
		doAll(writer, "MULTI", "SET a 1")
		doAll(scripter, "MULTI", `EVAL "return 2" 0`)
		require.Equal(t, ok, c.Do("CLIENT", "PAUSE", 600_000, "WRITE"))
		require.Equal(t, ok, c.Do("CLIENT", "PAUSE", 0, "WRITE"), "and the longer one stands")
		writer.Send("EXEC\r\n")
		scripter.Send("EXEC\r\n")
		held := map[*servertest.Client]string{writer: "*1\r\n" + ok, scripter: "*1\r\n:2\r\n"}
		for request, reply := range map[string]string{"SET b 1": ok, "PUBLISH c m": ":0\r\n", "PFCOUNT h": ":0\r\n", `EVAL "return 3" 0`: ":3\r\n"} {
			other := s.Dial()
			other.Send("PING\r\n" + request + "\r\n")
			require.Equal(t, pong, other.Receive(), "earlier replies are sent")
			held[other] = reply
		}
		waitForInfo(t, c, "blocked_clients", int64(len(held)))
		converse(t, c, []exchange{
			{"MGET a b", "*2\r\n" + null + null}, {readOnlyScript, ":1"}, {`EVAL_RO "return 1" 0`, ":1"},
			{"SET a", "-ERR wrong number of arguments for 'set' command"},
			{"MULTI", ok}, {readOnlyScript, "+QUEUED"}, {"EXEC", "*1\r\n:1"},
			{"CLIENT PAUSE x", "-ERR timeout is not an integer or out of range"}, {"CLIENT PAUSE -1", "-ERR timeout is negative"},
			{"CLIENT PAUSE 1 x", "-ERR CLIENT PAUSE mode must be WRITE or ALL"}, {"CLIENT UNPAUSE", ok},
		})
		for other, reply := range held {
			assert.Equal(t, reply, other.Receive())
		}

		start := time.Now()
		assert.Equal(t, pong, doAll(c, "CLIENT PAUSE 30", "PING"))
		assert.Greater(t, time.Since(start), 25*time.Millisecond)
	})
}

func TestNoWriteIsAppliedAfterPauseHasAnswered(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c := s.Dial()
	var writers sync.WaitGroup
	loads := []string{"INCR a", "MULTI\r\nINCR b\r\nEXEC", `EVAL "redis.call('incr','c')" 0`, "LPUSH in v\r\nGET a", "BLMOVE in out LEFT LEFT 0"}
	var conns []*servertest.Client
	for _, load := range loads {
		w, requests := s.Dial(), []byte(strings.Repeat(load+"\r\n", 10))
		conns = append(conns, w)
		writers.Go(func() {
			for _, err := w.Conn.Write(requests); err == nil; _, err = w.Conn.Write(requests) {
				for range strings.Count(string(requests), "\n") {
					_, _ = w.TryReceive()
				}
			}
		})
	}
	for round := range 60 {
		if before := c.Do("GET", "a"); round%2 == 0 {
			servertest.WaitFor(t, "writes", func() bool { return c.Do("GET", "a") != before })
			doAll(c, "CLIENT PAUSE 600000 WRITE")
		} else {
			doAll(c, "MULTI", "LPUSH in v", "CLIENT PAUSE 600000 WRITE", "EXEC")
		}
		appended := c.InfoInt("rdb_changes_since_last_save")
		waitForInfo(t, c, "blocked_clients", int64(len(loads)))
		require.Equal(t, appended, c.InfoInt("rdb_changes_since_last_save"))
		doAll(c, "CLIENT UNPAUSE")
	}
	for _, w := range conns {
		w.Close()
	}
	writers.Wait()
}

func TestPauseStopsExpiryAndEndsWithItsClients(t *testing.T) {
	t.Parallel()
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now})
	c, killed, stopped := s.Dial(), s.Dial(), s.Dial()
	id := idOf(killed)
	doAll(c, "SET k v EX 1", "CLIENT PAUSE 600000 WRITE")
	clock.advance(time.Minute)
	assert.Equal(t, null, c.Do("GET", "k"))
	assert.Zero(t, c.InfoInt("expired_keys"))

	killed.Send("SET a 1\r\n")
	stopped.Send("SET b 1\r\n")
	waitForInfo(t, c, "blocked_clients", 2)
	assert.Equal(t, "b", listed(c, id)["flags"])
	converse(t, c, []exchange{{"CLIENT UNBLOCK " + id, ":0"}, {"CLIENT KILL ID " + id, ":1"}})
	assert.Empty(t, killed.ReceiveUntilClosed())
	s.Restart()
	assert.Empty(t, stopped.ReceiveUntilClosed())
	assert.Equal(t, ":0\r\n", s.Dial().Do("EXISTS", "a", "b"))
}

func TestClientReply(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c, other := s.Dial(), s.Dial()
		c.Do("SET", "large", strings.Repeat("v", 1<<20))
		for _, step := range []struct{ requests, replies string }{
			{"ECHO a,CLIENT REPLY SKIP,ECHO b,ECHO c", servertest.Bulk("a") + servertest.Bulk("c")},
			{"CLIENT REPLY SKIP,CLIENT REPLY SKIP,NOSUCH,PING", pong},
			{"CLIENT REPLY SKIP,CLIENT REPLY ON,PING", ok + pong},
			{"CLIENT REPLY OFF,GET large,MULTI,INCR n,GET large,EXEC,CLIENT REPLY SKIP,PING,PING,CLIENT REPLY ON,GET n", ok + servertest.Bulk("1")},
			{"CLIENT REPLY OFF,RESET,CLIENT REPLY x", "+RESET\r\n-ERR syntax error\r\n"},
			{"CLIENT REPLY OFF,SUBSCRIBE news,PING", "*3\r\n" + servertest.Bulk("subscribe") + servertest.Bulk("news") + ":1\r\n"},
		} {
			c.Send(strings.ReplaceAll(step.requests+",", ",", "\r\n"))
			var got string
			for len(got) < len(step.replies) {
				got += c.Receive()
			}
			assert.Equal(t, step.replies, got, step.requests)
		}
		other.Do("PUBLISH", "news", "m")
		assert.Equal(t, pushed("message", "news", "m"), c.Receive())
	})
}

func TestClientListShowsStateAndResetUndoesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *servertest.Server) {
		c, observer := s.Dial(), s.Dial()
		id := idOf(c)
		expect := func(want string) {
			t.Helper()
			fields := listed(observer, id)
			for pair := range strings.FieldsSeq(want) {
				name, value, _ := strings.Cut(pair, "=")
				assert.Equal(t, value, fields[name], name)
			}
		}
		doAll(observer, "ACL SETUSER u on nopass allkeys allchannels +@all", "WATCH a")
		doAll(c, "HELLO 3 AUTH u any SETNAME me", "SELECT 1", "CLIENT NO-EVICT on", "CLIENT NO-TOUCH on", "SUBSCRIBE a", "SUBSCRIBE b",
			"PSUBSCRIBE p*", "SSUBSCRIBE s", "SELECT 0", "WATCH a b", "SELECT 1", "CLIENT TRACKING on BCAST PREFIX none", "MULTI", "GET a")
		expect("flags=PxtBeT name=me db=1 sub=2 psub=1 ssub=1 multi=1 watch=2 user=u redir=0 resp=3 cmd=get qbuf=0 tot-cmds=14")
		assert.NotEqual(t, "0", listed(observer, id)["multi-mem"])
		assert.EqualValues(t, 2, observer.InfoInt("watching_clients"))
		assert.EqualValues(t, 2, observer.InfoInt("total_watched_keys"))
		assert.Regexp(t, `^id=`+id+` [^\n]*\n$`, body(observer.Do("CLIENT", "LIST", "TYPE", "pubsub")))
		assert.NotContains(t, observer.Do("CLIENT", "LIST", "TYPE", "normal"), "name=me")
		doAll(observer, "UNWATCH", "SET b 1")
		expect("flags=PxtBdeT")

		require.Equal(t, "+RESET\r\n", c.Do("RESET"))
		expect("flags=N name= db=0 sub=0 psub=0 ssub=0 watch=0 multi-mem=0 user=default redir=-1 resp=2")
		for _, field := range []string{"watching_clients", "total_watched_keys", "tracking_clients", "pubsub_clients"} {
			assert.Zero(t, observer.InfoInt(field), field)
		}
		doAll(c, "SUBSCRIBE a")
		converse(t, observer, []exchange{{"CLIENT KILL TYPE normal", ":0"}, {"CLIENT KILL USER u", ":0"}, {"CLIENT KILL TYPE pubsub", ":1"}})
	})
}
