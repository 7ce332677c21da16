package server

import (
	"fmt"
	"runtime/metrics"
	"strings"

	"terrace/codec"
	"terrace/engine/command"
)

// memoryCommands join MEMORY USAGE, which needs no server.
func memoryCommands() []command.Command {
	return []command.Command{{
		Name: "memory",
		Subcommands: []command.Command{
			{Name: "stats", Arity: 2, Flags: command.Barrier, Run: memoryStats, Summary: "Tell what the memory is used for."},
			{Name: "doctor", Arity: 2, Flags: command.Barrier, Run: memoryDoctor, Summary: "Name any trouble with memory."},
			{Name: "purge", Arity: 2, Flags: command.Barrier, Run: memoryPurge, Summary: "Give freed memory back to the system."},
			{Name: "malloc-stats", Arity: 2, Run: memoryMallocStats, Summary: "Return the Go runtime's account of its memory."},
		},
	}}
}

// memoryStats gives those of Redis's fields that have a meaning here, and then the tiers'.
func memoryStats(call *command.Call) error {
	r := newReport(call)
	e, used := &r.engine, usedMemory(r.engine)
	dataset := e.HeadBytes - e.HoleBytes + e.UnwrittenPageBytes + e.CachedPageBytes
	var perKey int64
	if keys := e.HotKeys + e.ColdKeys; keys > 0 {
		perKey = used / keys
	}
	fields, count := codec.Reply{RESP3: call.Reply.RESP3}, 0
	number := func(name string, n int64) {
		fields.BulkString(name)
		fields.Int(n)
		count++
	}
	ratio := func(name string, part, whole int64) {
		fields.BulkString(name)
		fields.Double(float64(part) / float64(max(whole, 1)))
		count++
	}
	number("peak.allocated", r.stats.peakMemory)
	number("total.allocated", used)
	number("replication.backlog", 0)
	number("clients.slaves", 0)
	number("clients.normal", r.clients.memory)
	number("aof.buffer", e.Log.Buffered)
	number("overhead.total", used-dataset)
	number("keys.count", e.HotKeys+e.ColdKeys)
	number("keys.bytes-per-key", perKey)
	number("dataset.bytes", dataset)
	ratio("dataset.percentage", 100*dataset, used)
	ratio("peak.percentage", 100*used, r.stats.peakMemory)
	if e.ResidentBytes > 0 {
		ratio("fragmentation", e.ResidentBytes, used)
		number("fragmentation.bytes", e.ResidentBytes-used)
	}
	number("tier.hot.keys", e.HotKeys)
	number("tier.cold.keys", e.ColdKeys)
	number("tier.hot.bytes", e.HeadBytes)
	number("tier.pages.bytes", e.UnwrittenPageBytes+e.CachedPageBytes)
	number("tier.filters.bytes", e.FilterBytes)
	number("tier.disk.bytes", e.DiskBytes)
	call.Reply.Map(count)
	call.Reply.Buf = append(call.Reply.Buf, fields.Buf...)
	return nil
}

func memoryDoctor(call *command.Call) error {
	const fixedCost, enoughLookups = 32 << 20, 1000
	r := newReport(call)
	e, limit := &r.engine, r.cfg.MaxMemory
	var findings strings.Builder
	note := func(applies bool, format string, args ...any) {
		if applies {
			fmt.Fprintf(&findings, "- "+format+"\n", args...)
		}
	}
	note(e.ResidentBytes > limit+fixedCost,
		"The process holds %d bytes, well over maxmemory. Long requests, transactions and scripts can do that while they run.", e.ResidentBytes)
	note(r.clients.memory > limit/4, "Clients hold %d bytes. CLIENT LIST shows which, and maxmemory-clients limits them.", r.clients.memory)
	note(e.FilterBytes > limit/4, "The disk tier's filters take %d bytes. With more keys, raise maxmemory to keep a cold read at one disk access.",
		e.FilterBytes)
	note(e.DiskHits > max(e.MemoryLookups, enoughLookups), "%d look-ups found their key on disk, and %d in memory. A higher maxmemory would speed them up.",
		e.DiskHits, e.MemoryLookups)
	note(e.Throttling, "Writers are being held back, because changes fill memory faster than the disk takes them.")
	note(e.CheckpointErr != nil, "Changes cannot leave memory, because checkpoints fail: %v.", e.CheckpointErr)
	if findings.Len() == 0 {
		findings.WriteString("No trouble found.\n")
	}
	call.Reply.Verbatim(fmt.Sprintf("Data takes %d of maxmemory's %d bytes. %d keys are in memory, and %d only on disk.\n%s",
		usedMemory(*e), limit, e.HotKeys, e.ColdKeys, findings.String()))
	return nil
}

func memoryPurge(call *command.Call) error {
	call.Session.Engine().ReturnFreedMemory()
	call.Reply.OK()
	return nil
}

func memoryMallocStats(call *command.Call) error {
	var samples []metrics.Sample
	for _, d := range metrics.All() {
		if strings.HasPrefix(d.Name, "/memory/classes/") && d.Kind == metrics.KindUint64 {
			samples = append(samples, metrics.Sample{Name: d.Name})
		}
	}
	metrics.Read(samples)
	var text strings.Builder
	text.WriteString("The Go runtime's memory. Hot records and the disk tier's buffers lie outside it.\n")
	for _, s := range samples {
		fmt.Fprintf(&text, "%s %d\n", s.Name, s.Value.Uint64())
	}
	call.Reply.Verbatim(text.String())
	return nil
}
