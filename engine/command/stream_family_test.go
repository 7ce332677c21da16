package command_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"terrace/engine/servertest"
)

var streamFamily = family{
	name: "stream",
	templates: []string{
		"XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs",
		"XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs",
		"XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs", "XADD key newid pairs",
		"XADD key NOMKSTREAM? trim newid pairs", "XADD key trim? NOMKSTREAM? id pairs", "XTRIM key trim", "XDEL key ids", "XLEN key",
		"XSETID key id added? maxdeleted?", "XRANGE key bound bound count?", "XREVRANGE key bound bound count?",
		"XRANGE key - + count?", "XREVRANGE key + - count?", "XREAD count? STREAMS key readid", "XREAD STREAMS key key readid readid",
		"XGROUP CREATE key group groupid MKSTREAM? read?", "XGROUP CREATE key group 0 MKSTREAM", "XGROUP SETID key group groupid read?",
		"XGROUP DESTROY key group", "XGROUP CREATECONSUMER key group consumer", "XGROUP DELCONSUMER key group consumer",
		"XREADGROUP GROUP group consumer count? NOACK? STREAMS key >", "XREADGROUP GROUP group consumer count? STREAMS key >",
		"XREADGROUP GROUP group consumer count STREAMS key key > >", "XREADGROUP GROUP group consumer count? STREAMS key readid",
		"XREADGROUP GROUP group consumer STREAMS key 0", "XACK key group ids",
		"XPENDING key group", "XPENDING key group idle? bound bound number consumer?", "XPENDING key group - + 100 consumer?",
		"XCLAIM key group consumer minidle ids FORCE? JUSTID? time? retries? lastid?",
		"XAUTOCLAIM key group consumer minidle bound count? JUSTID?",
		"XINFO STREAM key", "XINFO STREAM key FULL count?", "XINFO GROUPS key", "XINFO CONSUMERS key group",
	},
	words: map[string]func(*generator) []any{
		"key":      streamWord("s0", "s0", "s0", "s0", "s0", "s1", "s1", "k2"),
		"group":    streamWord("g", "g", "g", "streams", "", strings.Repeat("group", 40)),
		"consumer": streamWord("ann", "bob", "", "7", strings.Repeat("consumer", 40)),
		"number":   streamWord("0", "1", "2", "3", "20", "-1"),
		"minidle":  streamWord("0", "0", "-5", "100000000"),
		"count":    streamWord("COUNT 0", "COUNT 1", "COUNT 2", "COUNT 3", "COUNT 20", "COUNT -1"),
		"idle":     streamWord("IDLE 0", "IDLE 100000000"),
		"time":     streamWord("TIME 1000", "TIME -1", "IDLE 200000000", "IDLE -7"),
		"retries":  streamWord("RETRYCOUNT 0", "RETRYCOUNT 300", "RETRYCOUNT -1"),
		"read":     streamWord("ENTRIESREAD 0", "ENTRIESREAD -1", "ENTRIESREAD -2"),
		"added":    streamWord("ENTRIESADDED 0", "ENTRIESADDED 5000"),

		"id":         func(g *generator) []any { return []any{g.streamID()} },
		"ids":        func(g *generator) []any { return g.several(40, func() []any { return []any{g.streamID()} }) },
		"lastid":     func(g *generator) []any { return []any{"LASTID", g.streamID()} },
		"maxdeleted": func(g *generator) []any { return []any{"MAXDELETEDID", g.streamID()} },
		"bound":      func(g *generator) []any { return []any{g.pick("-", "+", g.streamID(), g.streamID(), "("+g.streamID())} },
		"readid":     func(g *generator) []any { return []any{g.pick("0", "$", "+", g.streamID(), g.streamID())} },
		"groupid":    func(g *generator) []any { return []any{g.pick("0", "$", g.streamID())} },
		"newid": func(g *generator) []any {
			g.duration()
			return []any{fmt.Sprint(g.streamTime(), "-*")}
		},
		"pairs": func(g *generator) []any {
			if g.IntN(3) > 0 {
				return []any{"name", g.element(1000), "5", g.value()}
			}
			return g.several(80, func() []any { return []any{g.element(20), g.value()} })
		},
		"trim": func(g *generator) []any {
			by := g.pick(fmt.Sprint("MAXLEN ? ", g.IntN(120)), "MINID ? "+g.streamID())
			return streamWord(strings.Replace(by, "?", g.pick("", "=", "~", "~"), 1) + g.pick("", "", " LIMIT 0", " LIMIT 21"))(g)
		},
	},
	comparable: withoutStreamTimes,
	// Valkey reckons a group's lag and entries read in its own way after deletions, and its
	// "+" finds nothing once the newest entry is deleted.
	notInValkey: func(request []any) bool {
		return request[0] == "XINFO" && slices.Contains(request, "GROUPS") || request[0] == "XREAD" && slices.Contains(request, "+")
	},
}

func TestStreamWorkload(t *testing.T) { streamFamily.test(t) }

// streamWord picks a choice, and splits it into arguments.
func streamWord(choices ...string) func(*generator) []any {
	return func(g *generator) (args []any) {
		for word := range strings.SplitSeq(strings.ReplaceAll(g.pick(choices...), "  ", " "), " ") {
			args = append(args, word)
		}
		return args
	}
}

// streamTime grows as entries are added.
func (g *generator) streamTime() int { return 1 + g.durations/12 }

// streamID is usually that of a recent entry.
func (g *generator) streamID() string {
	time := max(g.streamTime()-g.IntN(1+g.IntN(40)), 0)
	return fmt.Sprint(time, g.pick("", "-0", "-1", "-2", "-3"))
}

var (
	streamTimes  = regexp.MustCompile(`((?:seen-time|active-time|idle|inactive|radix-tree-nodes)\r\n:)\d+`)
	pendingTimes = regexp.MustCompile(`(\*[34]\r\n\$\d+\r\n\d+-\d+\r\n(?:\$\d+\r\n[^\r]*\r\n)?:)\d+`)
	groupCounts  = regexp.MustCompile(`(entries-read|lag)\r\n[^\r]*`)
	// A replay need not keep whether a consumer was active, nor where the nodes end; and lag follows from the rest.
	notReplayed = regexp.MustCompile(`(active-time|radix-tree-keys|lag)\r\n[^\r]*`)
)

func withoutStreamTimes(request []any, reply string) string {
	if request[0] != "XINFO" && request[0] != "XPENDING" {
		return reply
	}
	if slices.Contains(request, "STREAM") {
		reply = groupCounts.ReplaceAllString(reply, "$1")
	}
	return pendingTimes.ReplaceAllString(streamTimes.ReplaceAllString(reply, "$1"), "$1")
}

// streamContents shows the entries, counters, groups, consumers and pending entries.
func streamContents(c *servertest.Client, key any) string {
	full := c.Do("XINFO", "STREAM", key, "FULL", "COUNT", 0)
	return notReplayed.ReplaceAllString(streamTimes.ReplaceAllString(full, "$1"), "$1")
}
