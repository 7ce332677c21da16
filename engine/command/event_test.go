package command_test

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// A listener subscribes to every channel. A message on the channel "end" follows each request,
// so that it is known which events are whose.
type listener struct{ *servertest.Client }

var eventPipelines = flag.Int("event-pipelines", 50, "length of the workloads whose events are compared")

var endOfEvents = []any{"PUBLISH", "end", ""}

func listen(s *servertest.Server) (l listener, id string) {
	l.Client = s.Dial()
	id = readable(endOfEvents, l.Do("CLIENT", "ID"))
	l.Do("PSUBSCRIBE", "*")
	return l, id
}

// next returns the messages up to the next end, each as its channel and payload.
func (l listener) next() (messages [][2]string) {
	for {
		reply := l.Receive()
		_, rest, _ := strings.Cut(reply, "\r\n")
		var parts []string
		for rest != "" {
			var part string
			if part, rest = render(rest, false); part[0] == '"' {
				part, _ = strconv.Unquote(part)
			}
			parts = append(parts, part)
		}
		message := [2]string(parts[len(parts)-2:])
		if message[0] == "end" {
			return messages
		}
		messages = append(messages, message)
	}
}

// effects is what a request publishes, and which of its first two arguments it invalidates.
type effects struct {
	request     []any
	events      []string
	invalidated []string
	failed      bool
}

// A wrapper turns a request into those that are sent for it.
type wrapper func(request []any) [][]any

func plainly(request []any) [][]any       { return [][]any{request} }
func inTransaction(request []any) [][]any { return [][]any{{"MULTI"}, request, {"EXEC"}} }

func inScript(request []any) [][]any {
	if request[0] == "HELLO" || request[0] == "SELECT" {
		return plainly(request)
	}
	return [][]any{append([]any{"EVAL", "redis.pcall(unpack(ARGV))", 0}, request...)}
}

func (s *subject) effectsOfWorkload(families []*family, wrap wrapper) (all []effects) {
	l, id := listen(s.server)
	require.Equal(s.t, "OK", say(s.t, s.client, "CONFIG SET notify-keyspace-events KEAnm"))
	require.Equal(s.t, "OK", say(s.t, s.client, "CLIENT TRACKING ON REDIRECT "+id))
	for _, pipeline := range workload(*seed, *eventPipelines, families) {
		s.disturb()
		var requests [][]any
		var ends []int
		for _, r := range pipeline {
			for _, key := range firstArguments(r.args) {
				requests = append(requests, []any{"OBJECT", "REFCOUNT", key}) // a read that sends no event
			}
			requests = append(append(requests, wrap(r.args)...), endOfEvents)
			ends = append(ends, len(requests)-1)
		}
		replies := s.client.Pipeline(requests)
		for i, r := range pipeline {
			all = append(all, newEffects(r.args, replies[ends[i]-1], l.next()))
		}
	}
	return all
}

// firstArguments leaves out those that are too long to be the workload's keys.
func firstArguments(request []any) []any {
	return slices.DeleteFunc(slices.Clone(request[1:min(3, len(request))]), func(arg any) bool { return len(fmt.Sprint(arg)) > 1000 })
}

func newEffects(request []any, reply string, messages [][2]string) effects {
	e := effects{request: request, failed: reply[0] == '-'}
	for _, m := range messages {
		if m[0] != "__redis__:invalidate" {
			e.events = append(e.events, m[0]+" "+m[1])
		} else if m[1] == "nil" || slices.ContainsFunc(firstArguments(request), func(key any) bool { return m[1] == fmt.Sprintf("[%q]", fmt.Sprint(key)) }) {
			e.invalidated = append(e.invalidated, m[1])
		}
	}
	slices.Sort(e.invalidated)
	return e
}

// asValkeyAgrees takes out what Valkey does otherwise, or Redis and Valkey both.
func asValkeyAgrees(all []effects) []effects {
	all = slices.Clone(all)
	for i := range all {
		e := &all[i]
		name := e.request[0].(string)
		if e.events = slices.Clone(e.events); e.failed || strings.HasPrefix(name, "SORT") {
			// The arguments are checked in another order there, and SORT's patterns miss keys.
			e.events = slices.DeleteFunc(e.events, func(event string) bool { return strings.Contains(event, "keymiss") })
		}
		switch {
		case name == "SWAPDB", name == "LTRIM", name == "BITFIELD" && slices.Contains(e.request, "FAIL"): // they invalidate less there
			e.invalidated = nil
		case name == "XREAD": // it misses each key twice there
			e.events = slices.Compact(slices.Sorted(slices.Values(e.events)))
		case name == "HSETEX" && slices.Contains(e.request, "EXAT") && len(e.invalidated) == 0: // fields come and go there
			e.events = nil
		case strings.Contains(name, "EXPIRE"): // a time that has passed is an expiry in Valkey, and a delete in Redis
			for j := range e.events {
				e.events[j] = strings.Replace(e.events[j], "expired", "del", 1)
			}
		}
	}
	return all
}

func requireSameEffects(t *testing.T, want, got []effects) {
	require.Len(t, got, len(want))
	differences := 0
	for i, w := range want {
		if g := got[i]; !slices.Equal(w.events, g.events) || !slices.Equal(w.invalidated, g.invalidated) {
			t.Errorf("seed %d, request %d: %.40q\nwant %.60q, %.40q\n got %.60q, %.40q", *seed, i, w.request, w.events, w.invalidated, g.events, g.invalidated)
			differences++
			require.Less(t, differences, 10)
		}
	}
}

func TestEventsAndInvalidationsOfWorkloads(t *testing.T) {
	t.Parallel()
	all := []*family{&stringFamily, &bitmapFamily, &hyperLogLogFamily, &listFamily, &hashFamily, &setFamily,
		&zsetFamily, &algebraFamily, &geoFamily, &streamFamily, &sortFamily}
	testEffects(t, "mixed", all, plainly, inTransaction, inScript)
	for _, f := range all {
		testEffects(t, f.name, []*family{f}, plainly)
	}
}

func testEffects(t *testing.T, name string, families []*family, wrappers ...wrapper) {
	t.Run(name, func(t *testing.T) {
		if len(families) == 1 {
			servertest.AboutVolume(t)
		}
		t.Parallel()
		run := func(how tiering, s *servertest.Server, wrap wrapper) []effects {
			defer s.Stop()
			return newSubject(t, how, s).effectsOfWorkload(families, wrap)
		}
		got := run(tiering{}, servertest.Start(t, smallLimits...), plainly)
		require.True(t, slices.ContainsFunc(got, func(e effects) bool { return len(e.events) > 0 && len(e.invalidated) > 0 }))
		for _, wrap := range wrappers {
			requireSameEffects(t, got, run(tiering{demoteEvery: 5}, servertest.Start(t, smallLimits...), wrap))
		}
		requireSameEffects(t, asValkeyAgrees(run(tiering{}, servertest.Peer(t, smallLimits...), plainly)), asValkeyAgrees(got))
	})
}

// eventProbe runs requests, and shows their events as "name:key".
type eventProbe struct {
	t        *testing.T
	client   *servertest.Client
	listener listener
	now      atomic.Int64
}

func newEventProbe(t *testing.T, args ...string) *eventProbe {
	p := &eventProbe{t: t}
	p.now.Store(1_000_000)
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(p.now.Load()) }}, args...)
	p.client = s.Dial()
	p.listener, _ = listen(s)
	return p
}

func (p *eventProbe) events(lines ...string) string {
	for _, line := range lines {
		require.NotRegexp(p.t, "^-", say(p.t, p.client, line), line)
	}
	p.client.Do(endOfEvents...)
	var events []string
	for _, m := range p.listener.next() {
		events = append(events, strings.TrimPrefix(m[0], "__keyevent@0__:")+":"+m[1])
	}
	return strings.Join(events, " ")
}

// The events are Redis 7.4's, for the cases that the workloads leave out.
func TestEventsOfSingleCommands(t *testing.T) {
	t.Parallel()
	p := newEventProbe(t, "--notify-keyspace-events", "EAnm")
	for _, step := range [][2]string{
		{"HSET h a 1 b 2 c 3", "new:h hset:h"},
		{"HEXPIRE h 100 FIELDS 1 a", "hexpire:h"},
		{"HEXPIRE h 100 FIELDS 1 absent", ""},
		{"HPERSIST h FIELDS 1 a", "hpersist:h"},
		{"HEXPIRE h 0 FIELDS 1 a", "hdel:h"},
		{"HSETEX h EX 100 FIELDS 1 a 1", "hset:h hexpire:h"},
		{"HGETEX h PERSIST FIELDS 1 a", "hpersist:h"},
		{"HPEXPIREAT h 1 FIELDS 3 a b c", "hdel:h del:h"},
		{"SADD s a b c", "new:s sadd:s"},
		{"SPOP s", "spop:s"},
		{"SPOP s 1", "spop:s"},
		{"SPOP s", "spop:s del:s"},
		{"BF.RESERVE b 0.01 10", "new:b bf.reserve:b"},
		{"BF.MADD b x y", "bf.add:b"},
		{"BF.ADD b x", ""},
		{"MOVE b 1", "__keyevent@1__:new:b move_from:b __keyevent@1__:move_to:b"},
		{"SET k v", "new:k set:k"},
		{"TIER DEMOTE k", ""},
		{"GET k", ""},
		{"TIER WHERE absent", ""},
		{"WATCH absent", ""},
		{"TIER DEMOTE k", ""},
		{"SET k w", "set:k"},
		{"CONFIG SET notify-keyspace-events Ed", ""},
		{"BF.ADD c x", "bf.add:c"},
		{"DEL c", ""},
		{"CONFIG SET notify-keyspace-events A", ""},
		{"DEL k", ""},
	} {
		require.Equal(t, step[1], p.events(step[0]), step[0])
	}
}

func TestEventsOfRestore(t *testing.T) {
	t.Parallel()
	p := newEventProbe(t, "--notify-keyspace-events", "EAnm")
	p.events("SET k v")
	_, payload, _ := strings.Cut(strings.TrimSuffix(p.client.Do("DUMP", "k"), "\r\n"), "\r\n")
	p.client.Do("RESTORE", "k", 5000, payload, "REPLACE")
	require.Equal(t, "new:k restore:k", p.events())
	p.client.Do("RESTORE", "k", 1, payload, "REPLACE", "ABSTTL")
	require.Equal(t, "del:k", p.events())
}

func TestEventsOfABlockedPop(t *testing.T) {
	t.Parallel()
	p := newEventProbe(t, "--notify-keyspace-events", "EAnm")
	blocked := servertest.Dial(t, p.client.Conn.RemoteAddr().String())
	blocked.Send(servertest.Request("BLMOVE", "from", "to", "LEFT", "RIGHT", 0))
	servertest.WaitFor(t, "the pop to block", func() bool { return p.client.InfoInt("blocked_clients") == 1 })
	p.client.Do("LPUSH", "from", "x")
	require.Equal(t, servertest.Bulk("x"), blocked.Receive())
	require.Equal(t, "new:from lpush:from new:to rpush:to lpop:from del:from", p.events())
}

func TestExpiryIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	for _, demote := range []string{"PING", "TIER DEMOTEALL"} {
		for _, c := range []struct{ name, request, want string }{
			{"sweeper", "PING", "expired:k"},
			{"read", "GET k", "expired:k"},
			{"delete", "DEL k", "expired:k"},
			{"blind write", "SET k w", "expired:k set:k"},
			{"another type", "LPUSH k w", "expired:k lpush:k"},
		} {
			t.Run(c.name+" after "+demote, func(t *testing.T) {
				t.Parallel()
				hz := map[bool]string{true: "500", false: "1"}[c.request == "PING"]
				p := newEventProbe(t, "--notify-keyspace-events", "EA", "--hz", hz)
				require.Equal(t, "set:k expire:k", p.events("SET k v PX 100", demote))
				p.now.Add(200)
				require.Equal(t, c.want, p.await(c.want, c.request))
				require.Empty(t, p.events("EXISTS k", "TIER DEMOTEALL", "EXISTS k"))
			})
		}
		t.Run("fields after "+demote, func(t *testing.T) {
			t.Parallel()
			p := newEventProbe(t, "--notify-keyspace-events", "EA", "--hz", "500")
			p.events("HSET h a 1 b 2", "HPEXPIRE h 100 FIELDS 1 a", "HPEXPIRE h 300 FIELDS 1 b", demote)
			for _, want := range []string{"hexpired:h", "hexpired:h del:h"} {
				p.now.Add(200)
				require.Equal(t, want, p.await(want))
			}
		})
	}
}

func TestSetWithAPastDeadlineExpires(t *testing.T) {
	t.Parallel()
	const want = "set:k expire:k expired:k"
	require.Equal(t, want, newEventProbe(t, "--notify-keyspace-events", "EA").await(want, "SET k v PXAT 1"))
}

// await runs the requests, and collects events until they are as long as those wanted.
func (p *eventProbe) await(want string, lines ...string) (events string) {
	events = p.events(lines...)
	servertest.WaitFor(p.t, want, func() bool {
		events = strings.TrimSpace(events + " " + p.events())
		return len(events) >= len(want)
	})
	return events
}
