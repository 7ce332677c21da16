//go:build linux

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

type options struct {
	suites, rows, data, servers selection

	scale, skew                    float64
	valueSize, connections, rounds int
	budget                         int64
	warmUp, restLimit              time.Duration
	asked                          pace
	given                          map[string]bool // the flags on the command line
	dir, terraceBinary, profileDir string
	verbose                        bool
	settings                       map[string][]string // further arguments, by server
}

// A pace is how long a row runs, and how long its server must be idle afterwards.
type pace struct{ duration, restWindow time.Duration }

func (o *options) paceOf(su suite) pace {
	p := cmp.Or(su.pace, o.asked)
	if o.given["seconds"] {
		p.duration = o.asked.duration
	}
	if o.given["rest"] {
		p.restWindow = o.asked.restWindow
	}
	return p
}

// A selection is a flag that takes some of its choices, as names or patterns
// such as "hash-*", separated by commas.
type selection struct{ choices, chosen []string }

func (s *selection) offer(name string, byDefault bool) {
	if slices.Contains(s.choices, name) {
		return
	}
	s.choices = append(s.choices, name)
	if byDefault {
		s.chosen = append(s.chosen, name)
	}
}

func (s *selection) has(name string) bool { return slices.Contains(s.chosen, name) }

func (s *selection) String() string { return strings.Join(s.chosen, ",") }

func (s *selection) Set(list string) error {
	s.chosen = nil
	for pattern := range strings.SplitSeq(list, ",") {
		before := len(s.chosen)
		for _, name := range s.choices {
			if matches, err := path.Match(pattern, name); err != nil {
				return err
			} else if matches {
				s.chosen = append(s.chosen, name)
			}
		}
		if len(s.chosen) == before {
			return fmt.Errorf("%q is not one of %s", pattern, strings.Join(s.choices, ", "))
		}
	}
	return nil
}

// parseOptions prints the usage to help, and returns flag.ErrHelp, if asked to.
func parseOptions(args []string, help io.Writer) (options, error) {
	o := options{settings: map[string][]string{}, given: map[string]bool{}}
	for _, s := range suites() {
		o.suites.offer(s.name, !s.optional)
		for _, r := range s.allRows() {
			o.rows.offer(r.name, true)
		}
	}
	o.rows.offer(cachedRows, true)
	for _, shape := range largeShapes() {
		o.data.offer(shape.name, true)
	}
	for _, p := range programs() {
		o.servers.offer(p.name, true)
	}

	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Var(&o.suites, "suites", "`list` of suites to run")
	flags.Var(&o.rows, "rows", "`list` of rows to run, as names or patterns such as 'hash-*'; the fill always runs, and \""+cachedRows+"\" repeats the chosen read rows with the page cache warm")
	flags.Lookup("rows").DefValue = "all"
	flags.Var(&o.data, "data", "`list` of large data sets; waits, restart and tenfold use only the first")
	flags.Var(&o.servers, "servers", "`list` of servers to run")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies every number of keys, or of elements in a large value, but not the budget")
	flags.IntVar(&o.valueSize, "value-size", 0, "`bytes` per value in the hot suite, and in one large data set of the usual total size that replaces -data")
	flags.IntVar(&o.connections, "connections", 50, "client connections")
	flags.Float64Var(&o.skew, "skew", 0.99, "exponent of the Zipf rows")
	seconds := flags.Float64("seconds", 8, "measured time per row and server; the suites of types default to less")
	flags.IntVar(&o.rounds, "rounds", 3, "rounds that share a row's time in hot and families, kills in restart, and cold starts in huge")
	budget := flags.Int64("budget", 128, "memory in `MiB` for a server with a large data set; large, coldfamilies and huge default to 64")
	flags.DurationVar(&o.warmUp, "warm-up", 4*time.Second, "unmeasured time before a Zipf row")
	flags.DurationVar(&o.asked.restWindow, "rest", 2*time.Second, "how long a server must be idle after its turn; the suites of types default to less")
	flags.DurationVar(&o.restLimit, "rest-limit", time.Minute, "longest wait for a server to become idle")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "`folder` on the disk to measure; needs about 10 GB, or 40 GB for tenfold")
	flags.StringVar(&o.terraceBinary, "terrace", "", "`path` of a terrace binary to use instead of building one")
	flags.StringVar(&o.profileDir, "profile", "", "`folder` for a CPU profile of each terrace process, asked for through TERRACE_CPU_PROFILE")
	flags.Func("with", "a server's name and further `arguments` for it, such as 'kvrocks --workers 16'; may be repeated", o.addSettings)
	flags.BoolVar(&o.verbose, "v", false, "log each turn to standard error")
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			printUsage(help, flags)
		}
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	flags.Visit(func(f *flag.Flag) { o.given[f.Name] = true })
	o.asked.duration, o.budget = time.Duration(*seconds*float64(time.Second)), *budget*mib

	within := func(name string, value, least, most float64) error {
		if value >= least && value <= most {
			return nil
		}
		return fmt.Errorf("-%s must be from %v to %.0f", name, least, most)
	}
	problems := []error{
		within("scale", o.scale, 0.0001, 10),
		within("connections", float64(o.connections), 1, 10000),
		within("skew", o.skew, 0, 10),
		within("seconds", *seconds, 0.01, 3600),
		within("rounds", float64(o.rounds), 1, 99),
		within("budget", float64(*budget), 32, 1<<18),
	}
	if o.valueSize != 0 {
		problems = append(problems, within("value-size", float64(o.valueSize), keyDigits, mib))
	}
	if min(o.warmUp, o.asked.restWindow, o.restLimit) < 0 {
		problems = append(problems, errors.New("-warm-up, -rest and -rest-limit cannot be negative"))
	}
	return o, errors.Join(problems...)
}

func (o *options) addSettings(line string) error {
	name, arguments, _ := strings.Cut(line, " ")
	if !slices.Contains(o.servers.choices, name) {
		return fmt.Errorf("must begin with one of %s", strings.Join(o.servers.choices, ", "))
	}
	o.settings[name] = append(o.settings[name], strings.Fields(arguments)...)
	return nil
}

func printUsage(w io.Writer, flags *flag.FlagSet) {
	fmt.Fprint(w, "Usage: go run ./bench [flags]\n\n"+
		"Compares terrace with Kvrocks, Valkey and Redis from PATH, and checks every reply.\n"+
		"The default run takes about 20 minutes. The targets are meant for the default sizes.\n\nSuites and their rows:\n")
	for _, s := range suites() {
		fmt.Fprintf(w, "  %-12s %s\n", s.name, s.about)
		for _, r := range s.allRows() {
			fmt.Fprintf(w, "    %-24s %s\n", r.name, strings.ReplaceAll(r.label(), "`", ""))
		}
	}
	fmt.Fprint(w, "\nFlags:\n")
	flags.SetOutput(w)
	flags.PrintDefaults()
}

// scaled applies -scale to a number of keys.
func (o *options) scaled(keys uint64) uint64 {
	return min(max(uint64(float64(keys)*o.scale), 1), maxKeys)
}

// A shape describes a data set before -scale.
type shape struct {
	name      string
	keys      uint64
	valueSize int
}

func largeShapes() []shape { return []shape{{"100b", 10e6, 100}, {"1kb", 1.25e6, 1024}} }

// largeData returns the chosen data sets; there is at least one.
func (o *options) largeData() []*dataset {
	if o.valueSize != 0 {
		usual := largeShapes()[0]
		keys := usual.keys * uint64(keySize+usual.valueSize) / uint64(keySize+o.valueSize)
		return []*dataset{textData(o.scaled(keys), o.valueSize)}
	}
	var sets []*dataset
	for _, s := range largeShapes() {
		if o.data.has(s.name) {
			sets = append(sets, textData(o.scaled(s.keys), s.valueSize))
		}
	}
	return sets
}
