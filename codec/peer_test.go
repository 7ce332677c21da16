package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/require"

	"terrace/codec"
	"terrace/engine/servertest"
)

type peer struct {
	*testing.T
	conn redis.Conn
	rand *rand.Rand
}

func startPeer(t *testing.T, args ...string) peer {
	conn, err := redis.Dial("tcp", servertest.Peer(t, args...).Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return peer{t, conn, rand.New(rand.NewPCG(1, 2))}
}

func (p peer) do(command string, args ...any) any {
	p.Helper()
	reply, err := p.conn.Do(command, args...)
	require.NoError(p, err)
	return reply
}

func (p peer) text(command string, args ...any) string {
	p.Helper()
	return string(p.do(command, args...).([]byte))
}

func (p peer) list(command string, args ...any) []string {
	p.Helper()
	texts, err := redis.Strings(p.do(command, args...), nil)
	require.NoError(p, err)
	return texts
}

// requireDump checks what comes before the version and checksum of a key's dump.
func (p peer) requireDump(key string, want []byte) {
	p.Helper()
	dump := p.text("DUMP", key)
	require.True(p, strings.HasSuffix(dump[:len(dump)-10], string(want)), "%.200q\n%.200q", dump, want)
}

func TestListpackMatchesPeer(t *testing.T) {
	p := startPeer(t, "--rdbcompression", "no", "--hash-max-listpack-value", "10000000")
	values := []string{"", "-0", "007", "+1", "9223372036854775808"}
	for bit := range 64 {
		n := int64(1) << bit
		values = append(values, fmt.Sprint(n), fmt.Sprint(n-1), fmt.Sprint(-n), fmt.Sprint(-n-1))
	}
	for _, n := range []int{63, 64, 125, 126, 4095, 4096, 16377, 16379, 1 << 21} {
		values = append(values, strings.Repeat("x", n))
	}
	l := codec.NewListpack(nil)
	for i, value := range values {
		p.do("HSET", "h", i, value)
		l = l.AppendInt(int64(i)).Append([]byte(value))
	}
	p.requireDump("h", l)
	require.NoError(t, codec.CheckListpack(l))

	// Valkey and Redis write entries of these sizes differently.
	for _, n := range []int{1<<14 - 6, 1<<21 - 6} {
		p.do("HSET", n, strings.Repeat("x", n), "v")
		dump := p.text("DUMP", n)
		start := 3 // the type, and a length of 14 or 32 bits
		if dump[1] == 0x80 {
			start = 6
		}
		l = codec.Listpack(dump[start : len(dump)-10])
		require.NoError(t, codec.CheckListpack(l))
		require.Equal(t, l.Prev(l.End()), l.Find(l.First(), []byte("v"), 0))
		require.Equal(t, l.First(), l.Skip(l.End(), -2))
	}
}

func TestIntsetMatchesPeer(t *testing.T) {
	p := startPeer(t, "--rdbcompression", "no")
	s := codec.NewIntset(nil)
	for i := range 256 {
		n := int64(p.rand.Uint64()) >> (63 - i/4)
		s, _ = s.Add(n)
		p.do("SADD", "s", n)
		if i%5 == 4 && s.Len() > 1 {
			at := p.rand.IntN(s.Len())
			p.do("SREM", "s", s.At(at))
			s = s.DeleteAt(at)
		}
		p.requireDump("s", s)
	}
}

func TestAppendDoubleMatchesPeer(t *testing.T) {
	p := startPeer(t, "--zset-max-listpack-entries", "0")
	scores := []float64{0, math.Inf(1), math.Inf(-1), math.MaxFloat64}
	for e := -1074; e < 1024; e++ {
		scores = append(scores, math.Ldexp(1, e), -math.Pow10(e/3), 1234*math.Pow10(e%30))
	}
	for range 10000 {
		scores = append(scores, math.Float64frombits(p.rand.Uint64N(0x7ff<<52)),
			p.rand.NormFloat64()*math.Pow10(p.rand.IntN(40)-15), float64(p.rand.IntN(1e8))/math.Pow10(p.rand.IntN(14)))
	}
	pairs, members := []any{"z"}, []any{"z"}
	for i, score := range scores {
		pairs, members = append(pairs, score, i), append(members, i)
	}
	p.do("ZADD", pairs...)
	for i, want := range p.list("ZMSCORE", members...) {
		require.Equal(t, want, string(codec.AppendDouble(nil, scores[i])))
	}
}

func TestHyperLogLogMatchesPeer(t *testing.T) {
	const sparseMax = 9000
	p := startPeer(t, "--hll-sparse-max-bytes", strconv.Itoa(sparseMax))
	var union codec.HyperLogLogUnion
	var keys []any
	for _, size := range []int{0, 1, 100, 3000, 4000, 60000} {
		key, h := fmt.Sprint("h", size), codec.NewHyperLogLog(nil)
		p.do("PFADD", key)
		for done := 0; done < size; {
			args, changed := []any{key}, false
			for batch := done/10 + 1; batch > 0; batch, done = batch-1, done+1 {
				element := fmt.Append(bytes.Repeat([]byte("e"), done%19), p.rand.Uint32())
				next, raised, err := h.Add(element, sparseMax)
				require.NoError(t, err)
				h, changed, args = next, changed || raised, append(args, element)
			}
			require.Equal(t, p.do("PFADD", args...) == int64(1), changed)
			require.Equal(t, p.text("GET", key), string(h))
			n, err := h.Count()
			require.NoError(t, err)
			require.Equal(t, p.do("PFCOUNT", key), n)
			h.CacheCount(n)
		}
		require.Equal(t, p.text("GET", key), string(h))

		keys = append(keys, key)
		require.NoError(t, union.Add(h))
		require.Equal(t, p.do("PFCOUNT", keys...), union.Count())
		merged, err := codec.NewHyperLogLog(nil).Merge(&union, sparseMax)
		require.NoError(t, err)
		p.do("PFMERGE", append([]any{"merged" + key}, keys...)...)
		require.Equal(t, p.text("GET", "merged"+key), string(merged))
	}
}

func (p peer) pointNear(center codec.GeoPoint, degrees float64) codec.GeoPoint {
	return codec.GeoPoint{
		Longitude: min(max(center.Longitude+degrees*(2*p.rand.Float64()-1), -180), 180),
		Latitude:  min(max(center.Latitude+degrees*(p.rand.Float64()-0.5), -85.05112878), 85.05112878),
	}
}

func TestGeoMatchesPeer(t *testing.T) {
	p := startPeer(t)
	distances, inexact := 0, 0
	for round := range 300 {
		center, degrees := p.pointNear(codec.GeoPoint{}, 185), 600*math.Pow(10, -6*p.rand.Float64())
		add, members := []any{"g"}, []any{"g"}
		scores := map[string]float64{}
		for i := range 60 {
			point := p.pointNear(center, degrees)
			add, members = append(add, point.Longitude, point.Latitude, i), append(members, i)
			scores[strconv.Itoa(i)] = point.Score()
		}
		p.do("GEOADD", add...)
		hashes, positions := p.list("GEOHASH", members...), p.do("GEOPOS", members...).([]any)
		for i, score := range p.list("ZMSCORE", members...) {
			require.Equal(t, score, string(codec.AppendDouble(nil, scores[strconv.Itoa(i)])))
			point := codec.GeoPointOf(scores[strconv.Itoa(i)])
			require.Equal(t, hashes[i], string(codec.AppendGeohash(nil, point)))
			require.Equal(t, []any{
				codec.AppendGeoCoordinate(nil, point.Longitude), codec.AppendGeoCoordinate(nil, point.Latitude),
			}, positions[i])
		}
		require.Equal(t, p.text("GEODIST", "g", 0, 1),
			string(codec.AppendGeoDistance(nil, codec.GeoPointOf(scores["0"]).Distance(codec.GeoPointOf(scores["1"])))))

		width, height := 100*degrees*p.rand.Float64(), 100*degrees*p.rand.Float64()
		search := []any{"g", "FROMLONLAT", center.Longitude, center.Latitude}
		shape := codec.GeoCircle(center, width, 1000)
		if round%2 == 0 {
			search = append(search, "BYRADIUS", width, "km")
		} else {
			search, shape = append(search, "BYBOX", width, height, "km"), codec.GeoBox(center, width, height, 1000)
		}
		p.do("GEOSEARCHSTORE", append(append([]any{"d"}, search...), "STOREDIST")...)
		stored, err := redis.Float64Map(p.do("ZRANGE", "d", 0, -1, "WITHSCORES"), nil)
		require.NoError(t, err)
		found, sorted := []string{}, p.list("ZRANGE", "g", 0, -1)
		for _, r := range shape.AppendRanges(nil) {
			for _, member := range sorted {
				score := scores[member]
				if meters, ok := shape.Contains(codec.GeoPointOf(score)); ok && r.Min <= score && score < r.Max {
					found = append(found, member)
					require.InDelta(t, stored[member], meters/1000, 1e-9)
					if distances++; stored[member] != meters/1000 {
						inexact++
					}
				}
			}
		}
		require.Equal(t, p.list("GEOSEARCH", search...), found, search)
	}
	// The peer's C library does not always round to nearest.
	t.Logf("%d of %d distances differ in their last bits", inexact, distances)
	require.Less(t, inexact, distances/100)
}
