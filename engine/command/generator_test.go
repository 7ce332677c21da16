package command_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

const (
	workloadDatabases = 4
	// farFuture, in Unix seconds, is where the workload's absolute deadlines
	// start. The relative ones all end before it.
	farFuture = 8_000_000_000
)

// A family is the random commands for one type.
type family struct {
	name string
	// In a template, a word that is in words, or that generator.argument knows, is replaced
	// by random arguments. One that ends in "?" may be left out.
	templates []string
	words     map[string]func(*generator) []any
	// comparable, if set, takes out of a reply what may differ between two right answers,
	// such as order or the time. It is called for this family's requests only.
	comparable func(request []any, reply string) string
	// notInValkey, if set, picks requests on whose replies Valkey has left Redis's rules.
	// They must change the data in the same way.
	notInValkey func(request []any) bool
	// unspoiled names the commands that never get bad arguments.
	unspoiled []string
	// before, if set, may give a request that must come just before this one.
	before func(request []any) []any
}

// keyTemplates treat a family's keys as keys.
var keyTemplates = []string{
	"DEL key", "TYPE key", "EXISTS key key?", "OBJECT ENCODING key", "OBJECT ENCODING key", "RENAME key key", "COPY key key replace?",
	"COPY key key DB db replace?", "MOVE key db", "EXPIREAT key unixseconds", "PERSIST key", "EXPIRETIME key", "SET key text",
}

var rareTemplates = []string{"SWAPDB db db", "SWAPDB db db", "SWAPDB db db", "FLUSHDB", "FLUSHDB ASYNC", "FLUSHALL"}

type generator struct {
	*rand.Rand
	family    *family // of the command that is being made
	durations int
}

// A request knows its family, unless it is of none.
type request struct {
	args   []any
	family *family
}

// workload returns pipelines. Each chooses its protocol and database first.
func workload(seed uint64, pipelines int, families []*family) (all [][]request) {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	for range pipelines {
		// Values grow only if most of the work is in one database.
		pipeline := []request{{args: []any{"HELLO", 2 + g.IntN(2)}}, {args: []any{"SELECT", g.IntN(workloadDatabases) * g.IntN(2)}}}
		length := 1 + g.IntN(30)
		if g.IntN(25) == 0 {
			length = 300 // several batches
		}
		for range length {
			r := g.request(families[g.IntN(len(families))])
			if r.family != nil && r.family.before != nil {
				if args := r.family.before(r.args); args != nil {
					pipeline = append(pipeline, request{args, r.family})
				}
			}
			pipeline = append(pipeline, r)
		}
		all = append(all, pipeline)
	}
	return all
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) request(f *family) request {
	g.family = f
	switch n := g.IntN(400); {
	case n == 0:
		return request{args: g.command(g.pick(rareTemplates...))}
	case n < 24:
		return request{args: g.command(g.pick(keyTemplates...))}
	}
	return request{g.command(g.pick(f.templates...)), f}
}

func (g *generator) command(template string) (args []any) {
	for word := range strings.FieldsSeq(template) {
		word, optional := strings.CutSuffix(word, "?")
		switch {
		case optional && g.IntN(2) == 0:
		case g.family.words[word] != nil:
			args = append(args, g.family.words[word](g)...)
		case word == "deadline":
			option, unit, _ := strings.Cut(g.pick("EX seconds", "PX milliseconds", "EXAT unixseconds", "PXAT unixmilliseconds"), " ")
			args = append(args, option, g.argument(unit))
		default:
			args = append(args, g.argument(word))
		}
	}
	// Valkey checks the time in GETEX even if the key is absent; Redis does not.
	// SPOP without its count would leave each server a different set.
	if g.IntN(12) == 0 && len(args) > 1 && args[0] != "GETEX" && !slices.Contains(g.family.unspoiled, fmt.Sprint(args[0])) && args[0] != "SPOP" {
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
	// Several of Valkey's commands take any word for FIELDS; Redis's do not.
	if i, junk := 1+g.IntN(len(args)-1), g.pick("junk", "", "1.5", "99999999999999999999"); args[i] != "FIELDS" {
		args[i] = junk
	}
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
	case "text":
		return "text"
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

// several returns from one to most results of next, and usually few.
func (g *generator) several(most int, next func() []any) (args []any) {
	for range 1 + g.IntN(1+g.IntN(1+g.IntN(most))) {
		args = append(args, next()...)
	}
	return args
}

// element returns one of about n members, fields or values. A few are integers, empty, or
// longer than a listpack's limit or a page.
func (g *generator) element(n int) string {
	switch i := g.IntN(n); {
	case i == 7:
		return ""
	case i%500 == 499:
		return strings.Repeat(fmt.Sprint("huge", i), 6000)
	case i%50 == 49:
		return strings.Repeat(fmt.Sprint("long\x00\r\n", i), i%700/10+3)
	case i%3 == 0:
		return strconv.Itoa(i*i*i - 30)
	default:
		return fmt.Sprint("element", i)
	}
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
