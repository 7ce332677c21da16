package server_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

const (
	invalidationStart = ">2\r\n$10\r\ninvalidate\r\n"
	invalidationOfAll = invalidationStart + "_\r\n"
)

func invalidationOf(keys ...string) string {
	text := fmt.Sprintf("%s*%d\r\n", invalidationStart, len(keys))
	for _, key := range keys {
		text += servertest.Bulk(key)
	}
	return text
}

func dialTracking(t *testing.T, s *servertest.Server, options ...any) *servertest.Client {
	c := s.Dial()
	c.Do("HELLO", 3)
	require.Equal(t, "+OK\r\n", c.Do(append([]any{"CLIENT", "TRACKING", "ON"}, options...)...))
	return c
}

// pushesOf returns the pushes that have been made for a client.
func pushesOf(c *servertest.Client) (pushes []string) {
	for reply := c.Do("PING"); reply != "+PONG\r\n"; reply = c.Receive() {
		pushes = append(pushes, reply)
	}
	return pushes
}

// Both servers get the same requests from a tracking client, and from another after "other".
func TestTrackingAnswersAsValkeyDoes(t *testing.T) {
	t.Parallel()
	const steps = `CLIENT GETREDIR; CLIENT TRACKINGINFO; CLIENT CACHING yes; CLIENT TRACKING maybe; CLIENT TRACKING ON PREFIX a
		CLIENT TRACKING ON REDIRECT x; CLIENT TRACKING ON REDIRECT 999999; CLIENT TRACKING ON REDIRECT; CLIENT TRACKING ON BCAST OPTIN
		CLIENT TRACKING ON; CLIENT GETREDIR; CLIENT TRACKING ON BCAST; CLIENT CACHING yes; CLIENT CACHING no
		MGET a b; other SET a 1; other SET a 2; SET b 1; GET a; other SELECT 1; other SET a 1; other SELECT 0
		EVAL return(redis.call([[get]],[[a]])) 0; INCR a; GET a; other FLUSHDB; other SET a 1
		XADD x 1 f v; XLEN x; other XGROUP CREATE x g 0; other XREADGROUP GROUP g c STREAMS x >; other XACK x g 1; other XDEL x 1
		CLIENT TRACKING ON NOLOOP; MGET a b; SET a 1; other SET b 1; CLIENT TRACKINGINFO
		CLIENT TRACKING ON OPTIN; GET a; other SET a 1; CLIENT TRACKING ON OPTOUT; CLIENT CACHING maybe
		CLIENT CACHING yes+MULTI+GET a+GET b+EXEC+GET c; other MSET a 1 b 1 c 1; CLIENT CACHING yes+CLIENT TRACKINGINFO; CLIENT TRACKING OFF
		CLIENT TRACKING ON OPTOUT; CLIENT CACHING no+GET a+GET b; other MSET a 1 b 1; CLIENT TRACKING OFF
		CLIENT TRACKING ON BCAST PREFIX a PREFIX b; CLIENT TRACKING ON BCAST PREFIX c PREFIX ab; CLIENT TRACKINGINFO
		other MSET a2 1 c 1 a1 1 a2 2; other MULTI+SET b2 1+SET b1 1+EXEC; other RENAME c b; other GET a9; FLUSHALL
		RESET+HELLO 3; CLIENT GETREDIR; other SET a 1`
	transcript := func(s *servertest.Server) (lines []string) {
		tracking, other := s.Dial(), s.Dial()
		tracking.Do("HELLO", 3)
		for _, step := range strings.FieldsFunc(steps, func(r rune) bool { return r == ';' || r == '\n' }) {
			requests, fromOther := strings.CutPrefix(strings.TrimSpace(step), "other ")
			c := map[bool]*servertest.Client{true: other, false: tracking}[fromOther]
			for request := range strings.SplitSeq(requests, "+") {
				c.Send(request + "\r\n")
				if reply := c.Receive(); request != "HELLO 3" {
					lines = append(lines, request, reply)
				}
			}
			lines = append(lines, pushesOf(tracking)...)
		}
		return lines
	}
	require.Equal(t, transcript(servertest.Peer(t)), transcript(servertest.Start(t)))
}

func TestOverlappingPrefixesAreRefused(t *testing.T) {
	t.Parallel()
	c := dialTracking(t, servertest.Start(t), "BCAST", "PREFIX", "user:")
	on := []any{"CLIENT", "TRACKING", "ON", "BCAST"}
	require.Contains(t, c.Do(append(on, "PREFIX", "abc", "PREFIX", "b", "PREFIX", "a")...), "'abc' overlaps with another provided prefix 'a'")
	require.Contains(t, c.Do(append(on, "PREFIX", "a", "PREFIX", "us")...), "'us' overlaps with an existing prefix 'user:'")
	require.Contains(t, c.Do(append(on, "PREFIX", strings.Repeat("p", 3<<20))...), "-OOM")
	require.EqualValues(t, 1, c.InfoInt("tracking_total_prefixes"))
}

func TestRedirectedInvalidations(t *testing.T) {
	t.Parallel()
	const message = "*3\r\n$7\r\nmessage\r\n$20\r\n__redis__:invalidate\r\n"
	s := servertest.Start(t)
	target, writer := s.Dial(), s.Dial()
	id := strings.Trim(target.Do("CLIENT", "ID"), ":\r\n")
	target.Do("SUBSCRIBE", "__redis__:invalidate")
	c := dialTracking(t, s, "REDIRECT", id)
	c.Do("GET", "k")
	writer.Do("SET", "k", 1)
	require.Equal(t, message+"*1\r\n$1\r\nk\r\n", target.Receive())
	writer.Do("FLUSHALL")
	require.Equal(t, message+"$-1\r\n", target.Receive())
	require.Empty(t, pushesOf(c))

	c.Do("GET", "k")
	target.Do("QUIT")
	writer.Do("SET", "k", 1)
	require.Equal(t, []string{">2\r\n$21\r\ntracking-redir-broken\r\n:" + id + "\r\n"}, pushesOf(c))
	require.Contains(t, c.Do("CLIENT", "TRACKINGINFO"), "broken_redirect")
}

func TestWhatInvalidatesAColdKey(t *testing.T) {
	t.Parallel()
	var now atomic.Int64
	now.Store(1_000_000)
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(now.Load()) }}, "--hz", "500")
	c, other := dialTracking(t, s), s.Dial()
	other.Pipeline([][]any{{"SET", "k", 1, "PX", 100}, {"HSET", "h", "a", 1, "b", 2}, {"HPEXPIRE", "h", 300, "FIELDS", 1, "a"}})
	c.Pipeline([][]any{{"GET", "k"}, {"HGETALL", "h"}})
	other.Pipeline([][]any{{"TIER", "DEMOTEALL"}, {"GET", "k"}, {"TIER", "DEMOTEALL"}})
	require.Empty(t, pushesOf(c))
	for _, key := range []string{"k", "h"} {
		now.Add(200)
		require.Equal(t, invalidationOf(key), c.Receive())
	}
	other.Do("SWAPDB", 0, 1)
	require.Equal(t, []string{invalidationOfAll}, pushesOf(c))
}

func TestTrackingTableIsBounded(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, "--maxmemory", "16mb")
	c, other := dialTracking(t, s), s.Dial()
	const keys, keyLength = 2000, 1000
	request := []any{"MGET"}
	for i := range keys {
		request = append(request, fmt.Sprintf("%0*d", keyLength, i))
	}
	c.Do(request...)
	kept := other.InfoInt("tracking_total_keys")
	require.Less(t, kept*keyLength, int64(16<<20/32))
	require.Greater(t, kept, int64(100))
	require.Len(t, pushesOf(c), keys-int(kept))

	other.Do("CONFIG", "SET", "tracking-table-max-keys", 10)
	require.Len(t, pushesOf(c), int(kept)-10)
	huge := strings.Repeat("k", 1<<20)
	c.Do("GET", huge)
	require.Equal(t, []string{invalidationOf(huge)}, pushesOf(c))
	require.EqualValues(t, 10, other.InfoInt("tracking_total_items"))

	c.Close()
	servertest.WaitFor(t, "the client to go", func() bool { return other.InfoInt("tracking_clients") == 0 })
	require.Zero(t, other.InfoInt("tracking_total_keys"))
}

// A cachingReader keeps each reply until it is invalidated, in the order in which both arrive.
type cachingReader struct {
	client *servertest.Client
	cache  map[string]int64
}

func (r *cachingReader) receive() (string, error) {
	for {
		reply, err := r.client.TryReceive()
		keys, isPush := strings.CutPrefix(reply, invalidationStart)
		if err != nil || !isPush {
			return reply, err
		}
		for key := range strings.FieldsSeq(keys) {
			delete(r.cache, key)
		}
	}
}

// read asks for the keys in one pipeline, which ends in PING.
func (r *cachingReader) read(keys ...string) error {
	var requests string
	for _, key := range keys {
		requests += servertest.Request("GET", key)
	}
	if _, err := r.client.Conn.Write([]byte(requests + servertest.Request("PING"))); err != nil {
		return err
	}
	for _, key := range keys {
		reply, err := r.receive()
		if err != nil {
			return err
		}
		if r.cache[key], err = strconv.ParseInt(strings.Fields(reply)[1], 10, 64); err != nil {
			return err
		}
	}
	_, err := r.receive()
	return err
}

// Counters only grow. Once a write is acknowledged, a round trip must leave no older value in any cache.
func TestCachesNeverGoStale(t *testing.T) {
	t.Parallel()
	const keys, writes = 8, 300
	key := func(i int) string { return fmt.Sprint("k", i) }
	for name, args := range map[string][]string{"hot": nil, "cold": {"--debug-demote-interval", "2"}, "small table": {"--tracking-table-max-keys", "4"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t, args...)
			for i, c := 0, s.Dial(); i < keys; i++ {
				c.Do("SET", key(i), 0)
			}
			var acknowledged [keys]atomic.Int64
			var writers, readers errgroup.Group
			for seed := range uint64(2) {
				c, random := s.Dial(), rand.New(rand.NewPCG(seed, 1))
				writers.Go(func() error {
					for range writes {
						i := random.IntN(keys)
						increment := []any{"INCR", key(i)}
						if seed == 1 {
							increment = []any{"EVAL", "return redis.call('incr', ARGV[1])", 0, key(i)}
						}
						if _, err := c.Try(increment...); err != nil {
							return err
						}
						acknowledged[i].Add(1)
					}
					return nil
				})
			}
			var done atomic.Bool
			for seed, options := range [][]any{nil, nil, {"BCAST", "PREFIX", "k"}} {
				r, random := cachingReader{dialTracking(t, s, options...), map[string]int64{}}, rand.New(rand.NewPCG(uint64(seed), 2))
				readers.Go(func() error {
					for last := false; !last; {
						last = done.Load()
						if err := r.read(key(random.IntN(keys)), key(random.IntN(keys))); err != nil {
							return err
						}
						var least [keys]int64
						for i := range least {
							least[i] = acknowledged[i].Load()
						}
						if err := r.read(); err != nil {
							return err
						}
						for i := range least {
							if n, cached := r.cache[key(i)]; cached && n < least[i] {
								return fmt.Errorf("reader %d has %d for %s, which has reached %d", seed, n, key(i), least[i])
							}
						}
					}
					return nil
				})
			}
			err := writers.Wait()
			done.Store(true)
			require.NoError(t, readers.Wait())
			require.NoError(t, err)
		})
	}
}

func TestBroadcastDoesNotWaitForTheWriterToRead(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	cache, writer := dialTracking(t, s, "BCAST", "PREFIX", "k"), s.Dial()
	writer.Do("SET", "long", strings.Repeat("v", 1<<20))
	writer.Send("MULTI\r\nSET k 1\r\n" + strings.Repeat("GET long\r\n", 20) + "EXEC\r\n")
	require.Equal(t, invalidationOf("k"), cache.Receive())
}
