package command_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"terrace/engine/servertest"
)

// stage is a server, and a client of it that never blocks.
type stage struct {
	t      *testing.T
	server *servertest.Server
	client *servertest.Client
}

func newStage(t *testing.T, args ...string) *stage {
	t.Parallel()
	server := servertest.Start(t, args...)
	return &stage{t, server, server.Dial()}
}

// expect sends commands, with "; " between them, as one pipeline.
func (s *stage) expect(commands, replies string) {
	s.t.Helper()
	s.client.Send(s.requests(commands))
	s.receive(s.client, replies)
}

func (s *stage) requests(commands string) (raw string) {
	for line := range strings.SplitSeq(commands, "; ") {
		raw += servertest.Request(words(s.t, line)...)
	}
	return raw
}

func (s *stage) receive(c *servertest.Client, replies string) {
	s.t.Helper()
	for want := range strings.SplitSeq(replies, "; ") {
		got, _ := render(c.Receive(), false)
		require.Equal(s.t, want, got)
	}
}

func (s *stage) demote() { require.Regexp(s.t, `^:\d+`, s.client.Do("TIER", "DEMOTEALL")) }

func (s *stage) awaitInfo(field string, n int64) {
	servertest.WaitFor(s.t, fmt.Sprint(field, " to be ", n), func() bool { return s.client.InfoInt(field) == n })
}

type blockedClient struct {
	*servertest.Client
	id string
}

// block returns a new client that has sent the commands, and waits in one of them.
func (s *stage) block(commands string) blockedClient {
	c := s.server.Dial()
	id := say(s.t, c, "CLIENT ID")
	c.Send(s.requests(commands))
	servertest.WaitFor(s.t, commands+" to block", func() bool {
		return strings.Contains(s.client.Do("CLIENT", "LIST", "ID", id), " flags=b")
	})
	return blockedClient{c, id}
}

// killed returns a server with what a kill would leave of this one.
func (s *stage) killed() *stage {
	server := servertest.Start(s.t, "--dir", copyOfLiveFolder(s.t, s.server))
	return &stage{s.t, server, server.Dial()}
}

func TestBlockedClientsAreServedInOrder(t *testing.T) {
	s := newStage(t)
	first, second := s.block("BLPOP other q q 0"), s.block("BLMPOP 0 1 q RIGHT COUNT 2")
	third, fourth := s.block("BLMOVE q out LEFT LEFT 1000"), s.block("BRPOP q 0")
	for field, want := range map[string]int64{
		"blocked_clients": 4, "clients_in_timeout_table": 1, "total_blocking_keys": 2, "total_blocking_keys_on_nokey": 0,
	} {
		require.Equal(t, want, s.client.InfoInt(field), field)
	}
	s.expect("RPUSH q a b c d; EXISTS q; LRANGE out 0 -1", `4; 0; ["b"]`)
	s.receive(first.Client, `["q" "a"]`)
	s.receive(second.Client, `["q" ["d" "c"]]`)
	s.receive(third.Client, `"b"`)

	// A value of another type does not cost a client its place.
	fifth := s.block("BLPOP q 0")
	s.expect("SET q text; DEL q; RPUSH q e; RPUSH q f", "OK; 1; 1; 1")
	s.receive(fourth.Client, `["q" "e"]`)
	s.receive(fifth.Client, `["q" "f"]`)
	require.Zero(t, s.client.InfoInt("total_blocking_keys"))
}

func TestNoCommandOvertakesBlockedClient(t *testing.T) {
	s := newStage(t)
	for command, reply := range map[string]string{
		"LPOP q": "nil", "LLEN q": "0", "DEL q": "0", "TYPE q": "none", "BLPOP q 0.001": "nil", "RENAME q r": "-ERR no such key",
		"DBSIZE": "0", "KEYS *": "[]", "SCAN 0 COUNT 100000": `["0" []]`, "RANDOMKEY": "nil", "FLUSHALL": "OK", "SWAPDB 0 1": "OK",
	} {
		t.Log(command)
		for range 10 {
			waiter := s.block("BLPOP q 0")
			s.expect("RPUSH q a; "+command, "1; "+reply)
			s.receive(waiter.Client, `["q" "a"]`)
			waiter.Close()
		}
	}
}

func TestWaitsThatEndEmptyHanded(t *testing.T) {
	s := newStage(t)
	s.expect("BLPOP q 0.01; BLMOVE q r LEFT LEFT 0.0001; BLMPOP 0.001 1 q LEFT; PING", "nil; nil; nil; PONG")

	timedOut, failed, killed := s.block("BLPOP q 0; PING"), s.block("BLPOP q 0; PING"), s.block("BLPOP q 0; SET after 1")
	s.expect("CLIENT UNBLOCK "+timedOut.id+"; CLIENT UNBLOCK "+timedOut.id, "1; 0")
	s.receive(timedOut.Client, "nil; PONG")
	s.expect("CLIENT UNBLOCK "+failed.id+" ERROR", "1")
	s.receive(failed.Client, "-UNBLOCKED client unblocked via CLIENT UNBLOCK; PONG")
	s.expect("CLIENT KILL ID "+killed.id+"; RPUSH q a; LPOP q", `1; 1; "a"`)
	require.Empty(t, killed.ReceiveUntilClosed())

	gone, next := s.block("BLPOP q 0; SET after 1"), s.block("BLPOP q 0")
	gone.Close()
	s.expect("RPUSH q b; DBSIZE", "1; 0")
	s.receive(next.Client, `["q" "b"]`)

	s.block("BLPOP unused 0").Close()
	s.awaitInfo("blocked_clients", 0)
	s.awaitInfo("total_blocking_keys", 0)

	last := s.block("BLPOP q 0")
	s.server.Stop()
	require.Empty(t, last.ReceiveUntilClosed())
}

func TestBlockedMoves(t *testing.T) {
	s := newStage(t)
	chain := []blockedClient{s.block("BLMOVE b c LEFT LEFT 0"), s.block("BRPOPLPUSH a b 0"), s.block("BLMOVE c a RIGHT RIGHT 0"), s.block("BRPOPLPUSH a a 0")}
	s.expect("RPUSH a x; KEYS *", `1; ["a"]`)
	for _, c := range chain {
		s.receive(c.Client, `"x"`)
	}

	refused, next := s.block("BRPOPLPUSH q text 0"), s.block("BRPOPLPUSH q a 0")
	s.expect("SET text 1; RPUSH q y; LLEN q", "OK; 1; 0")
	s.receive(refused.Client, "-WRONGTYPE Operation against a key holding the wrong kind of value")
	s.receive(next.Client, `"y"`)
	s.killed().expect("DBSIZE; LRANGE a 0 -1", `2; ["y" "x"]`)
}

func TestWhateverMakesAListWakes(t *testing.T) {
	s := newStage(t, "--list-max-listpack-size", "2")
	for _, cold := range []bool{false, true} {
		for _, c := range []struct{ source, command, replies string }{
			{"SELECT 0; RPUSH from a b c", "RENAME from q", "OK"},
			{"SELECT 0; RPUSH from a b c", "COPY from q", "1"},
			{"SELECT 0; RPUSH from c b a", "SORT from ALPHA STORE q", "3"},
			{"SELECT 0; RPUSH from a b c", "SORT from BY missing* STORE q", "3"},
			{"SELECT 1; RPUSH from a b c", "COPY from q DB 0", "1"},
			{"SELECT 1; RPUSH q a b c", "MOVE q 0", "1"},
			{"SELECT 1; RPUSH q a b c", "SWAPDB 0 1", "OK"},
		} {
			s.expect("FLUSHALL; "+c.source, "OK; OK; 3")
			first, second := s.block("BLPOP q 0"), s.block("BRPOP q 0")
			if cold {
				s.demote()
			}
			s.expect(c.command+"; SELECT 0; LRANGE q 0 -1", c.replies+`; OK; ["b"]`)
			s.receive(first.Client, `["q" "a"]`)
			s.receive(second.Client, `["q" "c"]`)
			requireSoundPages(t, s.client)
		}
	}
}

func TestPipelineAroundABlockedCommand(t *testing.T) {
	s := newStage(t, "--list-max-listpack-size", "2")
	s.expect("SET n 1; RPUSH out a b c", "OK; 3")
	s.demote()
	waiter := s.block("INCR n; BLMOVE q out LEFT RIGHT 0; INCR n; LRANGE out 0 -1; BLPOP q 0; GET n")
	s.receive(waiter.Client, "2")
	waiter.Send(s.requests("ECHO late"))
	s.expect("INCRBY n 10", "12")
	s.demote()
	s.expect("RPUSH q d", "1")
	s.receive(waiter.Client, `"d"; 13; ["a" "b" "c" "d"]`)
	s.expect("RPUSH q e f", "2")
	s.receive(waiter.Client, `["q" "e"]; "13"; "late"`)
	s.killed().expect("GET n; LRANGE out 0 -1; LRANGE q 0 -1", `"13"; ["a" "b" "c" "d"]; ["f"]`)
}

func TestEveryElementIsDeliveredOnce(t *testing.T) {
	const producers, each = 3, 700
	s := newStage(t, "--list-max-listpack-size", "4")
	delivered := make(chan string, 2*producers*each)
	var work, consumers errgroup.Group
	repeat := func(line string, handle func(reply string)) {
		c, request := s.server.Dial(), words(t, line)
		consumers.Go(func() error {
			for {
				reply, err := c.Try(request...)
				if err != nil {
					return nil //nolint:nilerr // the test ends by killing its clients
				}
				if reply[0] == '-' {
					return fmt.Errorf("%s: %s", line, reply)
				}
				handle(reply)
			}
		})
	}
	for _, line := range []string{"BLPOP a b c 0", "BRPOP c b 0", "BLPOP b a 0.001", "BLMPOP 0 3 c a b LEFT COUNT 3", "BRPOP a 0"} {
		repeat(line, func(reply string) {
			for word := range strings.FieldsSeq(reply) {
				if strings.HasPrefix(word, "job") {
					delivered <- word
				}
			}
		})
	}
	for _, line := range []string{"BLMOVE a b LEFT RIGHT 0", "BRPOPLPUSH b c 0", "BRPOPLPUSH c a 0.001", "BRPOPLPUSH b a 0"} {
		repeat(line, func(string) {})
	}
	var want []string
	for p := range producers {
		c, random := s.server.Dial(), rand.New(rand.NewPCG(*seed, uint64(p)))
		var requests [][]any
		for i := 0; i < each; {
			push := []any{"RPUSH", string("abc"[random.IntN(3)])}
			for n := 1 + random.IntN(1+random.IntN(12)); n > 0 && i < each; n, i = n-1, i+1 {
				want = append(want, fmt.Sprint("job", p, "-", i))
				push = append(push, want[len(want)-1])
			}
			requests = append(requests, push)
			if others := [][]any{{"DBSIZE"}, {"TIER", "DEMOTEALL"}, {"CLIENT", "UNBLOCK", 1 + random.IntN(10)}}; random.IntN(6) == 0 {
				requests = append(requests, others[random.IntN(len(others))])
			}
		}
		work.Go(func() (err error) {
			for i := 0; i < len(requests) && err == nil; i++ {
				_, err = c.Try(requests[i]...)
			}
			return err
		})
	}
	require.NoError(t, work.Wait())
	servertest.WaitFor(t, "all deliveries", func() bool { return len(delivered) >= len(want) })
	s.client.Do("CLIENT", "KILL", "TYPE", "normal")
	require.NoError(t, consumers.Wait())
	close(delivered)
	times := map[string]int{}
	for job := range delivered {
		times[job]++
	}
	for _, job := range want {
		require.Equal(t, 1, times[job], job)
	}
	s.expect("DBSIZE", "0")
	requireSoundPages(t, s.client)
	s.killed().expect("DBSIZE", "0")
}

func TestBlockedMoveIsDoneBeforeThePushIsAnswered(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c, mover := s.Dial(), s.Dial()
	for range 20 {
		mover.Send(servertest.Request("BLMOVE", "from", "to", "LEFT", "LEFT", 0))
		servertest.WaitFor(t, "the client to block", func() bool { return c.InfoInt("blocked_clients") == 1 })
		require.Equal(t, []string{":1\r\n", servertest.Bulk("x")}, c.Pipeline([][]any{{"RPUSH", "from", "x"}, {"LPOP", "to"}}))
		mover.Receive()
	}
}
