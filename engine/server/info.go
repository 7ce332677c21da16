package server

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pbnjay/memory"
	"golang.org/x/sys/unix"

	"terrace/engine"
	"terrace/engine/acl"
	"terrace/engine/command"
	"terrace/engine/config"
)

// A report is the text of one INFO reply, and the figures it is made from.
type report struct {
	text strings.Builder

	server  *Server
	now     time.Time
	cfg     *config.Config
	session *engine.Session
	engine  engine.Stats
	sizes   []engine.Size
	stats   serverStats
	clients clientTotals

	first, last sample // the ends of the recent past
}

// infoSections are in the order of the reply.
var infoSections = []struct {
	title string
	write func(*report)
}{
	{"Server", (*report).serverSection},
	{"Clients", (*report).clientsSection},
	{"Memory", (*report).memorySection},
	{"Persistence", (*report).persistenceSection},
	{"Stats", (*report).statsSection},
	{"Replication", (*report).replicationSection},
	{"CPU", (*report).cpuSection},
	{"Commandstats", (*report).commandstatsSection},
	{"Errorstats", (*report).errorstatsSection},
	{"Latencystats", (*report).latencystatsSection},
	{"Cluster", (*report).clusterSection},
	{"Tier", (*report).tierSection},
	{"Keyspace", (*report).keyspaceSection},
}

// INFO [section [section ...]]
func info(call *command.Call) (err error) {
	asked := make(map[string]bool)
	for _, arg := range call.Args[1:] {
		asked[keyword(arg)] = true
	}
	wanted := func(name string) bool {
		usual := name != "commandstats" && name != "latencystats"
		return asked[name] || asked["all"] || asked["everything"] || usual && (len(asked) == 0 || asked["default"])
	}

	var sizes []engine.Size
	if wanted("keyspace") {
		// First: it settles the counts of keys that the engine's stats hold.
		if sizes, err = call.Session.Sizes(); err != nil {
			return err
		}
	}
	r := newReport(call)
	r.sizes = sizes
	for _, section := range infoSections {
		if !wanted(strings.ToLower(section.title)) {
			continue
		}
		if r.text.Len() > 0 {
			r.text.WriteString("\r\n")
		}
		r.text.WriteString("# " + section.title + "\r\n")
		section.write(r)
	}
	call.Reply.Verbatim(r.text.String())
	return nil
}

// newReport gathers the figures, all but the sizes.
func newReport(call *command.Call) *report {
	c := connOf(call)
	c.publish(false)
	s := c.server
	r := &report{server: s, session: call.Session, now: s.now(), cfg: s.config.Current(), engine: call.Session.Stats()}
	s.notePeak(r.engine)
	s.mu.Lock()
	defer s.mu.Unlock()
	r.stats, r.clients = s.stats, s.sumClients()
	if recent := s.stats.recent; len(recent) > 0 {
		r.first, r.last = recent[0], recent[len(recent)-1]
	}
	return r
}

// field writes one line. Paths and error texts cannot start another.
func (r *report) field(name string, value any) {
	text := strings.Map(func(c rune) rune {
		if c == '\r' || c == '\n' {
			return ' '
		}
		return c
	}, fmt.Sprint(value))
	r.text.WriteString(name + ":" + text + "\r\n")
}

// zeros writes fields that count something this server never does.
func (r *report) zeros(names ...string) {
	for _, name := range names {
		r.field(name, 0)
	}
}

func (r *report) flag(name string, set bool) {
	if set {
		r.field(name, 1)
	} else {
		r.field(name, 0)
	}
}

// ratio writes part/whole with the given number of decimals; 0 if whole is.
func (r *report) ratio(name string, part, whole float64, decimals int) {
	if whole == 0 {
		part, whole = 0, 1
	}
	r.field(name, strconv.FormatFloat(part/whole, 'f', decimals, 64))
}

// size writes a number of bytes, and the same in Redis's form for people.
func (r *report) size(name string, bytes int64) {
	r.field(name, bytes)
	if bytes < 1024 {
		r.field(name+"_human", fmt.Sprintf("%dB", bytes))
		return
	}
	scaled, units := float64(bytes)/1024, "KMGTPE"
	for scaled >= 1024 {
		scaled, units = scaled/1024, units[1:]
	}
	r.field(name+"_human", fmt.Sprintf("%.2f%c", scaled, units[0]))
}

func (r *report) serverSection() {
	s := r.server
	r.field("redis_version", redisVersion)
	r.field("terrace_version", Version)
	r.field("redis_mode", "standalone")
	var system unix.Utsname
	if unix.Uname(&system) == nil {
		r.field("os", unix.ByteSliceToString(system.Sysname[:])+" "+
			unix.ByteSliceToString(system.Release[:])+" "+unix.ByteSliceToString(system.Machine[:]))
	}
	r.field("arch_bits", strconv.IntSize)
	r.field("go_version", runtime.Version())
	r.field("process_id", os.Getpid())
	r.field("process_supervised", "no")
	r.field("run_id", s.runID)
	r.field("tcp_port", s.tcpPort())
	r.field("server_time_usec", r.now.UnixMicro())
	uptime := seconds(r.now.Sub(s.started))
	r.field("uptime_in_seconds", uptime)
	r.field("uptime_in_days", uptime/(24*60*60))
	r.field("hz", r.cfg.Hz)
	r.field("configured_hz", r.cfg.Hz)
	executable, _ := os.Executable()
	r.field("executable", executable)
	r.field("config_file", r.cfg.File)
}

func (r *report) clientsSection() {
	r.field("connected_clients", r.clients.connected)
	r.field("blocked_clients", r.clients.blocked)
	r.field("clients_in_timeout_table", r.clients.timed)
	keys, onDeletion := r.session.BlockingKeys()
	r.field("total_blocking_keys", keys)
	r.field("total_blocking_keys_on_nokey", onDeletion)
	r.field("pubsub_clients", r.clients.subscribers)
	r.field("maxclients", r.cfg.MaxClients)
	r.field("client_recent_max_input_buffer", r.clients.maxInput)
	r.field("client_recent_max_output_buffer", r.clients.maxBacklog)
	r.field("client_unsent_bytes", r.clients.backlog)
	r.field("tracking_clients", r.server.tracker.clientCount.Load())
	r.field("watching_clients", r.clients.watchers)
	r.field("total_watched_keys", r.server.engine.WatchedKeys())
	r.zeros("cluster_connections")
}

func (r *report) memorySection() {
	r.size("used_memory", usedMemory(r.engine))
	if r.engine.ResidentBytes > 0 {
		r.size("used_memory_rss", r.engine.ResidentBytes)
		r.ratio("mem_fragmentation_ratio", float64(r.engine.ResidentBytes), float64(usedMemory(r.engine)), 2)
	}
	r.size("used_memory_peak", r.stats.peakMemory)
	r.size("total_system_memory", int64(memory.TotalMemory()))
	r.size("maxmemory", r.cfg.MaxMemory)
	r.field("maxmemory_policy", r.cfg.MaxMemoryPolicy)
	r.scriptMemory()
	r.field("mem_clients_normal", r.clients.memory)
	r.field("mem_aof_buffer", r.engine.Log.Buffered)
	r.zeros("lazyfree_pending_objects")
}

func (r *report) persistenceSection() {
	r.zeros("loading", "async_loading", "rdb_bgsave_in_progress", "aof_rewrite_in_progress", "aof_rewrite_scheduled")
	r.field("rdb_changes_since_last_save", r.engine.Log.Appends)
	r.flag("aof_enabled", r.cfg.AppendOnly)
	r.outcome("aof_last_write", r.engine.LogErr)
	r.field("aof_current_size", r.engine.Log.Bytes)
	r.field("aof_buffer_length", r.engine.Log.Buffered)
}

func (r *report) statsSection() {
	total := r.clients.traffic
	total.add(r.stats.offset)
	recent, span := r.last.traffic, r.last.at.Sub(r.first.at).Seconds()
	recent.add(r.first.negated())

	r.field("total_connections_received", r.stats.accepted)
	r.field("total_commands_processed", total.commands)
	r.ratio("instantaneous_ops_per_sec", float64(recent.commands), span, 0)
	r.field("total_net_input_bytes", total.bytesIn)
	r.field("total_net_output_bytes", total.bytesOut)
	r.ratio("instantaneous_input_kbps", float64(recent.bytesIn)/1024, span, 2)
	r.ratio("instantaneous_output_kbps", float64(recent.bytesOut)/1024, span, 2)
	r.field("rejected_connections", r.stats.rejected)
	r.field("expired_keys", r.engine.Expired)
	r.field("expired_subkeys", r.engine.ExpiredFields)
	r.field("keyspace_hits", r.engine.Hits)
	r.field("keyspace_misses", r.engine.Misses)
	r.zeros("evicted_keys", "sync_full", "sync_partial_ok", "sync_partial_err",
		"latest_fork_usec", "total_forks")
	r.field("evicted_clients", r.stats.evictedClients)
	r.field("evicted_scripts", r.server.scripts.Stats().Evicted)
	topics := r.server.hub.sizes()
	r.field("pubsub_channels", topics[channelTopic])
	r.field("pubsub_patterns", topics[patternTopic])
	r.field("pubsubshard_channels", topics[shardTopic])
	r.field("failed_tls_handshakes", r.stats.failedHandshakes)
	_, errors := r.server.commands.errorCounts()
	r.field("total_error_replies", errors)
	keys, items, prefixes := r.server.tracker.sizes()
	r.field("tracking_total_keys", keys)
	r.field("tracking_total_items", items)
	r.field("tracking_total_prefixes", prefixes)
	r.field("total_reads_processed", total.reads)
	r.field("total_writes_processed", total.writes)
	r.field("client_query_buffer_limit_disconnections", r.stats.queryLimitCloses)
	r.field("client_output_buffer_limit_disconnections", r.stats.outputLimitCloses)
	r.field("client_output_spools", r.stats.spools)
	r.field("acl_access_denied_auth", r.stats.denied[acl.DeniedAuth])
	r.field("acl_access_denied_cmd", r.stats.denied[acl.DeniedCommand])
	r.field("acl_access_denied_key", r.stats.denied[acl.DeniedKey])
	r.field("acl_access_denied_channel", r.stats.denied[acl.DeniedChannel])
}

func (r *report) replicationSection() {
	r.field("role", "master")
	r.field("connected_slaves", 0)
	r.field("master_failover_state", "no-failover")
	r.field("master_replid", r.server.replID)
	r.field("master_replid2", strings.Repeat("0", len(r.server.replID)))
	r.field("master_repl_offset", 0)
	r.field("second_repl_offset", -1)
	r.zeros("repl_backlog_active", "repl_backlog_size", "repl_backlog_first_byte_offset", "repl_backlog_histlen")
}

func (r *report) cpuSection() {
	write := func(who int, suffix string) {
		var usage syscall.Rusage
		if syscall.Getrusage(who, &usage) == nil {
			r.ratio("used_cpu_sys"+suffix, float64(usage.Stime.Nano()), 1e9, 6)
			r.ratio("used_cpu_user"+suffix, float64(usage.Utime.Nano()), 1e9, 6)
		}
	}
	write(syscall.RUSAGE_SELF, "")
	write(syscall.RUSAGE_CHILDREN, "_children")
}

func (r *report) clusterSection() { r.zeros("cluster_enabled") }

func (r *report) keyspaceSection() {
	for db, size := range r.sizes {
		if size.Keys > 0 {
			r.field("db"+strconv.Itoa(db),
				fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d,subexpiry=%d", size.Keys, size.Volatile, size.AverageTTL, size.Timed))
		}
	}
}
