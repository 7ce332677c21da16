package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"terrace/codec"
	"terrace/engine/command"
)

const maxSpikes = 160

// latencyEvents remembers the commands that reached latency-monitor-threshold. Its lock is a leaf.
type latencyEvents struct {
	mu     sync.Mutex
	byName map[string]spikeSeries
}

type spikeSeries struct {
	spikes []spike // oldest first, and never empty
	worst  int64   // of those that have been dropped, too
}

// A spike is the worst latency in one second.
type spike struct{ second, millis int64 }

func latencyCommands() []command.Command {
	const flags = command.Admin | command.NoScript | command.Loading | command.Stale
	return []command.Command{{
		Name: "latency", Arity: -2, Group: "server", Summary: "Look at how long commands take.",
		Subcommands: []command.Command{
			{Name: "latest", Arity: 2, Flags: flags, Run: latencyLatest,
				Summary: "Return each event's latest spike and its worst, in milliseconds."},
			{Name: "history", Arity: 3, Flags: flags, Run: latencyHistory,
				Syntax: "event", Summary: "Return the time and milliseconds of an event's spikes."},
			{Name: "reset", Arity: -2, Flags: flags, Run: latencyReset,
				Syntax: "[event [event ...]]", Summary: "Forget the spikes of the events, or of all."},
			{Name: "graph", Arity: 3, Flags: flags, Run: latencyGraph,
				Syntax: "event", Summary: "Draw an event's spikes."},
			{Name: "doctor", Arity: 2, Flags: flags, Run: latencyDoctor,
				Summary: "Sum up the spikes, and name their likely causes."},
			{Name: "histogram", Arity: -2, Flags: flags, Run: latencyHistogram,
				Syntax: "[command [command ...]]", Summary: "Count the calls that took up to 1, 2, 4 ... microseconds."},
		},
	}}
}

func (l *latencyEvents) add(cmd *command.Command, at time.Time, took time.Duration) {
	name, latest := "command", spike{at.Unix(), took.Milliseconds()}
	if cmd.Flags&command.Fast != 0 {
		name = "fast-command"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	series := l.byName[name]
	kept := series.spikes
	if n := len(kept); n > 0 && kept[n-1].second >= latest.second {
		if kept[n-1].millis >= latest.millis {
			return
		}
		latest.second, kept = kept[n-1].second, kept[:n-1]
	} else if n == maxSpikes {
		kept = kept[1:]
	}
	if l.byName == nil {
		l.byName = make(map[string]spikeSeries)
	}
	// A copy, since readers keep the old one without the lock.
	l.byName[name] = spikeSeries{append(slices.Clip(kept), latest), max(series.worst, latest.millis)}
}

func spikesOf(call *command.Call) map[string]spikeSeries {
	l := &connOf(call).server.latency
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.byName)
}

func latencyLatest(call *command.Call) error {
	events, r := spikesOf(call), &call.Reply
	r.Array(len(events))
	for _, name := range slices.Sorted(maps.Keys(events)) {
		series := events[name]
		latest := series.spikes[len(series.spikes)-1]
		r.Array(4)
		r.BulkString(name)
		r.Int(latest.second)
		r.Int(latest.millis)
		r.Int(series.worst)
	}
	return nil
}

func latencyHistory(call *command.Call) error {
	spikes := spikesOf(call)[keyword(call.Args[2])].spikes
	call.Reply.Array(len(spikes))
	for _, s := range spikes {
		call.Reply.Array(2)
		call.Reply.Int(s.second)
		call.Reply.Int(s.millis)
	}
	return nil
}

func latencyReset(call *command.Call) error {
	l := &connOf(call).server.latency
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.byName)
	if len(call.Args) == 2 {
		clear(l.byName)
	}
	for _, name := range call.Args[2:] {
		delete(l.byName, keyword(name))
	}
	call.Reply.Int(int64(before - len(l.byName)))
	return nil
}

func (s spikeSeries) summary() (low, mean, high int64) {
	low = s.spikes[0].millis
	for _, one := range s.spikes {
		low, mean, high = min(low, one.millis), mean+one.millis, max(high, one.millis)
	}
	return low, mean / int64(len(s.spikes)), high
}

func latencyGraph(call *command.Call) error {
	const width = 50
	name := keyword(call.Args[2])
	series, found := spikesOf(call)[name]
	if !found {
		return command.Error(fmt.Sprintf("ERR No samples available for event '%.128s'", call.Args[2]))
	}
	low, _, high := series.summary()
	now := connOf(call).server.now().Unix()
	var text strings.Builder
	fmt.Fprintf(&text, "%s - high %d ms, low %d ms (all time high %d ms)\n", name, high, low, series.worst)
	for _, s := range series.spikes {
		fmt.Fprintf(&text, "%10s ago %6d ms %s\n", time.Duration(now-s.second)*time.Second, s.millis,
			strings.Repeat("#", int(max(1, width*s.millis/high))))
	}
	call.Reply.Verbatim(text.String())
	return nil
}

func latencyDoctor(call *command.Call) error {
	events, cfg := spikesOf(call), connOf(call).server.config.Current()
	switch {
	case len(events) > 0:
	case cfg.LatencyThreshold == 0:
		call.Reply.Verbatim("Latency monitoring is off. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n")
		return nil
	default:
		call.Reply.Verbatim(fmt.Sprintf("No command has taken %d ms or more.\n", cfg.LatencyThreshold))
		return nil
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(events)) {
		series := events[name]
		_, mean, _ := series.summary()
		fmt.Fprintf(&text, "%s: spikes in %d different seconds, of %d ms on average; the worst took %d ms.\n",
			name, len(series.spikes), mean, series.worst)
	}
	text.WriteString("\n- SLOWLOG GET names the commands that reached slowlog-log-slower-than.\n")
	if _, found := events["fast-command"]; found {
		text.WriteString("- A fast command is slow only when it waits: for a script, a transaction or a long command that holds its key, " +
			"for the disk, or for a processor.\n")
	}
	stats := call.Session.Stats()
	if stats.PageReads > 0 {
		fmt.Fprintf(&text, "- %d pages of large values were read from disk. A higher maxmemory keeps more of them in memory.\n", stats.PageReads)
	}
	if stats.Throttles > 0 {
		fmt.Fprintf(&text, "- Writers waited for the disk %d times, for %d ms in all.\n", stats.Throttles, stats.ThrottledMicros/1000)
	}
	call.Reply.Verbatim(text.String())
	return nil
}

// LATENCY HISTOGRAM [command ...]
func latencyHistogram(call *command.Call) error {
	c, asked := connOf(call), make(map[string]bool)
	for _, name := range call.Args[2:] {
		asked[keyword(name)] = true
	}
	c.settleTally()
	entries, count := codec.Reply{RESP3: call.Reply.RESP3}, 0
	for _, cmd := range c.server.table.Rows() {
		if parent, _, _ := strings.Cut(cmd.Name, "|"); len(asked) > 0 && !asked[cmd.Name] && !asked[parent] {
			continue
		}
		if h := c.server.commands.histogram(cmd); h != nil {
			entries.BulkString(cmd.Name)
			replyHistogram(&entries, h)
			count++
		}
	}
	call.Reply.Map(count)
	call.Reply.Buf = append(call.Reply.Buf, entries.Buf...)
	return nil
}

// replyHistogram gives the running count at each power of two that adds to it.
func replyHistogram(r *codec.Reply, h *hdrhistogram.Histogram) {
	var steps []int64 // bounds and counts, in turn
	bound, calls := int64(1), int64(0)
	for _, bar := range h.Distribution() {
		if bar.Count == 0 {
			continue
		}
		if len(steps) == 0 || bound < bar.From {
			for bound < bar.From {
				bound *= 2
			}
			steps = append(steps, bound, 0)
		}
		calls += bar.Count
		steps[len(steps)-1] = calls
	}
	r.Map(2)
	r.BulkString("calls")
	r.Int(calls)
	r.BulkString("histogram_usec")
	r.Map(len(steps) / 2)
	for _, n := range steps {
		r.Int(n)
	}
}
