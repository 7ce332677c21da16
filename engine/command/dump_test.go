package command_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/codec"
	"terrace/engine/server"
	"terrace/engine/servertest"
	"terrace/rdb"
)

const in2090 = 3786912000000

func dumpOf(t *testing.T, c *servertest.Client, key any) string {
	header, payload, _ := strings.Cut(c.Do("DUMP", key), "\r\n")
	require.Equal(t, fmt.Sprint("$", len(payload)-2), header)
	return payload[:len(payload)-2]
}

func payloadOf(v rdb.Version, body string) string {
	b := binary.LittleEndian.AppendUint16([]byte(body), uint16(v))
	return string(binary.LittleEndian.AppendUint64(b, rdb.Checksum(0, b)))
}

func bodyOf(payload string) string { return payload[:len(payload)-10] }

// framedListpack is for under 64 bytes.
func framedListpack(words string) string {
	l := codec.NewListpack(nil)
	for word := range strings.FieldsSeq(words) {
		l = l.Append([]byte(word))
	}
	return string(rune(len(l))) + string(l)
}

// valueOf is all that a key holds, in a form that does not depend on the server.
func valueOf(c *servertest.Client, key any) string {
	switch kind := c.Do("TYPE", key); kind {
	case "+string\r\n":
		return c.Do("GET", key)
	case "+list\r\n":
		return c.Do("LRANGE", key, 0, -1)
	case "+set\r\n":
		return unordered(c.Do("SMEMBERS", key), 1)
	case "+zset\r\n":
		return c.Do("ZRANGE", key, 0, -1, "WITHSCORES")
	case "+hash\r\n":
		return hashContents(c, key)
	case "+stream\r\n":
		info := readable([]any{"XINFO"}, c.Do("XINFO", "STREAM", key, "FULL", "COUNT", 0))
		return regexp.MustCompile(`"radix-tree-\w+" \d+`).ReplaceAllString(info, "") + c.Do("XREVRANGE", key, "+", "-")
	default:
		return kind
	}
}

// fillEveryType makes each type with so many elements, and returns the keys.
func fillEveryType(t *testing.T, c *servertest.Client, size int) (keys []string) {
	key := func(name string) string { return fmt.Sprint(name, size) }
	add := [][]any{
		{"SET", key("number"), -size * size}, {"SET", key("blank"), ""},
		{"SETBIT", key("sparse"), size * 800, 1}, {"RPUSH", key("wide"), strings.Repeat("w", 20*size), 1},
		{"XGROUP", "CREATE", key("idle"), "g", "$", "MKSTREAM"},
		// Servers frame a listpack's entry of this size in two ways.
		{"XADD", key("odd"), "1-1", "f", strings.Repeat("o", 16378)},
	}
	for i := 1; i <= size; i++ {
		member := fmt.Sprint("member", i)
		add = append(add,
			[]any{"APPEND", key("string"), strings.Repeat(member, 5)}, []any{"RPUSH", key("list"), member, i * i * i},
			[]any{"SADD", key("ints"), -i * i}, []any{"SADD", key("set"), member, i},
			[]any{"ZADD", key("zset"), float64(i%50) / 4, member, "-inf", i},
			[]any{"HSET", key("hash"), member, i, i, member}, []any{"HSET", key("timed"), member, i, i, member},
			[]any{"HPEXPIREAT", key("timed"), in2090 + i%3, "FIELDS", 1, member},
			[]any{"XADD", key("stream"), fmt.Sprint(i, "-1"), "f", member}, []any{"XADD", key("stream"), fmt.Sprint(i, "-2"), i, "v", "g", ""})
	}
	stream := key("stream")
	add = append(add, [][]any{
		{"XGROUP", "CREATE", stream, "busy", 0}, {"XGROUP", "CREATE", stream, "late", "$"}, {"XGROUP", "CREATECONSUMER", stream, "late", "carol"},
		{"XREADGROUP", "GROUP", "busy", "bob", "COUNT", 3, "STREAMS", stream, ">"},
		{"XREADGROUP", "GROUP", "busy", "alice", "COUNT", size, "STREAMS", stream, ">"},
		{"XCLAIM", stream, "busy", "alice", 0, "1-2"}, {"XACK", stream, "busy", "2-1"}, {"XDEL", stream, "1-1", "3-1"},
	}...)
	for i, reply := range c.Pipeline(add) {
		require.NotEqual(t, byte('-'), reply[0], "%v: %s", add[i], reply)
	}
	for name := range strings.FieldsSeq("number blank sparse wide idle odd string list ints set zset hash timed stream") {
		keys = append(keys, key(name))
	}
	return keys
}

func TestDumpAndRestoreSmallValuesWithValkey(t *testing.T) { exchangeWithValkey(t, 5) }

func TestDumpAndRestoreLargeValuesWithValkey(t *testing.T) {
	servertest.AboutVolume(t)
	exchangeWithValkey(t, 900)
}

func exchangeWithValkey(t *testing.T, size int) {
	t.Parallel()
	peer, s := servertest.Peer(t).Dial(), servertest.Start(t, "--rdb-dialect", "valkey")
	c, keys := s.Dial(), fillEveryType(t, peer, size)
	want := map[string]string{}
	for _, key := range keys {
		want[key] = valueOf(peer, key)
		payload := dumpOf(t, peer, key)
		require.Equal(t, "+OK\r\n", c.Do("RESTORE", key, 0, payload), key)
		require.Equal(t, "+OK\r\n", peer.Do("RESTORE", key, 0, payload, "REPLACE"))
		if !strings.HasPrefix(key, "timed") {
			require.Equal(t, peer.Do("OBJECT", "ENCODING", key), c.Do("OBJECT", "ENCODING", key), key)
		}
	}
	sendBack := func(c *servertest.Client, when string) {
		for _, key := range keys {
			require.Equal(t, "+OK\r\n", peer.Do("RESTORE", key, 0, dumpOf(t, c, key), "REPLACE"), "%s %s", key, when)
			require.Equal(t, want[key], valueOf(peer, key), "%s %s", key, when)
			require.Equal(t, want[key], valueOf(c, key), "%s %s", key, when)
		}
		requireSoundPages(t, c)
	}
	sendBack(c, "hot")
	sendBack(servertest.Start(t, "--dir", copyOfLiveFolder(t, s), "--rdb-dialect", "valkey").Dial(), "from the log")
	say(t, c, "TIER DEMOTEALL")
	sendBack(c, "cold")
	require.Positive(t, c.InfoInt("tier_disk_reads"))
	s.Restart()
	c = s.Dial()
	sendBack(c, "after a restart")
	longest := fmt.Sprint("hash", size)
	inExec := c.Pipeline([][]any{{"MULTI"}, {"DUMP", longest}, {"PING"}, {"EXEC"}})[3]
	require.Equal(t, "*2\r\n"+c.Do("DUMP", longest)+"+PONG\r\n", inExec)

	// Values that commands made here, and restored ones that commands go on with.
	for _, key := range fillEveryType(t, c, size+1) {
		require.Equal(t, "+OK\r\n", peer.Do("RESTORE", key, 0, dumpOf(t, c, key)), key)
		require.Equal(t, valueOf(c, key), valueOf(peer, key), key)
	}
	for _, line := range []string{
		"XADD stream# 9000-1 f v", "XRANGE stream# 2 + COUNT 4000", "XTRIM stream# MAXLEN 4", "XACK stream# busy 1-2",
		"XGROUP DELCONSUMER stream# busy alice", "XREADGROUP GROUP late dan STREAMS stream# >", "XRANGE stream# - +",
		"HPERSIST timed# FIELDS 2 member1 2", "HLEN timed#", "ZREM zset# member2", "ZRANK zset# member3",
		"SREM set# 3", "LTRIM list# 0 2", "OBJECT ENCODING list#", "BITCOUNT sparse#",
	} {
		line = strings.ReplaceAll(line, "#", fmt.Sprint(size))
		require.Equal(t, say(t, peer, line), say(t, c, line), line)
	}
}

func TestRestoreOfOwnDumpsInEitherDialect(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	keys := append(fillEveryType(t, c, 5), fillEveryType(t, c, 600)...)
	for dialect, timedVersion := range map[string]rdb.Version{"redis": rdb.Redis74, "valkey": rdb.Valkey9} {
		require.Equal(t, "OK", say(t, c, "CONFIG SET rdb-dialect "+dialect))
		for _, key := range keys {
			payload, version := dumpOf(t, c, key), rdb.Common
			if strings.HasPrefix(key, "timed") {
				version = timedVersion
			}
			require.Equal(t, payloadOf(version, bodyOf(payload)), payload, key)
			require.Equal(t, "+OK\r\n", c.Do("RESTORE", "copy", 0, payload, "REPLACE"), key)
			require.Equal(t, valueOf(c, key), valueOf(c, "copy"), key)
			if !strings.HasPrefix(key, "stream") { // whose deleted entries are dropped
				require.Equal(t, payload, dumpOf(t, c, "copy"), key)
			}
		}
	}
	requireSoundPages(t, c)
}

func TestRestoreOfOldEncodings(t *testing.T) {
	t.Parallel()
	const ziplist = "\x17" + "\x17\x00\x00\x00\x13\x00\x00\x00\x04\x00" + "\x00\x01a" + "\x03\xfe\x01" + "\x03\x01b" + "\x03\xfe\x02\xff"
	c, peer := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
	for _, body := range []string{
		"\x00\xc3\x06\x06\x02abc\x20\x02", "\x01\x02\x01a\xc0\x07", "\x02\x02\x012\x011", "\x02\x02\x011\x01a",
		"\x03\x02\x01a\xfe\x01b\x031.5", "\x04\x01\x01f\x01v", "\x09\x08\x01\x01f\x01\x01v.\xff",
		"\x0a" + ziplist, "\x0c" + ziplist, "\x0d" + ziplist, "\x0e\x02" + ziplist + ziplist, "\x14" + framedListpack("2 1"),
		// The first kind of stream, whose first entry is deleted, with two groups.
		"\x0f\x01\x10" + strings.Repeat("\x00", 15) + "\x01" + framedListpack("2 1 1 f 0 3 0 0 a 4 2 1 0 b 4 2 2 0 c 4") +
			"\x02\x02\x01" + "\x02\x01g\x01\x01\x00\x00\x01h\x00\x00\x00\x00",
	} {
		for _, each := range []*servertest.Client{peer, c} {
			require.Equal(t, "+OK\r\n", each.Do("RESTORE", "k", 0, payloadOf(9, body), "REPLACE"), "%q", body)
		}
		require.Equal(t, valueOf(peer, "k"), valueOf(c, "k"), "%q", body)
		if e := rdb.Encoding(body[0]); e != rdb.ListZiplist && e != rdb.ListQuicklist { // Valkey leaves these as quicklists
			require.Equal(t, say(t, peer, "OBJECT ENCODING k"), say(t, c, "OBJECT ENCODING k"), "%q", body)
		}
	}
}

// At this maxmemory they are expanded in mapped files, which are gone after the command.
func TestRestoreOfLongCompressedElements(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	const matches, matchSize = 10_000, 264
	length := func(n int) string { return string(binary.BigEndian.AppendUint32([]byte{0x80}, uint32(n))) }
	repeated := func(letter string, size int) string {
		tokens := "\x00" + letter + strings.Repeat("\xe0\xff\x00", matches)
		return "\xc3" + length(len(tokens)) + length(size) + tokens
	}
	c, size := servertest.Start(t, "--maxmemory", "16mb").Dial(), 1+matches*matchSize
	require.Equal(t, "+OK\r\n", c.Do("RESTORE", "k", 0, payloadOf(9, "\x01\x02"+repeated("a", size)+repeated("b", size))))
	require.Equal(t, "-ERR Bad data format\r\n", c.Do("RESTORE", "k", 0, payloadOf(9, "\x01\x01"+repeated("c", size/2)), "REPLACE"))
	for i, letter := range []string{"a", "b"} {
		require.True(t, servertest.Bulk(strings.Repeat(letter, size)) == c.Do("LINDEX", "k", i), letter)
	}
}

func TestRestoreOptions(t *testing.T) {
	t.Parallel()
	c := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(1_000_000) }}).Dial()
	sound := fmt.Sprintf(`"% x"`, payloadOf(11, "\x00\x01v"))
	sound = strings.NewReplacer(" ", `\x`, `"00`, `"\x00`).Replace(sound)
	for _, step := range [][2]string{
		{"DUMP k", "nil"},
		{"RESTORE k 5 #", "OK"}, {"PEXPIRETIME k", "1000005"},
		{"RESTORE k x y", "-BUSYKEY Target key name already exists."},
		{"RESTORE k 0 # REPLACE", "OK"}, {"PTTL k", "-1"},
		{"RESTORE k 2000000 # ABSTTL REPLACE", "OK"}, {"PEXPIRETIME k", "2000000"},
		{"RESTORE k 7 # ABSTTL REPLACE", "OK"}, {"EXISTS k", "0"},
		{"RESTORE k -1 #", "-ERR Invalid TTL value, must be >= 0"},
		{"RESTORE k x #", "-ERR value is not an integer or out of range"},
		{"RESTORE k 9223372036854775807 #", "-ERR invalid expire time in 'restore' command"},
		{"RESTORE k 0 short", "-ERR DUMP payload version or checksum are wrong"},
		{"RESTORE k 0 # IDLETIME", "-ERR syntax error"},
		{"RESTORE k 0 # IDLETIME 1 FREQ 1", "-ERR syntax error"},
		{"RESTORE k 0 # IDLETIME -1", "-ERR Invalid IDLETIME value, must be >= 0"},
		{"RESTORE k 0 # FREQ 256", "-ERR Invalid FREQ value, must be >= 0 and <= 255"},
		{"RESTORE k 0 # IDLETIME 1001", "OK"}, {"OBJECT IDLETIME k", "1001"},
		{"CONFIG SET maxmemory-policy allkeys-lfu", "OK"},
		{"RESTORE k 0 # FREQ 100 REPLACE", "OK"}, {"OBJECT FREQ k", "100"}, {"GET k", `"v"`},
	} {
		require.Equal(t, step[1], say(t, c, strings.Replace(step[0], "#", sound, 1)), step[0])
	}
}

func TestRestoreIsLoggedInTheCommonVersion(t *testing.T) {
	t.Parallel()
	s := servertest.StartWith(t, server.Options{Now: func() time.Time { return time.UnixMilli(10) }})
	c, long := s.Dial(), "\x00\x80\x00\x20\x00\x00"+strings.Repeat("x", 2<<20)
	const emptyStream = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	c.Do("RESTORE", "a", 5, payloadOf(6, "\x00\x01v"), "IDLETIME", 1)
	c.Do("RESTORE", "b", 0, payloadOf(80, long))
	c.Do("RESTORE", "c", 0, payloadOf(14, "\x1b"+emptyStream+"\x01\x01\x00\x00\x00"))
	c.Do("RESTORE", "d", 0, payloadOf(12, "\x17"+framedListpack("f v 50 g w 0")))
	c.Do("RESTORE", "a", 1, payloadOf(6, "\x00\x01v"), "ABSTTL", "REPLACE")
	require.Equal(t, []string{
		"RESTORE a 15 " + payloadOf(6, "\x00\x01v") + " REPLACE ABSTTL",
		"RESTORE b 0 " + payloadOf(11, long) + " REPLACE ABSTTL",
		"RESTORE c 0 " + payloadOf(11, "\x15"+emptyStream) + " REPLACE ABSTTL",
		"RESTORE d 0 " + payloadOf(11, "\x04\x02\x01f\x01v\x01g\x01w") + " REPLACE ABSTTL",
		"HPEXPIREAT d 50 FIELDS 1 f",
		"DEL a",
	}, loggedCommands(t, s))
}

func TestFailedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	keys := fillEveryType(t, c, 600)
	say(t, c, "SET k old")
	refuse := func(v rdb.Version, body, suffix string) {
		require.Equal(t, "-ERR Bad data format"+suffix+"\r\n", c.Do("RESTORE", "k", 0, payloadOf(v, body), "REPLACE"), "%.99q", body)
	}
	for _, key := range keys {
		body := bodyOf(dumpOf(t, c, key))
		refuse(12, body[:len(body)-1], "")
		refuse(12, body+"x", "")
		if strings.Contains("set600 zset600 hash600 timed600", key) {
			refuse(12, strings.ReplaceAll(body, "member599", "member598"), "")
		}
		require.Equal(t, "+OK\r\n", c.Do("RESTORE", key, 1, payloadOf(12, body), "ABSTTL", "REPLACE"))
	}
	const stream, group = "\x0f\x00\x00\x09\x00", "\x01g\x00\x00"
	id, when := strings.Repeat("\x01", 16), strings.Repeat("\x00", 8)
	pending, owner := "\x01"+id+when+"\x01", when+"\x01"+id
	for _, body := range []string{
		"\x02\x00", "\x02\x02\x01a\x01a", "\x14" + framedListpack("1 1"), "\x10" + framedListpack("f 1 f 2"), "\x11" + framedListpack("a 1 a 2"),
		stream + "\x02" + group + "\x00\x00" + group + "\x00\x00",
		stream + "\x01" + group + "\x00\x02\x01c" + when + "\x00\x01c" + when + "\x00",
		stream + "\x01" + group + pending + "\x00",
		stream + "\x01" + group + "\x00\x01\x01c" + owner,
		stream + "\x01" + group + pending + "\x02\x01c" + owner + "\x01d" + owner,
	} {
		refuse(11, body, "")
	}
	refuse(14, "\x1c", ": Redis's array type is not supported")
	refuse(11, "\x07\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04\x00", ": the module type MBbloom-- (layout 4) is not supported")
	require.Equal(t, `"old"`, say(t, c, "GET k"))
	require.Equal(t, "1", say(t, c, "DBSIZE"))
	requireSoundPages(t, c)

	require.Equal(t, "+OK\r\n", c.Do("RESTORE", "s", 0, payloadOf(11, stream+"\x01"+group+pending+"\x01\x01c"+owner)))
}

func TestReleasedEntriesCanBeClaimed(t *testing.T) {
	t.Parallel()
	c, id := servertest.Start(t).Dial(), strings.Repeat("\x00", 15)+"\x01"
	body := "\x1b\x01\x10" + id + framedListpack("1 0 1 f 0 2 0 0 v 4") + "\x01\x00\x01\x00\x01\x00\x00\x01" +
		"\x01\x01g\x00\x01\x01" + "\x01" + id + strings.Repeat("\x00", 8) + "\x01" + "\x00\x01" + id + "\x01\x01\x00\x00\x00"
	require.Equal(t, "+OK\r\n", c.Do("RESTORE", "s", 0, payloadOf(14, body)))
	require.Equal(t, `[1 "0-1" "0-1" [["" "1"]]]`, say(t, c, "XPENDING s g"))
	require.Equal(t, `["0-1"]`, say(t, c, "XCLAIM s g c 1000 0-1 JUSTID"))
}

func TestDumpOfBloomFilters(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t).Dial()
	for _, capacity := range []int{10, 1_000_000} {
		items := []any{"BF.MADD", "f"}
		for i := range 200 {
			items = append(items, i)
		}
		c.Pipeline([][]any{{"DEL", "f", "copy"}, {"BF.RESERVE", "f", 0.001, capacity}, items[:100], {"TIER", "DEMOTEALL"}})
		require.Equal(t, "+OK\r\n", c.Do("RESTORE", "copy", 0, dumpOf(t, c, "f")))
		want := c.Do(items...)
		items[1] = "copy"
		require.Equal(t, want, c.Do(items...))
		require.Equal(t, dumpOf(t, c, "f"), dumpOf(t, c, "copy"))
	}
	requireSoundPages(t, c)
}

// Whatever RESTORE accepts must be a value that commands can use, and that can be restored again.
func TestMutatedPayloads(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c, random := servertest.Start(t, "--set-max-listpack-entries", "4", "--zset-max-listpack-entries", "4").Dial(), rand.New(rand.NewPCG(1, 2))
	say(t, c, "BF.MADD bloom a b")
	accepted := 0
	for _, key := range append(fillEveryType(t, c, 4), "bloom") {
		sound := bodyOf(dumpOf(t, c, key))
		for range min(2*len(sound), 150) {
			body := []byte(sound)
			body[random.IntN(len(body))] += []byte{1, 255, byte(random.Uint32())}[random.IntN(3)]
			if reply := c.Do("RESTORE", "k", 0, payloadOf(12, string(body)), "REPLACE"); reply != "+OK\r\n" {
				require.Contains(t, reply, "-ERR Bad data format")
				continue
			}
			accepted++
			valueOf(c, "k")
			c.Pipeline([][]any{{"BF.ADD", "k", "c"}, {"XDEL", "k", "2-2"}, {"XAUTOCLAIM", "k", "busy", "eve", 0, 0}, {"XTRIM", "k", "MAXLEN", 2}})
			if c.Do("EXISTS", "k") == ":1\r\n" {
				require.Equal(t, "+OK\r\n", c.Do("RESTORE", "k", 0, dumpOf(t, c, "k"), "REPLACE"), "%q", body)
			}
		}
	}
	require.Greater(t, accepted, 100)
	requireSoundPages(t, c)
}

func TestDumpAndRestoreOfValuesLargerThanMemory(t *testing.T) {
	servertest.AboutVolume(t)
	t.Parallel()
	c, filler := servertest.Start(t, "--maxmemory", "16mb").Dial(), strings.Repeat("x", 10_000)
	var fill [][]any
	for i := range 1700 {
		fill = append(fill, []any{"HSET", "hash", i, filler}, []any{"APPEND", "string", filler})
	}
	c.Pipeline(fill)
	for _, key := range []string{"hash", "string"} {
		payload := dumpOf(t, c, key)
		require.Greater(t, len(payload), 16<<20)
		require.Equal(t, "+OK\r\n", c.Do("RESTORE", "copy", 0, payload, "REPLACE"))
		require.True(t, payload == dumpOf(t, c, "copy"), key)
	}
	requireSoundPages(t, c)
}
