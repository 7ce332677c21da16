package command_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"terrace/engine/servertest"
)

// Valkey gives a hash with deadlines another encoding, so those have keys of their own.
var hashFamily = family{
	name: "hash",
	templates: []string{
		"HSET anyhash pairs", "HSET anyhash pairs", "HSET anyhash field small", "HMSET anyhash pairs", "HSET bighash bulk", "HSETNX anyhash field value",
		"HDEL anyhash fields", "HDEL bighash manyfields", "HINCRBY anyhash counter integer", "HINCRBY anyhash field 1",
		"HINCRBYFLOAT anyhash real float", "HGET anyhash field", "HGET anyhash counter", "HMGET anyhash fields", "HMGET bighash manyfields",
		"HLEN anyhash", "HSTRLEN anyhash field", "HEXISTS anyhash field", "HGETALL anyhash", "HKEYS anyhash", "HVALS anyhash",
		"HRANDFIELD anyhash", "HRANDFIELD anyhash offset WITHVALUES?", "HSCAN anyhash 0 COUNT 100000 NOVALUES?", "HSCAN anyhash 0 MATCH *1 COUNT 100000",
		"HEXPIRE timed seconds comparison? list", "HPEXPIRE timed milliseconds comparison? list", "HEXPIREAT timed unixseconds comparison? list",
		"HPEXPIREAT timed unixmilliseconds comparison? list", "HPEXPIREAT timed unixmilliseconds longlist", "HEXPIREAT timed 1 comparison? list",
		"HPERSIST timed list", "HTTL timed list", "HPTTL timed list", "HEXPIRETIME timed list", "HPEXPIRETIME timed list",
		"HGETDEL anyhash list", "HGETEX timed deadline? list", "HGETEX timed PERSIST list", "HGETEX timed PXAT 1 list",
		"HSETEX timed existence? deadline? pairlist", "HSETEX timed existence? KEEPTTL pairlist", "HSETEX timed EXAT 1 pairlist",
		"HINCRBYFLOAT timed real float", "HEXPIREAT timed unixseconds FIELDS 2 real counter", "DEL timed",
	},
	words: map[string]func(*generator) []any{
		"timed":      func(g *generator) []any { return []any{timedHashKey(g)} },
		"anyhash":    func(g *generator) []any { return []any{g.pick(g.argument("key"), timedHashKey(g))} },
		"bighash":    func(g *generator) []any { return []any{g.pick("k0", "k1", "timed0")} },
		"existence":  func(g *generator) []any { return []any{g.pick("FNX", "FXX")} },
		"small":      func(g *generator) []any { return []any{g.element(40)} },
		"field":      func(g *generator) []any { return hashFields(g, 1, 12, false) },
		"fields":     func(g *generator) []any { return hashFields(g, 8, 12, false) },
		"manyfields": func(g *generator) []any { return hashFields(g, 1000, 1500, false) },
		"pairs":      func(g *generator) []any { return hashFields(g, 8, 12, true) },
		"bulk":       func(g *generator) []any { return hashFields(g, 1000, 1500, true) },
		"list":       func(g *generator) []any { return countedFields(hashFields(g, 8, 12, false), 1) },
		"longlist":   func(g *generator) []any { return countedFields(hashFields(g, 1000, 1500, false), 1) },
		"pairlist":   func(g *generator) []any { return countedFields(hashFields(g, 8, 12, true), 2) },
	},
	comparable: comparableHashReply,
}

func TestHashWorkload(t *testing.T) { hashFamily.test(t) }

func timedHashKey(g *generator) string { return fmt.Sprint("timed", g.IntN(4)) }

func hashFields(g *generator, most, among int, values bool) []any {
	return g.several(most, func() []any {
		if values {
			return []any{g.element(among), g.element(among)}
		}
		return []any{g.element(among)}
	})
}

func countedFields(args []any, width int) []any {
	return append([]any{"FIELDS", strconv.Itoa(len(args) / width)}, args...)
}

var positiveInteger = regexp.MustCompile(`:\d+`)

func comparableHashReply(request []any, reply string) string {
	name := request[0].(string)
	if reply[0] == '-' {
		// Valkey words and orders these commands' errors in its own way.
		if slices.Contains(request, "FIELDS") || strings.Contains(name, "EX") && name != "HEXISTS" ||
			strings.HasSuffix(name, "TTL") || name == "HPERSIST" || name == "HGETDEL" {
			return "an error"
		}
		return reply
	}
	switch name {
	case "HGETALL":
		return unordered(reply, 2)
	case "HKEYS", "HVALS":
		return unordered(reply, 1)
	case "HSCAN":
		return unordered(strings.TrimPrefix(reply, "*2\r\n$1\r\n0\r\n"), 1)
	case "HRANDFIELD":
		if header, _, _ := strings.Cut(reply, "\r\n"); header[0] != '$' || header == "$-1" {
			return header
		}
		return "a field"
	case "HTTL", "HPTTL", "HEXPIRETIME", "HPEXPIRETIME":
		return positiveInteger.ReplaceAllStringFunc(reply, func(text string) string {
			if n, _ := strconv.Atoi(text[1:]); name == "HPEXPIRETIME" && n >= farFuture*1000 {
				return text
			}
			return "some time"
		})
	}
	return reply
}

// hashContents lists the fields with their values, and then their deadlines.
func hashContents(c *servertest.Client, key any) string {
	var fields []string
	for _, field := range quotedString.FindAllString(readable([]any{"HKEYS"}, c.Do("HKEYS", key)), -1) {
		field, _ = strconv.Unquote(field)
		fields = append(fields, field)
	}
	slices.Sort(fields)
	request := []any{"HPEXPIRETIME", key, "FIELDS", len(fields)}
	for _, field := range fields {
		request = append(request, field)
	}
	return unordered(c.Do("HGETALL", key), 2) + c.Do(request...)
}

var quotedString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
