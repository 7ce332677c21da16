package command_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// fieldClock stands still, in the future, except when a test moves it.
type fieldClock struct{ seconds atomic.Int64 }

func (c *fieldClock) now() time.Time { return time.Unix(farFuture+c.seconds.Load(), 0) }

var hashForms = map[string]int{"listpackex": 100, "hashtable": 6000}

// numberedFields returns the fields f<from> up to f<to>, perhaps each with its value.
func numberedFields(from, to int, values bool) (args []any) {
	for i := from; i < to; i++ {
		if args = append(args, fmt.Sprint("f", i)); values {
			args = append(args, fmt.Sprint("value of f", i))
		}
	}
	return args
}

func fillHash(t *testing.T, c *servertest.Client, key string, n int) {
	require.Equal(t, fmt.Sprintf(":%d\r\n", n), c.Do(append([]any{"HSET", key}, numberedFields(0, n, true)...)...))
}

func expireFields(t *testing.T, c *servertest.Client, key string, seconds, from, to int) {
	reply := c.Do(append([]any{"HEXPIRE", key, seconds}, countedFields(numberedFields(from, to, false), 1)...)...)
	require.Equal(t, to-from, strings.Count(reply, ":1\r\n"))
}

// stringsIn returns the bulk strings of a reply, which must need no escapes.
func stringsIn(reply string) (all []string) {
	text, _ := render(reply, false)
	for _, quoted := range quotedString.FindAllString(text, -1) {
		all = append(all, strings.Trim(quoted, `"`))
	}
	return all
}

func TestUnreadFieldsExpire(t *testing.T) {
	t.Parallel()
	for form, n := range hashForms {
		for _, state := range []string{"dirty", "cold", "hot and clean", "restarted", "replayed"} {
			t.Run(form+" "+state, func(t *testing.T) {
				t.Parallel()
				var clock fieldClock
				options := server.Options{Now: clock.now}
				s := servertest.StartWith(t, options)
				c := s.Dial()
				for _, key := range []string{"part", "whole"} {
					fillHash(t, c, key, n)
					expireFields(t, c, key, 10, 0, n/2)
				}
				expireFields(t, c, "whole", 20, n/2, n)
				require.Equal(t, `"`+form+`"`, say(t, c, "OBJECT ENCODING whole"))

				for step, keysLeft := range []string{"2", "1"} {
					switch state {
					case "cold":
						say(t, c, "TIER DEMOTEALL")
					case "hot and clean":
						say(t, c, "TIER DEMOTEALL")
						c.Pipeline([][]any{{"HGETALL", "part"}, {"HGETALL", "whole"}})
					case "restarted":
						s.Restart()
					case "replayed":
						if step == 0 {
							s = servertest.StartWith(t, options, "--dir", copyOfLiveFolder(t, s))
						}
					}
					c = s.Dial()
					want := c.InfoInt("expired_subkeys") + int64(n>>step)
					clock.seconds.Add(11)
					servertest.WaitFor(t, "the fields to expire", func() bool { return c.InfoInt("expired_subkeys") >= want })
					require.Equal(t, want, c.InfoInt("expired_subkeys"))
					require.Equal(t, keysLeft, say(t, c, "DBSIZE"))
					requireSoundPages(t, c)
				}
				require.Zero(t, c.InfoInt("expired_keys"))
				// They are gone, and not just hidden.
				clock.seconds.Store(0)
				require.Equal(t, fmt.Sprint(n/2), say(t, c, "HLEN part"))
			})
		}
	}
}

// startUnswept starts a server whose sweeper runs once a second, so that commands nearly
// always meet expired fields before it does. No reply may depend on who is first.
func startUnswept(t *testing.T, clock *fieldClock) *servertest.Server {
	return servertest.StartWith(t, server.Options{Now: clock.now}, "--hz", "1")
}

func TestExpiredFieldsAreAbsent(t *testing.T) {
	t.Parallel()
	for form, n := range hashForms {
		t.Run(form, func(t *testing.T) {
			t.Parallel()
			var clock fieldClock
			s := startUnswept(t, &clock)
			c := s.Dial()
			fillHash(t, c, "h", n)
			expireFields(t, c, "h", 10, 2, n)
			expireFields(t, c, "h", 100, 1, 2)
			say(t, c, "HSETEX h EX 10 FIELDS 2 int 5 real 0.5")
			clock.seconds.Store(11)

			live := []string{"f0", "value of f0", "f1", "value of f1"}
			require.ElementsMatch(t, live, stringsIn(c.Do("HGETALL", "h")))
			require.ElementsMatch(t, live, stringsIn(c.Do("HRANDFIELD", "h", 5, "WITHVALUES")))
			require.ElementsMatch(t, live, stringsIn(c.Do("HSCAN", "h", 0, "COUNT", n+2))[1:])
			require.Equal(t, []string{"f0", "f1"}, slices.Compact(slices.Sorted(slices.Values(stringsIn(c.Do("HRANDFIELD", "h", -200))))))
			for line := range strings.Lines(`HLEN h => 2
				HMGET h f1 f2 => ["value of f1" nil]
				HEXISTS h f2 => 0
				HSTRLEN h f2 => 0
				HTTL h FIELDS 3 f0 f1 f2 => [-1 89 -2]
				HPERSIST h FIELDS 2 f1 f2 => [1 -2]
				HEXPIRE h 50 FIELDS 2 f1 f2 => [1 -2]
				HGETEX h PERSIST FIELDS 1 f2 => [nil]
				HGETDEL h FIELDS 1 f2 => [nil]
				HDEL h f2 => 0
				HSETEX h FXX FIELDS 1 f2 new => 0
				HSET h f3 new => 1
				HSETNX h f4 new => 1
				HSETEX h FNX KEEPTTL FIELDS 1 f5 new => 1
				HSETEX h KEEPTTL FIELDS 1 f1 1 => 1
				HINCRBYFLOAT h f1 0.5 => "1.5"
				HINCRBY h int 1 => 1
				HINCRBYFLOAT h real 1 => "1"
				HTTL h FIELDS 6 f1 f3 f4 f5 int real => [50 -1 -1 -1 -1 -1]
				HLEN h => 7`) {
				request, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
				require.Equal(t, want, say(t, c, request), request)
			}

			replayed := servertest.StartWith(t, server.Options{Now: clock.now}, "--dir", copyOfLiveFolder(t, s)).Dial()
			require.Equal(t, hashContents(c, "h"), hashContents(replayed, "h"))
			requireSoundPages(t, replayed)

			// With its last live field goes the key.
			require.Equal(t, "7", say(t, c, "HDEL h f0 f1 f3 f4 f5 int real"))
			require.Equal(t, "0", say(t, c, "EXISTS h"))
			requireSoundPages(t, c)
		})
	}
}

// The log alone must give the same hash, whichever of the sweeper and a write came first.
func TestFieldsReplayWhileTimePasses(t *testing.T) {
	t.Parallel()
	for _, entries := range []string{"512", "0"} {
		var clock fieldClock
		options, settings := server.Options{Now: clock.now}, []string{"--hash-max-listpack-entries", entries, "--hz", "500"}
		s := servertest.StartWith(t, options, settings...)
		c, random := s.Dial(), rand.New(rand.NewPCG(*seed, 0))
		templates := []string{
			"HSET K F 1", "HSETNX K F 2", "HINCRBY K F 3", "HINCRBYFLOAT K F 4", "HDEL K F", "HPERSIST K FIELDS 2 F F", "HEXPIRE K T FIELDS 2 F F",
			"HEXPIRE K T NX FIELDS 2 F F", "HEXPIRE K T GT FIELDS 1 F", "HGETEX K EX T FIELDS 2 F F", "HGETDEL K FIELDS 1 F",
			"HSETEX K EX T FIELDS 2 F 5 F 6", "HSETEX K FNX KEEPTTL FIELDS 1 F 7", "HSETEX K FXX KEEPTTL FIELDS 1 F 8",
		}
		for range 200 {
			requests := make([][]any, 40)
			for i := range requests {
				for word := range strings.FieldsSeq(templates[random.IntN(len(templates))]) {
					if among := map[string]int{"K": 40, "F": 5, "T": 20}[word]; among > 0 {
						word = fmt.Sprint(random.IntN(among))
					}
					requests[i] = append(requests[i], word)
				}
			}
			require.NotContains(t, strings.Join(c.Pipeline(requests), ""), "-ERR")
			clock.seconds.Add(1)
		}
		replayed := servertest.StartWith(t, options, append(settings, "--dir", copyOfLiveFolder(t, s))...).Dial()
		for key := range 40 {
			require.Equal(t, hashContents(c, key), hashContents(replayed, key), key)
		}
		requireSoundPages(t, c)
		requireSoundPages(t, replayed)
	}
}

func TestHscanWhileTheHashChanges(t *testing.T) {
	t.Parallel()
	const stable, passing = 2000, 2000
	c, random := servertest.Start(t).Dial(), rand.New(rand.NewPCG(*seed, 0))
	fillHash(t, c, "h", stable)
	seen, calls := map[string]int{}, 0
	for cursor := "0"; cursor != "0" || calls == 0; calls++ {
		reply := stringsIn(c.Do("HSCAN", "h", cursor, "COUNT", 20))
		require.LessOrEqual(t, len(reply), 1+2*50)
		cursor = reply[0]
		for pair := range slices.Chunk(reply[1:], 2) {
			require.Equal(t, "value of "+pair[0], pair[1])
			seen[pair[0]]++
		}
		some := func(from, among int, values bool) []any {
			from += random.IntN(among - 200)
			return numberedFields(from, from+200, values)
		}
		c.Pipeline([][]any{
			append([]any{"HSET", "h"}, some(stable, passing, true)...),
			append([]any{"HDEL", "h"}, some(stable, passing, false)...),
			append([]any{"HEXPIREAT", "h", farFuture + calls}, countedFields(some(0, stable, false), 1)...),
			append([]any{"HPERSIST", "h"}, countedFields(some(0, stable, false), 1)...),
		})
		if calls%20 == 0 {
			say(t, c, "TIER DEMOTEALL")
		}
	}
	for i := range stable {
		require.Equal(t, 1, seen[fmt.Sprint("f", i)], i)
	}
	requireSoundPages(t, c)
}

func TestALargeColdHash(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	const n = 40_000
	var clock fieldClock
	c := servertest.StartWith(t, server.Options{Now: clock.now}).Dial()
	fillHash(t, c, "h", n)
	expireFields(t, c, "h", 10, 0, n/2)
	for _, step := range []struct {
		request, want string
		least, most   int64
	}{
		{"HLEN h", fmt.Sprint(n), 0, 0},
		{"HGET h f5", `"value of f5"`, 1, 3},
		{"HGET h f39999", `"value of f39999"`, 1, 6},
		{"HSET h new 1", "1", 1, 6},
		{"HEXPIRE h 5 FIELDS 1 f30000", "[1]", 1, 12},
	} {
		say(t, c, "TIER DEMOTEALL")
		before := c.InfoInt("tier_page_reads")
		require.Equal(t, step.want, say(t, c, step.request))
		reads := c.InfoInt("tier_page_reads") - before
		require.True(t, step.least <= reads && reads <= step.most, "%s read %d pages", step.request, reads)
	}
	say(t, c, "TIER DEMOTEALL")
	all := stringsIn(c.Do("HKEYS", "h"))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), n+1)
	say(t, c, "TIER DEMOTEALL")
	picked := stringsIn(c.Do("HRANDFIELD", "h", n/4))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(picked))), n/4)
	require.Equal(t, "1", say(t, c, "COPY h copy"))
	require.Equal(t, hashContents(c, "h"), hashContents(c, "copy"))
	requireSoundPages(t, c)
}
