package command_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// pagesReadCold returns how many pages a request reads when all are on disk.
func pagesReadCold(t *testing.T, c *servertest.Client, request, want string) int64 {
	t.Helper()
	c.Do("TIER", "DEMOTEALL")
	before := c.InfoInt("tier_page_reads")
	require.Equal(t, want, say(t, c, request), request)
	return c.InfoInt("tier_page_reads") - before
}

// countingText has no two pages alike.
func countingText(length int) string {
	var b strings.Builder
	for i := 0; b.Len() < length; i++ {
		fmt.Fprintf(&b, "%09d,", i)
	}
	return b.String()[:length]
}

func TestLongStringIsReadOnlyWhereItIsUsed(t *testing.T) {
	c := servertest.Start(t).Dial()
	c.Do("SET", "k", countingText(3_000_000))
	const height = 3
	for _, step := range []struct {
		request, want string
		most          int64
	}{
		{"STRLEN k", "3000000", 0},
		{"TYPE k", "string", 0},
		{"TTL k", "-1", 0},
		{"INCR k", "-ERR value is not an integer or out of range", 0},
		{"INCRBYFLOAT k 1", "-ERR value is not a valid float", 0},
		{"GETRANGE k 2000000 2000009", `"000200000,"`, height},
		{"SETRANGE k 1000000 edit", "3000000", height},
		{"APPEND k end", "3000003", height},
		{"SETBIT k 7 1", "0", height},
		{"BITPOS k 1", "2", height},
	} {
		read := pagesReadCold(t, c, step.request, step.want)
		require.LessOrEqual(t, read, step.most, step.request)
		require.Equal(t, step.most > 0, read > 0, step.request)
	}
	requireSoundPages(t, c)
}

func TestLongStringReplies(t *testing.T) {
	servertest.AboutVolume(t)
	c := servertest.Start(t).Dial()
	text := countingText(1_000_000)
	whole := servertest.Bulk(text + strings.Repeat("\x00", 500_000) + "end")
	for request, want := range map[string]string{
		"GET k": whole, "GETRANGE k 0 -1": whole, "GETDEL k": whole, "GETEX k EX 1000": whole, "GETSET k v": whole, "SET k v GET": whole,
		"MGET k nothing k": "*3\r\n" + whole + "$-1\r\n" + whole,
	} {
		c.Do("MSET", "k", text+"replaced", "other", text, "k", text)
		converse(t, c, "SETRANGE k 1500000 end", "1500003")
		c.Do("TIER", "DEMOTEALL")
		if got := c.Do(words(t, request)...); got != want {
			t.Fatalf("%s gave %d bytes, which are not the %d of the string", request, len(got), len(want))
		}
		requireSoundPages(t, c)
	}
}

func TestOverwritingAColdStringFreesItsPages(t *testing.T) {
	s := servertest.Start(t)
	c := s.Dial()
	empty := say(t, c, "TIER CHECK")
	text := countingText(200_000)
	c.Do("MSET", "a", text, "b", text, "c", text)
	c.Do("TIER", "DEMOTEALL")
	converse(t, c, "SET a 1", "OK", "MSET b 2", "OK")
	c.Do("SET", "c", text+text)
	converse(t, c, "SETEX c 1000 3", "OK")
	killed := servertest.Start(t, "--dir", copyOfLiveFolder(t, s)).Dial()
	for _, c := range []*servertest.Client{c, killed} {
		require.Equal(t, strings.Fields(empty)[:2], strings.Fields(say(t, c, "TIER CHECK"))[:2])
		converse(t, c, "MGET a b c", `["1" "2" "3"]`)
	}
}

func TestSparseBitmapsStaySparse(t *testing.T) {
	c := servertest.Start(t).Dial()
	converse(t, c,
		"BITFIELD a SET u2 8388607 3 SET u1 4294967295 1", "[0 0]",
		"BITFIELD b SET u1 8388608 1 SET u1 3000000000 1", "[0 0]",
		"BITOP AND and a b", "536870912", "BITOP OR or a b", "536870912", "BITOP XOR xor a b", "536870912",
		"BITCOUNT and", "1", "BITCOUNT or", "4", "BITCOUNT xor", "3",
		"BITPOS and 1", "8388608", "BITPOS xor 1 8388608 -1 BIT", "3000000000",
		"SETBIT c 20000000 1", "0", "BITOP NOT not c", "2500001", "BITCOUNT not", "20000007", "BITPOS not 0", "20000000",
		"BITOP AND masked not a", "536870912", "BITCOUNT masked", "2",
	)
	for _, key := range []string{"and", "or", "xor", "masked"} {
		require.True(t, inRange("8192..40000", say(t, c, "MEMORY USAGE "+key)), key)
	}
	requireSoundPages(t, c)
}

func TestStringCommandsRefuseOtherTypes(t *testing.T) {
	c := servertest.Start(t).Dial()
	converse(t, c, "BF.ADD k item", "1")
	for _, request := range []string{
		"GET k", "GETDEL k", "GETEX k", "GETSET k v", "SET k v GET", "STRLEN k", "GETRANGE k 0 1", "APPEND k v", `SETRANGE k 0 ""`,
		"INCR k", "INCRBYFLOAT k 1", "GETBIT k 0", "SETBIT k 0 1", "BITCOUNT k", "BITPOS k 0", "BITOP OR d k", "BITFIELD k",
		"BITFIELD k SET u1 0 1", "PFADD k", "PFCOUNT k", "PFCOUNT d k", "PFMERGE k", "PFMERGE d k",
	} {
		converse(t, c, request, "-WRONGTYPE Operation against a key holding the wrong kind of value")
	}
	converse(t, c, "BF.EXISTS k item", "1", "DBSIZE", "1")
}
