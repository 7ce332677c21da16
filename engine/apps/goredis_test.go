package apps

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

func startCold(t *testing.T) *servertest.Server {
	return servertest.Start(t, "--debug-demote-interval", "5")
}

// newClient has the default options.
func newClient(t *testing.T, s *servertest.Server) *redis.Client {
	db := redis.NewClient(&redis.Options{Addr: s.Addr()})
	t.Cleanup(func() { db.Close() })
	return db
}

func TestGoRedis(t *testing.T) {
	t.Parallel()
	s := startCold(t)
	ctx, db := t.Context(), newClient(t, s)
	demote := func() { require.NoError(t, db.Do(ctx, "TIER", "DEMOTEALL").Err()) }

	t.Run("optimistic locking", func(t *testing.T) {
		increment := func(tx *redis.Tx) error {
			n, _ := tx.Get(ctx, "count").Int()
			_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Set(ctx, "count", n+1, 0).Err() })
			return err
		}
		var clients sync.WaitGroup
		for range 4 {
			clients.Go(func() {
				for done := 0; done < 50; {
					if err := db.Watch(ctx, increment, "count"); !errors.Is(err, redis.TxFailedErr) {
						assert.NoError(t, err)
						done++
					}
				}
			})
		}
		clients.Wait()
		require.Equal(t, "200", db.Get(ctx, "count").Val())
	})

	t.Run("scripts and functions", func(t *testing.T) {
		require.NoError(t, db.HSet(ctx, "user", "name", "first", "visits", 1).Err())
		const library = "#!lua name=users\nredis.register_function('visit', function(keys) return redis.call('HINCRBY', keys[1], 'visits', 1) end)"
		require.Equal(t, "users", db.FunctionLoad(ctx, library).Val())
		demote()
		require.EqualValues(t, 2, db.FCall(ctx, "visit", []string{"user"}).Val())
		require.Equal(t, "visit", db.FunctionList(ctx, redis.FunctionListQuery{}).Val()[0].Functions[0].Name)
		demote()
		// It falls back from EVALSHA to EVAL.
		asJSON := redis.NewScript(`return cjson.encode(redis.call('HMGET', 'user', 'name', 'visits'))`)
		require.Equal(t, `["first","2"]`, asJSON.Run(ctx, db, nil).Val())
	})

	t.Run("pub/sub and expiry of a cold key", func(t *testing.T) {
		require.NoError(t, db.ConfigSet(ctx, "notify-keyspace-events", "Ex").Err())
		subscriber := db.PSubscribe(ctx, "news.*", "__keyevent@0__:*")
		defer subscriber.Close()
		servertest.WaitFor(t, "the subscription", func() bool { return db.PubSubNumPat(ctx).Val() == 2 })
		require.EqualValues(t, 1, db.Publish(ctx, "news.sport", "a goal").Val())
		require.NoError(t, db.Set(ctx, "brief", 1, 200*time.Millisecond).Err())
		demote()
		for _, want := range []string{"a goal", "brief"} {
			message, err := subscriber.ReceiveMessage(ctx)
			require.NoError(t, err)
			require.Equal(t, want, message.Payload)
		}
	})

	t.Run("dump and restore", func(t *testing.T) {
		scores := []redis.Z{{Score: 1.5, Member: "a"}, {Score: 2, Member: "b"}}
		require.NoError(t, db.ZAdd(ctx, "scores", scores...).Err())
		demote()
		require.NoError(t, db.Restore(ctx, "copy", time.Hour, db.Dump(ctx, "scores").Val()).Err())
		demote()
		require.Equal(t, scores, db.ZRangeWithScores(ctx, "copy", 0, -1).Val())
	})

	// The library parses these strictly.
	t.Run("introspection", func(t *testing.T) {
		require.NoError(t, db.ConfigSet(ctx, "slowlog-log-slower-than", "0").Err())
		require.Error(t, db.Do(ctx, "AUTH", "nobody", "secret").Err())
		for _, reply := range []redis.Cmder{
			db.ClientInfo(ctx), db.Command(ctx), db.CommandGetKeysAndFlags(ctx, "SET", "k", "v"), db.SlowLogGet(ctx, 5),
			db.ACLLog(ctx, 5), db.MemoryUsage(ctx, "scores"), db.FunctionStats(ctx), db.InfoMap(ctx, "everything"), db.Latency(ctx),
			db.Wait(ctx, 0, 0),
		} {
			assert.NoError(t, reply.Err(), reply.FullName())
		}
		require.Contains(t, db.ClientInfo(ctx).Val().LibName, "go-redis")
	})
}
