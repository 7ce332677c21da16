package command_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

const (
	workloadDatabases = 4
	// farFuture, in Unix seconds, is where the workload's absolute deadlines
	// start. The relative ones all end before it.
	farFuture = 8_000_000_000
)

// templates are the workload's commands. Each lower-case word is replaced by a
// random argument; one that ends in "?" may be left out.
var templates = []string{
	"SET key value", "SET key value", "SET key integer", "SET key value condition? get? deadline?", "SET key value get? KEEPTTL condition?",
	"SET key value deadline deadline?", "SETNX key value", "SETEX key seconds value", "PSETEX key milliseconds value",
	"GETSET key value", "MSET key value key integer key value", "MSETNX key value key value",
	"GET key", "GET key", "MGET key key key", "GETDEL key", "GETEX key deadline?", "GETEX key PERSIST",
	"STRLEN key", "GETRANGE key offset offset", "SUBSTR key offset offset", "APPEND key value", "SETRANGE key offset value",
	"INCR key", "DECR key", "INCRBY key integer", "DECRBY key integer", "INCRBYFLOAT floatkey float", "GET floatkey",
	"LCS key key", "LCS key key LEN", "LCS key key IDX", "LCS key key IDX MINMATCHLEN offset WITHMATCHLEN",
	"DEL key key?", "UNLINK key key?", "EXISTS key key?", "TOUCH key key?", "TYPE key", "OBJECT ENCODING key",
	"RENAME key key", "RENAMENX key key", "COPY key key replace?", "COPY key key DB db replace?", "MOVE key db",
	"EXPIRE key seconds comparison?", "PEXPIRE key milliseconds comparison?", "EXPIRE key -1 comparison?",
	"EXPIREAT key unixseconds comparison? comparison?", "PEXPIREAT key unixmilliseconds comparison?", "PERSIST key",
	"TTL key", "PTTL key", "EXPIRETIME key", "PEXPIRETIME key",
	"KEYS pattern", "SCAN 0 MATCH k3 COUNT 100000", "DBSIZE", "SELECT db", "PING value?", "ECHO value",
}

var rareTemplates = []string{"SWAPDB db db", "SWAPDB db db", "SWAPDB db db", "FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL"}

type generator struct {
	*rand.Rand
	durations int
}

// workload returns pipelines. Each chooses its protocol and database first.
func workload(seed uint64, pipelines int) (all [][][]any) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	for range pipelines {
		pipeline := [][]any{{"HELLO", 2 + g.IntN(2)}, {"SELECT", g.IntN(workloadDatabases)}}
		length := 1 + g.IntN(30)
		if g.IntN(25) == 0 {
			length = 300 // several batches
		}
		for range length {
			pipeline = append(pipeline, g.command())
		}
		all = append(all, pipeline)
	}
	return all
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) command() (args []any) {
	template := g.pick(templates...)
	if g.IntN(200) == 0 {
		template = g.pick(rareTemplates...)
	}
	for word := range strings.FieldsSeq(template) {
		word, optional := strings.CutSuffix(word, "?")
		switch {
		case optional && g.IntN(2) == 0:
		case word == "deadline":
			option, unit, _ := strings.Cut(g.pick("EX seconds", "PX milliseconds", "EXAT unixseconds", "PXAT unixmilliseconds"), " ")
			args = append(args, option, g.argument(unit))
		default:
			args = append(args, g.argument(word))
		}
	}
	// Valkey checks the time in GETEX even if the key is absent; Redis does not.
	if g.IntN(12) == 0 && len(args) > 1 && args[0] != "GETEX" {
		return g.spoil(args)
	}
	return args
}

func (g *generator) spoil(args []any) []any {
	switch g.IntN(3) {
	case 0:
		return args[:len(args)-1]
	case 1:
		return append(args, "extra")
	}
	args[1+g.IntN(len(args)-1)] = g.pick("junk", "", "1.5", "99999999999999999999")
	return args
}

func (g *generator) argument(word string) string {
	switch word {
	case "key":
		if g.IntN(10) == 0 {
			return g.pick("", "k\x00\r\n\xff", strings.Repeat("long", 100))
		}
		return fmt.Sprint("k", g.IntN(12))
	case "floatkey":
		return fmt.Sprint("f", g.IntN(2))
	case "value":
		return g.value()
	case "integer":
		return g.pick(strconv.Itoa(g.IntN(200)-100), strconv.Itoa(g.IntN(10)), "9223372036854775807", "-9223372036854775808")
	case "float": // exact in every machine's long double
		return g.pick("0.5", "-2.25", "3e2", "1", "inf", "nan")
	case "offset":
		return strconv.Itoa(g.IntN(80) - 20)
	case "db":
		return g.pick("0", "1", "2", "3", "0", "1", "2", "3", "16", "-1")
	case "pattern":
		return g.pick("*", "k?", "k1*", "[^k]*", "*[0-4]")
	case "condition":
		return g.pick("NX", "XX", "nx")
	case "comparison":
		return g.pick("NX", "XX", "GT", "LT")
	case "get", "replace":
		return word
	case "seconds":
		return strconv.Itoa(g.duration())
	case "milliseconds":
		return strconv.Itoa(g.duration() * 1000)
	case "unixseconds":
		return strconv.Itoa(farFuture + g.IntN(4))
	case "unixmilliseconds":
		return strconv.Itoa(farFuture*1000 + g.IntN(4000))
	}
	return word
}

// duration never repeats, and any two are far apart: how two relative
// deadlines compare must not depend on the speed of the test.
func (g *generator) duration() int {
	g.durations++
	return 1000 * (1 + g.durations*7919%100_003)
}

func (g *generator) value() string {
	if g.IntN(5) == 0 {
		return g.argument("integer")
	}
	value := make([]byte, g.IntN(1<<g.IntN(10)))
	for i := range value {
		value[i] = "abc01\r\n\x00\xff"[g.IntN(9)]
	}
	return string(value)
}
