package server_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// describedCommands returns, for each command and subcommand, the parts of COMMAND INFO as text.
func describedCommands(t *testing.T, s *servertest.Server) map[string]map[string]string {
	sorted := func(set any, ignored ...string) string {
		words := strings.Fields(strings.Trim(fmt.Sprint(set), "[]"))
		words = slices.DeleteFunc(words, func(word string) bool { return slices.Contains(ignored, word) })
		slices.Sort(words)
		return strings.Join(words, " ")
	}
	described := make(map[string]map[string]string)
	for rows := ask(t, s, "COMMAND").([]any); len(rows) > 0; {
		row := rows[0].([]any)
		rows = append(rows[1:], row[9].([]any)...)
		var specs []any
		for _, spec := range row[8].([]any) {
			fields := spec.([]any)
			specs = append(specs, fields[len(fields)-6:]) // without the notes
		}
		name, ignored := row[0].(string), []string{"all_dbs", "no_async_loading"}
		if strings.HasPrefix(name, "client|") || name == "select" {
			ignored = append(ignored, "allow_busy") // not so in Redis
		}
		described[name] = map[string]string{
			"arity": fmt.Sprint(row[1]), "flags": sorted(row[2], ignored...), "keys": fmt.Sprint(row[3:6]),
			"categories": sorted(row[6]), "tips": sorted(row[7]), "specs": fmt.Sprint(specs),
		}
	}
	return described
}

// asInRedis lists where Valkey has parted from Redis 7.4, which we follow.
var asInRedis = map[string]string{
	"arity": "script|debug",
	"flags": `exec multi watch hexpire hexpireat hpexpire hpexpireat cluster|info cluster|myid cluster|nodes
		script|exists script|flush script|show memory|malloc-stats memory|purge`,
	// Redis 8's, since 7.4 lacks them.
	"specs": "hgetex hsetex",
}

func TestCommandInfoAgreesWithValkey(t *testing.T) {
	t.Parallel()
	theirs := describedCommands(t, servertest.Peer(t))
	for name, parts := range describedCommands(t, servertest.Start(t)) {
		if theirs[name] == nil {
			assert.Regexp(t, `^(tier|bf\.)`, name, "Valkey has no such command")
			continue
		}
		for part, ours := range parts {
			if !slices.Contains(strings.Fields(asInRedis[part]), name) && ours != theirs[name][part] {
				t.Errorf("%s of %s: %s, but Valkey has %s", part, name, ours, theirs[name][part])
			}
		}
	}
}

// keyedLines have the keys r, w and x, and the channels r and x.
var keyedLines = []string{
	"GET r", "SET w v", "SET r v GET", "SET w v NX", "SET w v EX get", "GETEX r", "GETDEL w", "MSET w 1 x 2", "MGET r w x", "STRLEN w",
	"EXISTS x", "DEL w r", "COPY r w", "RENAME r w", "LMOVE r w LEFT LEFT", "LPUSH w a", "LPOP w", "BLPOP r w 0", "SMOVE r w m",
	"BITFIELD r GET u4 0", "BITFIELD w GET u4 0 SET u4 0 1", "BITOP AND w r x", "PFMERGE w r", "PFCOUNT r w",
	"SORT r", "SORT r STORE w", "SORT r BY store STORE x STORE w", "SORT r LIMIT 0 1 GET store ALPHA", "SORT_RO r GET x*",
	"GEORADIUS r 0 0 1 m", "GEORADIUS r 0 0 1 m STORE w", "GEORADIUSBYMEMBER r store 1 m STOREDIST x", "GEOSEARCHSTORE w r FROMMEMBER m BYRADIUS 1 m",
	"XREAD STREAMS r x 0 0", "XREAD COUNT 1 BLOCK 0 STREAMS r 0", "XINFO STREAM r", "XGROUP CREATE w g 0", "OBJECT ENCODING w",
	"ZUNIONSTORE w 2 r x WEIGHTS 1 2", "ZINTER 2 r w", "ZRANGESTORE w r 0 1", "SINTERCARD 1 r LIMIT 1", "LMPOP 2 r w LEFT", "BZMPOP 0 1 w MIN",
	"WATCH r w", "MEMORY USAGE x", "EVAL s 2 r w x", "EVAL s 0", "FCALL_RO f 1 r",
}

func TestKeysAndFlagsAgreeWithValkey(t *testing.T) {
	t.Parallel()
	ours, theirs := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
	for _, line := range keyedLines {
		request := "COMMAND GETKEYSANDFLAGS " + line + "\r\n"
		theirs.Send(request)
		converse(t, ours, []exchange{{request[:len(request)-2], theirs.Receive()}})
	}
}

func TestRandomRulesAgreeWithValkey(t *testing.T) {
	t.Parallel()
	rules := strings.Fields(`on off nopass resetpass reset >a >b skip-sanitize-payload clearselectors resetkeys allkeys ~r ~w ~x* ~[rw]
		%R~r %W~w %w~r %RW~? %R~* resetchannels allchannels &r &x* &? allcommands nocommands +@all +@all -@all +@read -@read +@write -@write
		+@slow -@slow +@fast -@dangerous +@pubsub +@keyspace -@string +@STREAM +@connection +get -get +SET -set +sort +select|0 +select|1 -select
		+get|R +client -client +client|id -client|id +config|get -config +xinfo|stream -xinfo +object`)
	mistakes := append(strings.Fields(`+nope -@nope + -select|0 +get| +client|nope +config|get|a +get|a|b %~a %X~a %RR~a ( ) (on) ((+get))`), "~a b", "")
	lines := append(strings.Split("PING,SELECT 0,SELECT 1,CLIENT ID,CLIENT LIST,CONFIG GET a,FLUSHALL,AUTH a,XINFO HELP,PUBLISH r m,SPUBLISH xx m,"+
		"SUBSCRIBE r xx,SSUBSCRIBE ww,PSUBSCRIBE x*,PSUBSCRIBE r*,UNSUBSCRIBE ww,GET,NOPE", ","), keyedLines...)
	// Valkey has rules for databases, and prints a pattern that it then cannot read back.
	normal := strings.NewReplacer(" alldbs", "", "%RW~*", "~*")

	ours, theirs := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for range 600 {
		change := []any{"ACL", "SETUSER", "u"}
		for range random.IntN(6) {
			switch n := random.IntN(40); {
			case n == 0:
				change = append(change, pick(mistakes))
			case n < 5:
				change = append(change, "("+pick(rules[9:]), pick(rules[9:]), pick(rules[9:])+")")
			default:
				change = append(change, pick(rules))
			}
		}
		requests := [][]any{change}
		for range 15 {
			requests = append(requests, redis.Args{"ACL", "DRYRUN", "u"}.AddFlat(strings.Fields(pick(lines))))
		}
		want, got := theirs.Pipeline(requests), ours.Pipeline(requests)
		user := func(c *servertest.Client) string {
			_, line, _ := strings.Cut(c.Do("ACL", "LIST"), "user u ")
			return normal.Replace(line)
		}
		require.Equal(t, user(theirs), user(ours), "%q", change)
		for i := range requests {
			require.Equal(t, want[i], got[i], "%q for %s", requests[i], user(ours))
		}
	}
}

func TestDocsTieKeysToSpecsAsValkeyDoes(t *testing.T) {
	t.Parallel()
	ours, theirs := servertest.Start(t).Dial(), servertest.Peer(t).Dial()
	indexes := regexp.MustCompile(`key_spec_index\r\n:\d+`)
	for name := range strings.FieldsSeq("get mset copy bitop lmove blmpop zunionstore pfmerge georadius xread eval object|freq spublish") {
		want, got := theirs.Do("COMMAND", "DOCS", name), ours.Do("COMMAND", "DOCS", name)
		assert.Equal(t, indexes.FindAllString(want, -1), indexes.FindAllString(got, -1), name)
	}
}
