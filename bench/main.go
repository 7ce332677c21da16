//go:build linux

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a closed output must still lead to the clean-up
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// A suite is a group of measurements that share their servers.
type suite struct {
	name, about string
	servers     []string
	rows        []row
	fixtures    []fixture
	optional    bool
	pace        pace // unless flags set it; zero for the flags' defaults
	run         func(*bench, context.Context, suite) error
}

func suites() []suite {
	alone := []string{terrace}
	return []suite{
		{name: "beyond", about: "ten times the budget, against Kvrocks; disk at rest", servers: []string{terrace, kvrocks}, rows: beyondRows(), run: (*bench).beyondRAM},
		{name: "hot", about: "in memory, against Valkey and Redis; RSS per key", servers: []string{terrace, valkey, redis}, rows: hotRows(), run: (*bench).inMemory},
		{name: "rss", about: "peak RSS in 64 MiB, with 4 KB random values, tiny keys and 10,000 clients", servers: alone, run: (*bench).peakRSS},
		{name: "waits", about: "longest wait of a hot GET during a fill, a halving of maxmemory and mass expiry", servers: alone, run: (*bench).waits},
		{name: "restart", about: "restart time after a clean stop and after kill -9 under load", servers: alone, run: (*bench).restarts},
		{name: "tenfold", about: "ten times the keys in the same budget (only if named)", servers: alone, rows: tenfoldRows(), optional: true, run: (*bench).tenfold},
		{
			name: "families", about: "each type in memory, small and large, against Valkey and Redis (only if named)",
			fixtures: familyFixtures(), optional: true,
			pace: pace{900 * time.Millisecond, 100 * time.Millisecond}, run: (*bench).families,
		},
		{
			name: "apps", about: "transactions, scripts and pub/sub, against Valkey and Redis (only if named)",
			fixtures: appFixtures(), optional: true,
			pace: pace{3 * time.Second, 100 * time.Millisecond}, run: (*bench).apps,
		},
		{
			name: "large", about: "one value of 2M elements in 64 MiB, against Kvrocks (only if named)",
			fixtures: largeFixtures(), optional: true,
			pace: pace{3 * time.Second, 500 * time.Millisecond}, run: (*bench).largeValues,
		},
		{
			name: "coldfamilies", about: "small values of each type, ten times 64 MiB, against Kvrocks (only if named)",
			fixtures: coldFixtures(), optional: true,
			pace: pace{2 * time.Second, 500 * time.Millisecond}, run: (*bench).coldFamilies,
		},
		{
			name: "huge", about: "time and peak RSS of commands on values far larger than 64 MiB (only if named)",
			fixtures: hugeFixtures(), optional: true,
			pace: pace{2 * time.Second, 500 * time.Millisecond}, run: (*bench).hugeValues,
		},
	}
}

func (su suite) allRows() []row {
	rows := slices.Clone(su.rows)
	for _, f := range su.fixtures {
		rows = append(rows, f.rows...)
	}
	return rows
}

// narrow leaves out the fixtures that no chosen row needs, and lists the servers
// of the others.
func (su *suite) narrow(o *options) {
	if su.fixtures == nil {
		return
	}
	var fixtures []fixture
	var needed []string
	for _, f := range su.fixtures {
		f.rows = slices.DeleteFunc(f.rows, func(r row) bool { return !o.rows.has(r.name) })
		if len(f.rows) > 0 && slices.ContainsFunc(f.servers, o.servers.has) {
			fixtures, needed = append(fixtures, f), append(needed, f.servers...)
		}
	}
	su.fixtures, su.servers = fixtures, needed
}

// A bench is one run. It owns its work folder and every server that it starts.
type bench struct {
	options
	pace     // of the suite that runs
	report   report
	log      *slog.Logger
	workDir  string
	programs map[string]program // the chosen ones, with their binaries found
	started  []*server
	large    *server // a terrace with the first large data set, which suites hand on
	seed     uint64
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	o, err := parseOptions(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w (see -help)", err)
	}
	chosen := suites()
	for i := range chosen {
		chosen[i].narrow(&o)
	}
	chosen = slices.DeleteFunc(chosen, func(s suite) bool {
		return !o.suites.has(s.name) || !slices.ContainsFunc(s.servers, o.servers.has)
	})
	if len(chosen) == 0 {
		return fmt.Errorf("no suite among %s runs %s on the chosen rows", &o.suites, &o.servers)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	level := slog.LevelInfo
	if o.verbose {
		level = slog.LevelDebug
	}
	b := &bench{
		options: o, report: report{out: stdout, fail: cancel},
		log: slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level})),
	}
	if b.workDir, err = os.MkdirTemp(o.dir, "terrace-bench-"); err != nil {
		return fmt.Errorf("make a work folder: %w", err)
	}
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx) // any other error only follows from this one
		}
		for _, s := range b.started {
			s.kill()
		}
		err = errors.Join(err, os.RemoveAll(b.workDir))
	}()
	return b.runSuites(ctx, chosen)
}

func (b *bench) runSuites(ctx context.Context, chosen []suite) error {
	began := time.Now()
	versions, err := b.findPrograms(ctx, chosen)
	if err != nil {
		return err
	}
	b.report.printf("# Benchmark\n\n%d CPUs, %s, %d connections, Zipf skew %g. Peers: %s.\n\n"+
		"P is the pipeline depth. A pair of figures is terrace / peer. CPU is per command; "+
		"the generator is the limit if its share of one core, in brackets, nears 100%%.\n",
		runtime.NumCPU(), runtime.GOARCH, b.connections, b.skew, versions)
	for _, name := range slices.Sorted(maps.Keys(b.settings)) {
		b.report.printf("\nFurther arguments for %s: `%s`.\n", name, strings.Join(b.settings[name], " "))
	}
	for _, s := range chosen {
		b.pace = b.paceOf(s)
		b.report.endTable()
		b.report.printf("\nSuite %s: %v per row and server.\n", s.name, b.duration)
		if err := s.run(b, ctx, s); err != nil {
			return fmt.Errorf("suite %s: %w", s.name, err)
		}
	}
	if b.large != nil {
		if err := b.retire(ctx, b.large); err != nil {
			return err
		}
	}
	b.report.summary(time.Since(began))
	return nil
}

// findPrograms locates or builds what the suites need, and returns the peers' versions.
func (b *bench) findPrograms(ctx context.Context, chosen []suite) (string, error) {
	b.programs = map[string]program{}
	var versions []string
	// Terrace comes last, so that a missing peer is reported without the wait for a build.
	for _, p := range slices.Backward(programs()) {
		needs := func(s suite) bool { return slices.Contains(s.servers, p.name) }
		if !b.servers.has(p.name) || !slices.ContainsFunc(chosen, needs) {
			continue
		}
		var err error
		switch {
		case p.name == terrace && b.terraceBinary == "":
			p.binary, err = buildTerrace(ctx, b.workDir)
		case p.name == terrace:
			p.binary, err = exec.LookPath(b.terraceBinary)
		default:
			var version string
			version, err = p.findPeer(ctx)
			versions = append(versions, version)
		}
		if err != nil {
			return "", err
		}
		b.programs[p.name] = p
	}
	if len(versions) == 0 {
		return "none", nil
	}
	return strings.Join(versions, ", "), nil
}

// startServers starts, empty, those of the suite's servers that were chosen.
// Cold servers have their files kept out of the page cache during their turns.
func (b *bench) startServers(ctx context.Context, su suite, data *dataset, budget int64, cold bool) ([]*server, error) {
	if cold {
		if err := requireDisk(b.dir); err != nil {
			return nil, err
		}
	}
	var servers []*server
	for _, name := range su.servers {
		p, chosen := b.programs[name]
		if !chosen {
			continue
		}
		id := fmt.Sprintf("%s-%dx%d", su.name, data.keys, data.valueSize)
		s := &server{
			program: p, label: name, dir: filepath.Join(b.workDir, name+"-"+id),
			budget: budget, settings: b.settings[name], data: data, cold: cold, nextKey: data.keys,
		}
		if name == terrace && b.profileDir != "" {
			if err := os.MkdirAll(b.profileDir, 0o755); err != nil {
				return nil, err
			}
			s.profile = filepath.Join(b.profileDir, id)
		}
		if err := os.Mkdir(s.dir, 0o700); err != nil {
			return nil, err
		}
		b.started = append(b.started, s)
		if _, err := s.start(ctx, ping); err != nil {
			return nil, s.explain(err)
		}
		servers = append(servers, s)
	}
	return servers, nil
}

// retire ends servers and frees their disk space. Terrace is stopped cleanly,
// which completes its profile.
func (b *bench) retire(ctx context.Context, servers ...*server) error {
	for _, s := range servers {
		if s.name == terrace {
			if err := s.stop(ctx); err != nil {
				return s.explain(err)
			}
		}
		if err := s.remove(); err != nil {
			return err
		}
	}
	return nil
}

// largeServer returns a terrace that holds the first large data set, and fills
// one unless an earlier suite has.
func (b *bench) largeServer(ctx context.Context, su suite) (*server, error) {
	if b.large == nil {
		servers, err := b.startServers(ctx, su, b.largeData()[0], b.budget, true)
		if err != nil {
			return nil, err
		}
		b.large = servers[0]
		if _, err := b.compare(ctx, servers, fillRow(0), 1); err != nil {
			return nil, err
		}
	}
	b.large.cold = true
	return b.large, nil
}
