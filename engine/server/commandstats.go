package server

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"terrace/engine/command"
)

const (
	// Calls below quickMicros are counted by the microsecond, in their shard. Beside a
	// slower one, the lock of a histogram that all share costs nothing.
	quickMicros = 32
	// A histogram ends here. With one significant figure it takes 3 KB, and is within 7%.
	slowestMicros = int64(time.Minute / time.Microsecond)
	maxStatShards = 16

	maxErrorCodes    = 128
	maxErrorCodeSize = 31
)

// A tally holds the calls that a connection has not yet added to the totals.
type tally struct {
	runs [8]callRun
	used int
}

// A callRun is calls of one command that took the same number of microseconds.
type callRun struct {
	row, calls int32
	micros     int64 // rounded up
	took       time.Duration
}

// commandStats holds the totals of each row of the table. Its locks are leaves.
type commandStats struct {
	shards []statShard

	mu     sync.Mutex
	slow   map[int]*hdrhistogram.Histogram // by row
	errors map[string]int64                // by code
}

type statShard struct {
	mu   sync.Mutex
	rows []*callTotals // nil for a row that has not been called
	_    [96]byte      // keeps its neighbours out of its cache line
}

type callTotals struct {
	calls, rejected, failed int64
	took                    time.Duration
	quick                   [quickMicros]int64
}

func (s *commandStats) init(rows int) {
	s.shards = make([]statShard, min(4*runtime.GOMAXPROCS(0), maxStatShards))
	for i := range s.shards {
		s.shards[i].rows = make([]*callTotals, rows)
	}
	s.reset()
}

func (s *commandStats) reset() {
	for i := range s.shards {
		s.shards[i].mu.Lock()
		clear(s.shards[i].rows)
		s.shards[i].mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slow, s.errors = make(map[int]*hdrhistogram.Histogram), make(map[string]int64)
}

func (c *conn) statShard() *statShard {
	shards := c.server.commands.shards
	return &shards[uint32(c.id)%uint32(len(shards))]
}

// row needs the shard's lock.
func (s *statShard) row(i int) *callTotals {
	if s.rows[i] == nil {
		s.rows[i] = new(callTotals)
	}
	return s.rows[i]
}

// record gives a finished command to the statistics, the slow log and the latency monitor.
func (c *conn) record(cmd *command.Command, args [][]byte, o command.Outcome) {
	if o.Error != "" {
		c.countFailure(cmd, o)
	}
	if earlier := o.Earlier; earlier > 0 {
		// They met no delay, so any time beyond the usual is the last one's.
		const usualAtMost = 2 * time.Microsecond
		each := min(o.Took/time.Duration(earlier+1), usualAtMost)
		c.countCalls(cmd, earlier, each)
		o.Took -= each * time.Duration(earlier)
	}
	if o.Refused {
		return
	}
	c.countCalls(cmd, 1, o.Took)
	cfg := c.server.config.Current()
	// A negative setting, which means off, becomes too large to reach.
	if uint64(o.Took.Microseconds()) >= uint64(cfg.SlowlogThreshold) {
		c.logSlow(cmd, args, o.Took, cfg.SlowlogMaxLen)
	}
	if cfg.LatencyThreshold > 0 && o.Took.Milliseconds() >= cfg.LatencyThreshold {
		c.server.latency.add(cmd, c.server.now(), o.Took)
	}
}

// countCalls takes no lock unless the tally is full.
func (c *conn) countCalls(cmd *command.Command, n int, each time.Duration) {
	t, row, micros, took := &c.tally, int32(cmd.Index), int64(each/time.Microsecond)+1, each*time.Duration(n)
	c.traffic.commands += int64(n)
	for i := range t.runs[:t.used] {
		if run := &t.runs[i]; run.row == row && run.micros == micros {
			run.calls += int32(n)
			run.took += took
			return
		}
	}
	if t.used == len(t.runs) {
		c.settleTally()
	}
	t.runs[t.used] = callRun{row, int32(n), micros, took}
	t.used++
}

// settleTally adds the tally to the totals, and empties it.
func (c *conn) settleTally() {
	runs := c.tally.runs[:c.tally.used]
	if len(runs) == 0 {
		return
	}
	c.tally.used = 0
	tracking, shard := c.server.config.Current().LatencyTracking, c.statShard()
	shard.mu.Lock()
	for _, run := range runs {
		totals := shard.row(int(run.row))
		totals.calls += int64(run.calls)
		totals.took += run.took
		if tracking && run.micros < quickMicros {
			totals.quick[run.micros] += int64(run.calls)
		}
	}
	shard.mu.Unlock()
	for _, run := range runs {
		if tracking && run.micros >= quickMicros {
			c.server.commands.addSlow(run)
		}
	}
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, slowestMicros, 1) }

func (s *commandStats) addSlow(run callRun) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.slow[int(run.row)]
	if h == nil {
		h = newHistogram()
		s.slow[int(run.row)] = h
	}
	_ = h.RecordValues(min(run.micros, slowestMicros), int64(run.calls)) // fails only out of range
}

// countFailure counts an error reply. cmd is nil for an unknown command.
func (c *conn) countFailure(cmd *command.Command, o command.Outcome) {
	if !o.Relayed {
		c.server.commands.countError(o.Error)
	}
	if cmd == nil {
		return
	}
	shard := c.statShard()
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if totals := shard.row(cmd.Index); o.Refused {
		totals.rejected++
	} else {
		totals.failed++
	}
}

// countError bounds the codes, since a script can make up any.
func (s *commandStats) countError(reply string) {
	code, _, spaced := strings.Cut(reply[:min(len(reply), maxErrorCodeSize)], " ")
	if !spaced {
		code = "ERR"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.errors[code] == 0 && len(s.errors) >= maxErrorCodes {
		code = "ERRORSTATS_OVERFLOW"
	}
	s.errors[strings.Clone(code)]++ // or the key would keep the whole reply alive
}

func (s *commandStats) errorCounts() (byCode map[string]int64, total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.errors {
		total += n
	}
	return maps.Clone(s.errors), total
}

func (s *commandStats) totals(cmd *command.Command) (sum callTotals) {
	for i := range s.shards {
		shard := &s.shards[i]
		shard.mu.Lock()
		if t := shard.rows[cmd.Index]; t != nil {
			sum.calls, sum.rejected, sum.failed, sum.took = sum.calls+t.calls, sum.rejected+t.rejected, sum.failed+t.failed, sum.took+t.took
			for micros, n := range t.quick {
				sum.quick[micros] += n
			}
		}
		shard.mu.Unlock()
	}
	return sum
}

// histogram returns the times of a command's calls, in microseconds, or nil if there are none.
func (s *commandStats) histogram(cmd *command.Command) *hdrhistogram.Histogram {
	totals := s.totals(cmd)
	if totals.calls == 0 {
		return nil
	}
	h := newHistogram()
	for micros, n := range totals.quick {
		_ = h.RecordValues(int64(micros), n) // fails only out of range
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slow := s.slow[cmd.Index]; slow != nil {
		h.Merge(slow)
	}
	if h.TotalCount() == 0 {
		return nil
	}
	return h
}

func (r *report) commandstatsSection() {
	for _, cmd := range r.server.table.Rows() {
		if t := r.server.commands.totals(cmd); t.calls+t.rejected+t.failed > 0 {
			perCall := float64(t.took) / float64(time.Microsecond) / float64(max(t.calls, 1))
			r.field("cmdstat_"+cmd.Name, fmt.Sprintf("calls=%d,usec=%d,usec_per_call=%.2f,rejected_calls=%d,failed_calls=%d",
				t.calls, t.took.Microseconds(), perCall, t.rejected, t.failed))
		}
	}
}

func (r *report) errorstatsSection() {
	counts, _ := r.server.commands.errorCounts()
	asName := strings.NewReplacer("#", "_", ":", "_", "\r", "_", "\n", "_")
	for _, code := range slices.Sorted(maps.Keys(counts)) {
		r.field("errorstat_"+asName.Replace(code), fmt.Sprint("count=", counts[code]))
	}
}

func (r *report) latencystatsSection() {
	if !r.cfg.LatencyTracking {
		return
	}
	for _, cmd := range r.server.table.Rows() {
		h := r.server.commands.histogram(cmd)
		if h == nil {
			continue
		}
		var parts []string
		for _, text := range r.cfg.LatencyPercentiles {
			percentile, _ := strconv.ParseFloat(text, 64) // the setting was checked
			parts = append(parts, fmt.Sprintf("p%s=%d.000", text, h.ValueAtPercentile(percentile)))
		}
		r.field("latency_percentiles_usec_"+cmd.Name, strings.Join(parts, ","))
	}
}
