package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pbnjay/memory"
	"github.com/stretchr/testify/require"

	"terrace/engine/value"
)

// folderWith makes a working directory that holds files, given as names and contents.
func folderWith(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	return dir
}

func mustLoad(t testing.TB, dir string, args ...string) *Store {
	t.Helper()
	s, err := load(dir, nil, args)
	require.NoError(t, err)
	return s
}

// loadText loads text from standard input, in a working directory that is never opened.
func loadText(text string, flags ...string) (*Store, error) {
	return load("/cwd", strings.NewReader(text), append([]string{"-"}, flags...))
}

func get(t testing.TB, s *Store, name string) string {
	t.Helper()
	found := s.Get(name)
	require.Len(t, found, 1, name)
	return found[0][1]
}

func TestDefaults(t *testing.T) {
	s, err := Load(nil)
	require.NoError(t, err)
	dir, err := filepath.Abs("data")
	require.NoError(t, err)
	got := *s.Current()
	require.GreaterOrEqual(t, got.MaxMemory, int64(minMemory))
	require.LessOrEqual(t, got.MaxMemory, int64(memory.TotalMemory()/2))
	require.Equal(t, Config{
		Bind: []string{"127.0.0.1", "-::1"}, Port: 6379, ProtectedMode: true,
		ACLPubSubDefault: "resetchannels", ACLLogMaxLen: 128, EnableDebug: "no", EnableProtected: "no",
		MaxClients: 10000, TCPKeepAlive: 300, ProtoMaxBulkLen: 512 << 20, ClientQueryBufferLimit: 1 << 30, BusyReplyThreshold: 5000,
		TLS:          TLS{AuthClients: "yes", AuthClientsUser: "off", SessionCaching: true, SessionTimeout: 300},
		OutputLimits: OutputLimits{Replica: OutputLimit{256 << 20, 64 << 20, 60}, PubSub: OutputLimit{32 << 20, 8 << 20, 60}},
		Dir:          dir, DBFilename: "dump.rdb", RDBDialect: "redis", AppendDirname: "appendonlydir", AppendFilename: "appendonly.aof",
		LogLevel: "notice", Databases: 16,
		MaxMemory: got.MaxMemory, MaxMemoryPolicy: "noeviction", MaxMemorySamples: 5, LFULogFactor: 10, LFUDecayTime: 1, Hz: 10,
		Limits: value.Limits{
			ListMaxListpackSize: -2, HashMaxListpackEntries: 512, HashMaxListpackValue: 64, SetMaxIntsetEntries: 512,
			SetMaxListpackEntries: 128, SetMaxListpackValue: 64, ZSetMaxListpackEntries: 128, ZSetMaxListpackValue: 64,
			StreamNodeMaxEntries: 100, StreamNodeMaxBytes: 4096, HLLSparseMaxBytes: 3000,
		},
		TrackingTableMaxKeys: 1000000,
		SlowlogThreshold:     10000, SlowlogMaxLen: 128, LatencyTracking: true, LatencyPercentiles: []string{"50", "99", "99.9"},
		AppendOnly: true, AppendFsync: "everysec", DiskDirectIO: true,
	}, got)
	require.Equal(t, dir, get(t, s, "dir"))
	require.Equal(t, fmt.Sprint(got.MaxMemory), get(t, s, "maxmemory"))
	require.Empty(t, get(t, s, "save"))
	require.Empty(t, s.Inert())
}

func TestEveryEffectiveSettingReachesItsField(t *testing.T) {
	dir := folderWith(t, "a.conf", `
bind * -::*
port 7000
unixsocket s.sock
unixsocketperm 0770
protected-mode no
requirepass "a b\x00\"c"
rename-command FLUSHALL ""
rename-command CONFIG 'my config'
aclfile u.acl
acl-pubsub-default allchannels
acllog-max-len 6
enable-debug-command local
enable-protected-configs yes
maxclients 7
timeout 8
tcp-keepalive 9
proto-max-bulk-len 2mb
client-query-buffer-limit 3M
lua-time-limit 7
client-output-buffer-limit normal 1gb 1k 11
client-output-buffer-limit replica 5 5 5
dir db
dbfilename a.rdb
rdb-dialect valkey
appenddirname b
appendfilename c.aof
pidfile /run/p.pid
logfile ../l.log
loglevel warning
databases 32768
maxmemory 16mb
maxmemory-policy allkeys-lfu
maxmemory-clients 5%
tls-port 7001
tls-cert-file a.crt
tls-key-file /a.key
tls-key-file-pass p
tls-ca-cert-file /ca.crt
tls-ca-cert-dir /ca
tls-auth-clients optional
tls-auth-clients-user CN
tls-protocols "TLSv1.2 TLSv1.3"
tls-ciphers HIGH
tls-ciphersuites s
tls-session-caching no
tls-session-cache-timeout 16
maxmemory-samples 12
lfu-log-factor 13
lfu-decay-time 14
hz 9999
list-max-ziplist-size 21
hash-max-ziplist-entries 22
hash-max-listpack-value 23
set-max-intset-entries 24
set-max-listpack-entries 25
set-max-listpack-value 26
zset-max-listpack-entries 27
zset-max-ziplist-value 28
stream-node-max-entries 29
stream-node-max-bytes 30
hll-sparse-max-bytes 31
slowlog-log-slower-than -1
slowlog-max-len 41
latency-monitor-threshold 42
latency-tracking no
latency-tracking-info-percentiles 43 44.5
notify-keyspace-events mEngA
tracking-table-max-keys 32
appendonly no
appendfsync always
disk-direct-io no
debug-demote-interval 15
`)
	s := mustLoad(t, dir, "a.conf")
	require.Equal(t, &Config{
		File: dir + "/a.conf", Bind: []string{"*", "-::*"}, Port: 7000, UnixSocket: dir + "/db/s.sock", UnixSocketPerm: 0o770,
		RequirePass: "a b\x00\"c", Renames: [][2]string{{"FLUSHALL", ""}, {"CONFIG", "my config"}},
		ACLFile: dir + "/db/u.acl", ACLPubSubDefault: "allchannels", ACLLogMaxLen: 6, EnableDebug: "local", EnableProtected: "yes",
		MaxClients: 7, Timeout: 8, TCPKeepAlive: 9, ProtoMaxBulkLen: 2 << 20, ClientQueryBufferLimit: 3e6, BusyReplyThreshold: 7,
		MaxMemoryClients: Share{Percent: 5},
		TLS:              TLS{7001, dir + "/db/a.crt", "/a.key", "p", "/ca.crt", "/ca", "optional", "cn", "TLSv1.2 TLSv1.3", "HIGH", "s", false, 16},
		OutputLimits:     OutputLimits{OutputLimit{1 << 30, 1000, 11}, OutputLimit{5, 5, 5}, OutputLimit{32 << 20, 8 << 20, 60}},
		Dir:              dir + "/db", DBFilename: "a.rdb", RDBDialect: "valkey", AppendDirname: "b", AppendFilename: "c.aof",
		PidFile: "/run/p.pid", LogFile: dir + "/l.log", LogLevel: "warning", Databases: 32768,
		MaxMemory: 16 << 20, MaxMemoryPolicy: "allkeys-lfu", MaxMemorySamples: 12, LFULogFactor: 13, LFUDecayTime: 14, Hz: 500,
		Limits: value.Limits{
			ListMaxListpackSize: 21, HashMaxListpackEntries: 22, HashMaxListpackValue: 23, SetMaxIntsetEntries: 24,
			SetMaxListpackEntries: 25, SetMaxListpackValue: 26, ZSetMaxListpackEntries: 27, ZSetMaxListpackValue: 28,
			StreamNodeMaxEntries: 29, StreamNodeMaxBytes: 30, HLLSparseMaxBytes: 31,
		},
		SlowlogThreshold: -1, SlowlogMaxLen: 41, LatencyThreshold: 42, LatencyPercentiles: []string{"43", "44.5"},
		KeyspaceEvents: "AnEm", TrackingTableMaxKeys: 32,
		AppendFsync: "always", DebugDemoteInterval: 15,
	}, s.Current())
	require.Len(t, s.current.Load().values, len(effective), "the file above must name every effective setting")
	require.Empty(t, s.Inert())
}

func TestFlags(t *testing.T) {
	for _, c := range []struct {
		args        []string
		name, value string
	}{
		{[]string{"--port", "1", "--PORT", "2"}, "port", "2"},
		{[]string{"--port 3"}, "port", "3"},
		{[]string{"--requirepass=a b=c"}, "requirepass", "a b=c"},
		{[]string{"--requirepass", "--port"}, "requirepass", "--port"},
		{[]string{"--requirepass", "-"}, "requirepass", "-"},
		{[]string{"--requirepass", "a\nport 1 '"}, "requirepass", "a\nport 1 '"},
		{[]string{"--bind", "::1", "-127.0.0.1"}, "bind", "::1 -127.0.0.1"},
		{[]string{"--bind", "::1  127.0.0.1"}, "bind", "::1 127.0.0.1"},
		{[]string{"--bind", ""}, "bind", ""},
		{[]string{"--save", "1 2", "--save", "3", "4"}, "save", "1 2 3 4"},
		{[]string{"--save", "1 2", "--save"}, "save", ""},
		{[]string{"--save", "--port", "4"}, "port", "4"},
		{[]string{"--list-max-ziplist-size", "-5"}, "list-max-listpack-size", "-5"},
	} {
		require.Equal(t, c.value, get(t, mustLoad(t, "/cwd", c.args...), c.name), c.args)
	}
	for args, want := range map[string]string{
		"--port":            `command line: "port": wrong number of arguments`,
		"--port 1 a.conf":   `command line: "port 1 a.conf": wrong number of arguments`,
		"-p 1":              `command line: "-p": expected [config-file] [--name value ...]`,
		"a.conf b.conf":     `command line: "b.conf": expected [config-file] [--name value ...]`,
		"--":                `command line: "": Bad directive or wrong number of arguments`,
		"--max-memory 1gb":  `command line: "max-memory 1gb": Bad directive or wrong number of arguments; did you mean maxmemory?`,
		"--requirepas=open": `command line: "requirepas ...": Bad directive or wrong number of arguments; did you mean requirepass?`,
	} {
		_, err := load("/cwd", nil, strings.Fields(args))
		require.EqualError(t, err, want)
	}
}

func TestFileThenStdinThenFlags(t *testing.T) {
	dir := folderWith(t, "a.conf", "port 1\nhz 1\ntimeout 1\n")
	s, err := load(dir, strings.NewReader("hz 2\ntimeout 2"), []string{"a.conf", "--timeout", "3", "-"})
	require.NoError(t, err)
	require.Equal(t, [][2]string{{"port", "1"}, {"hz", "2"}, {"timeout", "3"}}, s.Get("port", "hz", "timeout"))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# A comment's quote\nport 7000\nmaxmemory 64mb\nappendfsync always\nprotected-mode no\nsave 1 2\n"
	want, err := loadText(clean)
	require.NoError(t, err)
	require.Equal(t, 7000, want.Current().Port)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":              "\xef\xbb\xbf" + clean,
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"Latin-1 comment":  "# caf\xe9\n" + clean,
		"upper case":       strings.ToUpper(clean),
		"tabs":             strings.ReplaceAll(clean, " ", "\t \t"),
		"blank and indent": strings.ReplaceAll("\n"+clean, "\n", " \n\n\t\n  "),
		"no last newline":  strings.TrimSpace(clean),
	} {
		got, err := loadText(text)
		require.NoError(t, err, name)
		require.Equal(t, want.Get("*"), got.Get("*"), name)
	}
}

func TestBadLines(t *testing.T) {
	for line, want := range map[string]string{
		"maxmemroy 1gb":                 "Bad directive or wrong number of arguments; did you mean maxmemory?",
		"frobnicate":                    "Bad directive or wrong number of arguments",
		"port":                          "wrong number of arguments",
		"port 1 # mine":                 "wrong number of arguments (a comment needs a line of its own)",
		"bind ::1 # mine":               "argument must be addresses separated by spaces (a comment needs a line of its own)",
		"port 65536":                    "argument must be between 0 and 65535 inclusive",
		"databases 32769":               "argument must be between 1 and 32768 inclusive",
		"maxmemory 15mb":                "argument must be at least 16mb, or 0 for half of the machine's memory",
		"maxmemory 1.5gb":               "argument must be a memory value",
		"maxmemory 17179869185gb":       "argument must be a memory value",
		"unixsocketperm 778":            "argument couldn't be parsed as an octal number",
		"unixsocketperm 1000":           "argument must be between 0 and 777 inclusive",
		"dbfilename a/b":                "dbfilename can't be a path, just a filename",
		`dir ""`:                        "dir can't be empty",
		`dir "a`:                        "Unbalanced quotes in configuration line",
		"save 1":                        "Invalid save parameters",
		"activedefrag perhaps":          "argument must be 'yes' or 'no'",
		"hash-max-ziplist-entries many": "argument couldn't be parsed into an integer",
		"port\x1b[2J":                   "Bad directive or wrong number of arguments; did you mean port?",
	} {
		dir := folderWith(t, "a.conf", "# first\r\n\r\n"+line+"\r\n")
		_, err := load(dir, nil, []string{"a.conf"})
		require.EqualError(t, err, fmt.Sprintf("%s/a.conf:3: %q: %s", dir, line, want))
	}
	_, err := loadText("REDIS0011\x00")
	require.ErrorContains(t, err, "NUL bytes")
	_, err = load(t.TempDir(), nil, []string{"absent.conf"})
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestErrorsNeverShowAPassword(t *testing.T) {
	for _, line := range []string{
		"requirepass hunter2 b", `requirepass "hunter2`, "requirpass hunter2", "requirepass=hunter2 a b", "requirepasshunter2",
		`"RequirePass" a hunter2`, "password hunter2", "pass: hunter2", "port 1 requirepass hunter2", "primaryauth a hunter2",
		"usr bob on >hunter2", "tls-key-file-pass hunter2 a", "rename-command CONFIG hunter2 a",
		"loadmodule a.so token hunter2", "sentinel auth-pass a hunter2",
	} {
		_, fromFile := loadText(line)
		_, fromFlags := loadText("", strings.Fields("--"+line+" extra")...)
		for _, err := range []error{fromFile, fromFlags} {
			require.Error(t, err, line)
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestInertSettingsAreKeptAndNamed(t *testing.T) {
	s, err := loadText("daemonize yes\nport 1\nsave 9 1\nsave 3 10\nSlave-Read-Only no\nprimaryauth x\ntls-port 0\n", "--lua-time-limit", "7")
	require.NoError(t, err)
	require.Equal(t, []string{"daemonize", "save", "slave-read-only", "primaryauth"}, s.Inert())
	for name, want := range map[string]string{
		"daemonize": "yes", "save": "9 1 3 10", "replica-read-only": "no", "masterauth": "x", "busy-reply-threshold": "7",
	} {
		require.Equal(t, want, get(t, s, name))
	}
}

func TestSettingsOfOtherVersionsLoad(t *testing.T) {
	for version, text := range map[string]string{
		"Redis 6.2":  "hash-max-ziplist-value 32\nslave-serve-stale-data no\ndynamic-hz no\nserver_cpulist 0-3\ngopher-enabled no",
		"Redis 7":    "appenddirname aof\nshutdown-on-sigint save now\nenable-debug-command local\nio-threads-do-reads yes",
		"Redis 8.8":  "array-slice-size 512\nlookahead 8\nrepl-diskless-load flushdb\ncluster-slot-stats-enabled cpu mem",
		"Valkey 8":   "dual-channel-replication-enabled yes\nevents-per-io-thread 0\nprimaryuser a",
		"Valkey 9.1": "commandlog-execution-slower-than -1\nlog-format json\nslot-migration-max-failover-repl-bytes -1",
	} {
		s, err := loadText(text)
		require.NoError(t, err, version)
		for line := range strings.SplitSeq(text, "\n") {
			name, value, _ := strings.Cut(line, " ")
			require.Equal(t, value, get(t, s, name), version)
		}
	}
}

func TestWhatCannotBeIgnoredStopsTheStart(t *testing.T) {
	for _, text := range []string{
		"tls-replication yes",
		"replicaof localhost 1", "slaveof localhost 1", "cluster-enabled yes", "loadmodule a.so", "min-slaves-to-write 1",
		"unixsocketgroup staff", "socket-mark-id 1", "rdma-port 1", "import-mode yes", "user bob\naclfile users.acl",
	} {
		_, err := loadText(text)
		require.ErrorContains(t, err, "standard input:1: ", text)
		require.ErrorContains(t, err, ": remove ", text)
	}
	for _, text := range []string{
		`aclfile ""`, "tls-port 0", "tls-cluster no", "replicaof NO ONE", "cluster-enabled no", "min-replicas-to-write 0",
		"cluster-enabled yes\ncluster-enabled no",
	} {
		_, err := loadText(text)
		require.NoError(t, err, text)
	}
}

func TestInclude(t *testing.T) {
	dir := folderWith(t,
		"a.conf", "hz 1\ninclude one.conf\ninclude one.conf\ntimeout 3\ninclude none/*.conf\ndir d[1]\ninclude [!x]*.conf\n",
		"one.conf", "hz 2\ntimeout 2\n",
		"d[1]/20.conf", "port 20\n", "d[1]/10.conf", "port 10\nmaxclients 10\n", "d[1]/.old.conf", "junk", "d[1]/x.conf", "junk",
		"loop.conf", "include back.conf", "back.conf", "\ninclude ./loop.conf",
		"bad.conf", "include absent.conf", "guarded.conf", "include cluster.conf", "cluster.conf", "cluster-enabled yes")
	c := mustLoad(t, dir, "a.conf").Current()
	require.Equal(t, []int{2, 3, 20, 10}, []int{c.Hz, c.Timeout, c.Port, c.MaxClients})

	for file, want := range map[string]string{
		"loop.conf":    `back.conf:2: "include ./loop.conf": ` + dir + "/loop.conf includes itself",
		"bad.conf":     `bad.conf:1: "include absent.conf": can't read the config file`,
		"guarded.conf": `cluster.conf:1: "cluster-enabled yes": cluster mode is not supported`,
	} {
		_, err := load(dir, nil, []string{file})
		require.ErrorContains(t, err, want)
	}
}
