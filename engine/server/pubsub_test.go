package server_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// pushed returns a RESP2 push of strings.
func pushed(parts ...any) string { return servertest.Request(parts...) }

func newsSubscriber(t *testing.T, c *servertest.Client) *servertest.Client {
	require.Contains(t, c.Do("SUBSCRIBE", "news"), "subscribe")
	return c
}

func TestPubSubAnswersAsValkeyDoes(t *testing.T) {
	t.Parallel()
	servers := []*servertest.Server{servertest.Peer(t), servertest.Start(t)}
	// Each is one pipeline. Lines that start with ">" are another client's.
	for _, lines := range []string{
		"SUBSCRIBE a b a; PSUBSCRIBE a*; SSUBSCRIBE a; > PUBLISH a 1; > SPUBLISH a 2; > PUBLISH ab 3; > PUBLISH c 4",
		"UNSUBSCRIBE; PUNSUBSCRIBE; SUNSUBSCRIBE; UNSUBSCRIBE x; SUBSCRIBE a; PUNSUBSCRIBE; SUNSUBSCRIBE; UNSUBSCRIBE; GET k",
		"SUBSCRIBE a; PING; PING x; PING x y; GET k; CLIENT GETNAME; MULTI; NOTHING; GET; PUBLISH a 1; UNSUBSCRIBE a; PING",
		"SSUBSCRIBE a b; PING; > PUBSUB SHARDNUMSUB a c; > PUBSUB SHARDCHANNELS b*; > PUBSUB CHANNELS; SUNSUBSCRIBE b c",
		`SUBSCRIBE a b ""; PSUBSCRIBE p* q*; > PUBSUB NUMSUB a c; > PUBSUB NUMSUB; > PUBSUB CHANNELS a*; > PUBSUB NUMPAT; > PUBLISH "" ""`,
		"PUBSUB CHANNELS a b; PUBSUB NUMPAT a; PUBSUB; PUBLISH a; SUBSCRIBE",
		"SUBSCRIBE a; PSUBSCRIBE b; SSUBSCRIBE c; RESET; PING; > PUBLISH a 1; > PUBSUB NUMPAT; > SPUBLISH c 1",
		"SUBSCRIBE a; PUBLISH a 1; PING; PUBLISH a 2; NOTHING; PUBLISH a 3",
		"MULTI; SUBSCRIBE a; PING; PUBLISH a 1; GET k; PSUBSCRIBE b c; UNSUBSCRIBE a; EXEC; PING",
		"MULTI; SSUBSCRIBE a; SUNSUBSCRIBE a; EXEC",
	} {
		for _, protocol := range []int{2, 3} {
			var heard [2]string
			for i, s := range servers {
				c, other := s.Dial(), s.Dial()
				c.Do("HELLO", protocol)
				for line := range strings.SplitSeq(lines, "; ") {
					if request, isOthers := strings.CutPrefix(line, "> "); isOthers {
						other.Send(request + "\r\n")
						heard[i] += other.Receive()
						continue
					}
					c.Send(line + "\r\n")
					if strings.Contains(lines, line+"; >") {
						heard[i] += untilPong(c)
					}
				}
				c.Send("QUIT\r\n")
				heard[i] += c.ReceiveUntilClosed()
			}
			assert.Equal(t, heard[0], heard[1], "RESP%d: %s", protocol, lines)
		}
	}
}

func untilPong(c *servertest.Client) (heard string) {
	for c.Send("PING mark\r\n"); !strings.HasSuffix(heard, "mark\r\n"); {
		heard += c.Receive()
	}
	return heard
}

func TestPubSubInInfo(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c, observer := s.Dial(), s.Dial()
	c.Send("SUBSCRIBE a b\r\nPSUBSCRIBE c d e\r\nSSUBSCRIBE f\r\n")
	untilPong(c)
	counts := map[string]int64{"pubsub_clients": 1, "pubsub_channels": 2, "pubsub_patterns": 3, "pubsubshard_channels": 1}
	for field, want := range counts {
		assert.Equal(t, want, observer.InfoInt(field), field)
	}
	c.Close()
	for field := range counts {
		waitForInfo(t, observer, field, 0)
	}
}

// Subscribers come and go during the publishing. Each must hear a run without gaps
// from every publisher, between its two confirmations.
func TestMessagesKeepTheirOrder(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	stop := make(chan struct{})
	var publishers sync.WaitGroup
	defer publishers.Wait()
	defer close(stop)
	for p := range 3 {
		c := s.Dial()
		publishers.Go(func() {
			for n := 1; ; n++ {
				select {
				case <-stop:
					return
				default:
					_, err := c.Try("PUBLISH", "news", fmt.Sprint(p, n))
					assert.NoError(t, err)
				}
			}
		})
	}
	clients := []*servertest.Client{s.Dial(), s.Dial(), s.Dial()}
	for round := range 20 {
		for _, c := range clients {
			c.Send("SUBSCRIBE news\r\n")
		}
		for i := range clients {
			c, last := clients[(round+i)%len(clients)], make(map[int]int)
			require.Equal(t, "*3\r\n$9\r\nsubscribe\r\n$4\r\nnews\r\n:1\r\n", c.Receive())
			for heard := 0; ; heard++ {
				if heard == 10 {
					c.Send("UNSUBSCRIBE\r\nPING\r\n")
				}
				lines := strings.Split(c.Receive(), "\r\n")
				if lines[2] == "unsubscribe" {
					break
				}
				var p, n int
				_, err := fmt.Sscan(lines[6], &p, &n)
				require.NoError(t, err)
				require.Contains(t, []int{0, n - 1}, last[p])
				last[p] = n
			}
			require.Equal(t, pong, c.Receive())
		}
	}
}

// publishMany sends numbered messages of 10 KB, and returns the push for each.
func publishMany(t *testing.T, c *servertest.Client, channel string, count int) (want func(int) string) {
	text := func(i int) string { return strings.Repeat(fmt.Sprintf("%10d", i), 1000) }
	requests := make([][]any, count)
	for i := range requests {
		requests[i] = []any{"PUBLISH", channel, text(i)}
	}
	require.Regexp(t, `^:\d+`, c.Pipeline(requests)[count-1])
	return func(i int) string { return pushed("message", channel, text(i)) }
}

func TestSlowSubscriberMeetsItsLimits(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now}, "--client-output-buffer-limit", "pubsub 2mb 0 0")
	slow, c := newsSubscriber(t, s.Dial()), s.Dial()
	want := publishMany(t, c, "news", 1500)
	waitForInfo(t, c, "client_output_buffer_limit_disconnections", 1)
	assert.True(t, strings.HasPrefix(slow.ReceiveUntilClosed(), want(0)+want(1)))

	require.Equal(t, ok, c.Do("CONFIG", "SET", "client-output-buffer-limit", "pubsub 0 1mb 10"))
	newsSubscriber(t, s.Dial())
	publishMany(t, c, "news", 1500)
	assert.EqualValues(t, 1, c.InfoInt("client_output_buffer_limit_disconnections"))
	servertest.WaitFor(t, "the soft limit to strike", func() bool {
		clock.advance(time.Second)
		return c.InfoInt("client_output_buffer_limit_disconnections") == 2
	})
}

func TestSubscribersHaveNoTimeout(t *testing.T) {
	t.Parallel()
	var clock clock
	s := servertest.StartWith(t, server.Options{Now: clock.now}, "--timeout", "1000")
	subscriber, idle, active := newsSubscriber(t, s.Dial()), s.Dial(), s.Dial()
	require.Equal(t, pong, idle.Do("PING"))
	servertest.WaitFor(t, "the idle client to go", func() bool {
		clock.advance(5 * time.Second)
		return active.InfoInt("connected_clients") < 3
	})
	assert.Empty(t, idle.ReceiveUntilClosed())
	assert.Equal(t, pushed("pong", ""), subscriber.Do("PING"))
}

func TestScriptPublishes(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	c, other := resp3Subscriber(t, s.Dial()), newsSubscriber(t, s.Dial())
	c.Send(servertest.Request("EVAL", "redis.call('publish', 'news', 1) return redis.call('publish', 'news', 2)", 0) + "PING\r\n")
	first, second := pushed("message", "news", 1), pushed("message", "news", 2)
	assert.Equal(t, ":2\r\n"+asResp3(first)+asResp3(second)+pong, c.Receive()+c.Receive()+c.Receive()+c.Receive())
	assert.Equal(t, first+second, other.Receive()+other.Receive())
}

// More than all pushes may hold in memory, and less than the output limit.
func TestBurstFromAScriptDropsNoOne(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	s := servertest.Start(t)
	c, text := resp3Subscriber(t, s.Dial()), strings.Repeat("v", 100_000)
	require.Equal(t, "_\r\n", c.Do("EVAL", "for i = 1, 250 do redis.call('publish', 'news', ARGV[1]) end", 0, text))
	for range 250 {
		require.True(t, asResp3(pushed("message", "news", text)) == c.Receive())
	}
}

func TestOneHugeMessage(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	s := servertest.Start(t)
	first, second, c := newsSubscriber(t, s.Dial()), newsSubscriber(t, s.Dial()), s.Dial()
	huge := strings.Repeat("v", 22<<20)
	c.Pipeline([][]any{{"MULTI"}, {"PUBLISH", "news", huge}, {"PUBLISH", "news", "small"}, {"EXEC"}})
	for _, subscriber := range []*servertest.Client{first, second} {
		require.True(t, pushed("message", "news", huge) == subscriber.Receive())
		require.Equal(t, pushed("message", "news", "small"), subscriber.Receive())
	}
}
