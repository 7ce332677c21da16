package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The engine's limits.
const (
	minMemory    = 16 << 20
	maxDatabases = 32768
)

// A setting is one row of the table.
type setting struct {
	name    string
	aliases []string
	initial string // the default, in canonical form
	kind    kind
	traits  traits

	field    func(*Config) any    // points at where the value goes; nil if it has no effect
	resolved func(*Config) string // what CONFIG GET reports, if not the value as given
	doc      string

	// missing is set if the setting turns on a feature that does not exist.
	// It says so, and what to do.
	missing string
}

type traits uint8

const (
	fixed     traits = 1 << iota // CONFIG SET cannot change it
	protected                    // only enable-protected-configs lets it
	hidden                       // CONFIG GET patterns skip it
	secret                       // errors never show its value
	vital                        // ignoring it would open access or break a promise

	live traits = 0
)

func (s *setting) is(t traits) bool { return s.traits&t != 0 }

func (s *setting) names() []string { return append([]string{s.name}, s.aliases...) }

// lacks reports whether value asks for a feature that does not exist. A vital
// setting does so even at its default, unless that default means "off".
func (s *setting) lacks(value string) bool {
	if s.missing == "" {
		return false
	}
	return value != s.initial || s.is(vital) && !slices.Contains([]string{"", "0", "no", "off"}, value)
}

var (
	settings = slices.Concat(effective, inert, unsupported)
	byName   = indexByName(settings)
)

func indexByName(rows []*setting) map[string]*setting {
	index := make(map[string]*setting)
	for _, s := range rows {
		for _, name := range s.names() {
			index[name] = s
		}
	}
	return index
}

// effective lists the settings that the server acts on.
var effective = append([]*setting{{
	name: "bind", initial: "127.0.0.1 -::1", kind: addresses, traits: fixed,
	field: func(c *Config) any { return &c.Bind },
	doc:   "Addresses to listen on. `*` and `::*` mean all; a leading `-` makes one optional.",
}, {
	name: "port", initial: "6379", kind: portNumber, traits: fixed,
	field: func(c *Config) any { return &c.Port },
	doc:   "TCP port; 0 turns TCP off.",
}, {
	name: "unixsocket", kind: anyText, traits: fixed,
	field: func(c *Config) any { return &c.UnixSocket },
	doc:   "Path of a Unix socket to listen on.",
}, {
	name: "unixsocketperm", initial: "0", kind: permissions, traits: fixed,
	field: func(c *Config) any { return &c.UnixSocketPerm },
	doc:   "The socket's permissions, in octal; 0 leaves them to the umask.",
}, {
	name: "protected-mode", initial: "yes", kind: yesNo,
	field: func(c *Config) any { return &c.ProtectedMode },
	doc:   "Serve only local clients while the default user needs no password.",
}, {
	name: "requirepass", kind: anyText, traits: secret,
	field: func(c *Config) any { return &c.RequirePass },
	doc:   "The default user's password.",
}, {
	name: "aclfile", kind: anyText, traits: fixed,
	field: func(c *Config) any { return &c.ACLFile },
	doc:   "A file of users, in place of `user` lines.",
}, {
	name: "acl-pubsub-default", initial: "resetchannels", kind: oneOf("allchannels resetchannels"),
	field: func(c *Config) any { return &c.ACLPubSubDefault },
	doc:   "The channels that a new user or selector starts with: `allchannels`, or `resetchannels` for none.",
}, {
	name: "acllog-max-len", initial: "128", kind: largeCount,
	field: func(c *Config) any { return &c.ACLLogMaxLen },
	doc:   "The most entries in `ACL LOG`.",
}, {
	name: "enable-debug-command", initial: "no", kind: oneOf("no yes local"), traits: fixed,
	field: func(c *Config) any { return &c.EnableDebug },
	doc:   "Who may use `DEBUG`: `no` one, all clients (`yes`), or `local` ones.",
}, {
	name: "enable-protected-configs", initial: "no", kind: oneOf("no yes local"), traits: fixed,
	field: func(c *Config) any { return &c.EnableProtected },
	doc:   "Who may change `dbfilename` with `CONFIG SET`, likewise.",
}, {
	name: "maxclients", initial: "10000", kind: integer(1, math.MaxUint32),
	field: func(c *Config) any { return &c.MaxClients },
	doc:   "The most clients connected at once.",
}, {
	name: "timeout", initial: "0", kind: count,
	field: func(c *Config) any { return &c.Timeout },
	doc:   "Seconds after which an idle client is closed; 0 means never.",
}, {
	name: "busy-reply-threshold", aliases: []string{"lua-time-limit"}, initial: "5000", kind: largeCount,
	field: func(c *Config) any { return &c.BusyReplyThreshold },
	doc:   "Milliseconds that a script runs before other clients get BUSY and can kill it; 0 means never.",
}, {
	name: "tcp-keepalive", initial: "300", kind: count,
	field: func(c *Config) any { return &c.TCPKeepAlive },
	doc:   "Seconds of silence before TCP keepalive probes; 0 turns them off.",
}, {
	name: "proto-max-bulk-len", initial: "536870912", kind: size(1 << 20),
	field: func(c *Config) any { return &c.ProtoMaxBulkLen },
	doc:   "The longest argument or string; at least 1mb.",
}, {
	name: "client-query-buffer-limit", initial: "1073741824", kind: size(1 << 20),
	field: func(c *Config) any { return &c.ClientQueryBufferLimit },
	doc:   "The most unprocessed input from one client; at least 1mb.",
}, {
	name: "client-output-buffer-limit", kind: outputLimits,
	initial: "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60",
	field:   func(c *Config) any { return &c.OutputLimits },
	doc:     "Class, hard limit, soft limit and seconds for a client's unsent replies.",
}, {
	name: "maxmemory-clients", initial: "0", kind: sizeOrPercent,
	field: func(c *Config) any { return &c.MaxMemoryClients },
	doc:   "Bytes, or a percentage of `maxmemory`, above which the largest clients are closed; 0 means no limit.",
}, {
	name: "dir", initial: "./data", kind: folder, traits: protected,
	field:    func(c *Config) any { return &c.Dir },
	resolved: func(c *Config) string { return c.Dir },
	doc:      "The data folder.",
}, {
	name: "dbfilename", initial: "dump.rdb", kind: baseName("dbfilename", "filename"), traits: protected,
	field: func(c *Config) any { return &c.DBFilename },
	doc:   "Redis's snapshot in `dir`. A new store refuses to start empty beside it.",
}, {
	name: "rdb-dialect", initial: "redis", kind: oneOf("redis valkey"),
	field: func(c *Config) any { return &c.RDBDialect },
	doc:   "Whose format `DUMP` uses for a hash with field deadlines: `redis` (7.4 or later) or `valkey` (9 or later).",
}, {
	name: "appenddirname", initial: "appendonlydir", kind: baseName("appenddirname", "dirname"), traits: fixed,
	field: func(c *Config) any { return &c.AppendDirname },
	doc:   "Redis's AOF folder in `dir`, treated like `dbfilename`.",
}, {
	name: "appendfilename", initial: "appendonly.aof", kind: baseName("appendfilename", "filename"), traits: fixed,
	field: func(c *Config) any { return &c.AppendFilename },
	doc:   "Redis's AOF file in `dir`, treated like `dbfilename`.",
}, {
	name: "pidfile", kind: anyText, traits: fixed,
	field: func(c *Config) any { return &c.PidFile },
	doc:   "A file to write the process ID to.",
}, {
	name: "logfile", kind: anyText, traits: fixed,
	field: func(c *Config) any { return &c.LogFile },
	doc:   "A file for the server's messages, in place of the console.",
}, {
	name: "loglevel", initial: "notice", kind: oneOf("debug verbose notice warning nothing"),
	field: func(c *Config) any { return &c.LogLevel },
	doc:   "`debug`, `verbose`, `notice`, `warning` or `nothing`.",
}, {
	name: "databases", initial: "16", kind: integer(1, maxDatabases), traits: fixed,
	field: func(c *Config) any { return &c.Databases },
	doc:   "The number of databases, up to 32768.",
}, {
	name: "maxmemory", initial: "0", kind: memoryBudget,
	field:    func(c *Config) any { return &c.MaxMemory },
	resolved: func(c *Config) string { return strconv.FormatInt(c.MaxMemory, 10) },
	doc:      "Memory for the whole process, at least 16mb; 0 means half of the machine's or container's.",
}, {
	name: "maxmemory-policy", initial: "noeviction",
	kind:  oneOf("volatile-lru volatile-lfu volatile-random volatile-ttl allkeys-lru allkeys-lfu allkeys-random noeviction"),
	field: func(c *Config) any { return &c.MaxMemoryPolicy },
	doc:   "Which keys move to disk first. No policy deletes data.",
}, {
	name: "maxmemory-samples", initial: "5", kind: integer(1, 64),
	field: func(c *Config) any { return &c.MaxMemorySamples },
	doc:   "Keys compared for each demotion, from 1 to 64.",
}, {
	name: "lfu-log-factor", initial: "10", kind: count,
	field: func(c *Config) any { return &c.LFULogFactor },
	doc:   "The higher, the more slowly a key's frequency counter grows.",
}, {
	name: "lfu-decay-time", initial: "1", kind: count,
	field: func(c *Config) any { return &c.LFUDecayTime },
	doc:   "Idle minutes that lower the frequency counter by one; 0 means never.",
}, {
	name: "hz", initial: "10", kind: hertz,
	field: func(c *Config) any { return &c.Hz },
	doc:   "Expiry cycles per second, kept within 1 to 500.",
}, {
	name: "list-max-listpack-size", aliases: []string{"list-max-ziplist-size"}, initial: "-2", kind: anyInteger,
	field: func(c *Config) any { return &c.Limits.ListMaxListpackSize },
	doc:   "The largest list kept as one listpack: so many elements, or -1 to -5 for 4 to 64 KB.",
}, {
	name: "hash-max-listpack-entries", aliases: []string{"hash-max-ziplist-entries"}, initial: "512", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.HashMaxListpackEntries },
	doc:   "The most fields of a hash kept as a listpack.",
}, {
	name: "hash-max-listpack-value", aliases: []string{"hash-max-ziplist-value"}, initial: "64", kind: size(0),
	field: func(c *Config) any { return &c.Limits.HashMaxListpackValue },
	doc:   "The longest field or value of such a hash.",
}, {
	name: "set-max-intset-entries", initial: "512", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.SetMaxIntsetEntries },
	doc:   "The most members of a set of integers kept as an intset.",
}, {
	name: "set-max-listpack-entries", initial: "128", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.SetMaxListpackEntries },
	doc:   "The most members of a set kept as a listpack.",
}, {
	name: "set-max-listpack-value", initial: "64", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.SetMaxListpackValue },
	doc:   "The longest member of such a set.",
}, {
	name: "zset-max-listpack-entries", aliases: []string{"zset-max-ziplist-entries"}, initial: "128", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.ZSetMaxListpackEntries },
	doc:   "The most members of a sorted set kept as a listpack.",
}, {
	name: "zset-max-listpack-value", aliases: []string{"zset-max-ziplist-value"}, initial: "64", kind: size(0),
	field: func(c *Config) any { return &c.Limits.ZSetMaxListpackValue },
	doc:   "The longest member of such a sorted set.",
}, {
	name: "stream-node-max-entries", initial: "100", kind: largeCount,
	field: func(c *Config) any { return &c.Limits.StreamNodeMaxEntries },
	doc:   "The most entries in a node of a stream, which is what `~` trims by; 0 means no limit.",
}, {
	name: "stream-node-max-bytes", initial: "4096", kind: size(0),
	field: func(c *Config) any { return &c.Limits.StreamNodeMaxBytes },
	doc:   "The most bytes in such a node; 0 means no limit.",
}, {
	name: "hll-sparse-max-bytes", initial: "3000", kind: size(0),
	field: func(c *Config) any { return &c.Limits.HLLSparseMaxBytes },
	doc:   "The size at which a HyperLogLog becomes dense.",
}, {
	name: "slowlog-log-slower-than", aliases: []string{"commandlog-execution-slower-than"}, initial: "10000", kind: integer(-1, math.MaxInt64),
	field: func(c *Config) any { return &c.SlowlogThreshold },
	doc:   "Microseconds from which a command goes to the slow log; -1 means never.",
}, {
	name: "slowlog-max-len", aliases: []string{"commandlog-slow-execution-max-len"}, initial: "128", kind: largeCount,
	field: func(c *Config) any { return &c.SlowlogMaxLen },
	doc:   "The most entries in the slow log.",
}, {
	name: "latency-monitor-threshold", initial: "0", kind: largeCount,
	field: func(c *Config) any { return &c.LatencyThreshold },
	doc:   "Milliseconds from which LATENCY records a command; 0 means never.",
}, {
	name: "latency-tracking", initial: "yes", kind: yesNo,
	field: func(c *Config) any { return &c.LatencyTracking },
	doc:   "Keep a histogram of each command's times.",
}, {
	name: "latency-tracking-info-percentiles", initial: "50 99 99.9", kind: listOf(percentile),
	field: func(c *Config) any { return &c.LatencyPercentiles },
	doc:   "The percentiles in `INFO latencystats`.",
}, {
	name: "notify-keyspace-events", kind: eventClasses,
	field: func(c *Config) any { return &c.KeyspaceEvents },
	doc:   "The classes of keyspace notifications to publish, such as `KEA`; empty means none.",
}, {
	name: "tracking-table-max-keys", initial: "1000000", kind: largeCount,
	field: func(c *Config) any { return &c.TrackingTableMaxKeys },
	doc:   "The most keys remembered for `CLIENT TRACKING`; 0 leaves only the limit of 1/32 of `maxmemory`.",
}, {
	name: "appendonly", initial: "yes", kind: yesNo,
	field: func(c *Config) any { return &c.AppendOnly },
	doc:   "The log is always written; `no` only stops its periodic syncs.",
}, {
	name: "appendfsync", initial: "everysec", kind: oneOf("everysec always no"),
	field: func(c *Config) any { return &c.AppendFsync },
	doc:   "When the log is synced: `always`, `everysec` or `no`. Only `always` keeps every acknowledged write through a power cut.",
}, {
	name: "disk-direct-io", initial: "yes", kind: yesNo, traits: fixed,
	field: func(c *Config) any { return &c.DiskDirectIO },
	doc:   "Read cold data past the page cache, where the file system allows it.",
}, {
	name: "debug-demote-interval", initial: "0", kind: count,
	field: func(c *Config) any { return &c.DebugDemoteInterval },
	doc:   "For tests: move every key to disk at this interval, in milliseconds; 0 means never.",
}}, tlsSettings...)

// Usage describes the settings that have an effect, with their defaults.
func Usage() string {
	var text strings.Builder
	for _, s := range effective {
		fmt.Fprintf(&text, "  --%s %s\n        %s\n", s.name, s.kind.write(s.initial)[0], strings.ReplaceAll(s.doc, "`", ""))
	}
	text.WriteString("  --user NAME [RULE ...]\n        Define a user, as ACL SETUSER does.\n")
	text.WriteString("  --rename-command NAME NEW-NAME\n        Rename a command; \"\" disables it.\n")
	text.WriteString("  --include PATH\n        Read more config files; PATH may be a glob.\n")
	return text.String()
}
