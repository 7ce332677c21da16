package config

import (
	"math"
	"slices"
	"strings"

	"terrace/codec"
)

// rows makes one setting of each word of list, written name|alias=default.
func rows(k kind, t traits, list string) []*setting {
	words, err := codec.SplitArgs([]byte(list))
	if err != nil {
		panic(err)
	}
	var made []*setting
	for _, word := range words {
		spellings, initial, _ := strings.Cut(string(word), "=")
		names := strings.Split(spellings, "|")
		made = append(made, &setting{name: names[0], aliases: names[1:], initial: initial, kind: k, traits: t})
	}
	return made
}

// inert lists the settings of Redis and Valkey that tune what this server does
// differently or not at all. They are checked, remembered and otherwise ignored.
var inert = slices.Concat(
	// Process and network.
	rows(yesNo, fixed, `daemonize=no always-show-logo=no set-proc-title=yes disable-thp=yes syslog-enabled=no mptcp=no`),
	rows(yesNo, live, `crash-log-enabled=yes crash-memcheck-enabled=yes hide-user-data-from-log=no dynamic-hz=yes
		io-threads-do-reads=no extended-redis-compatibility=no`),
	rows(anyText, fixed, `syslog-ident=redis hash-seed server-cpulist|server_cpulist bio-cpulist|bio_cpulist
		aof-rewrite-cpulist|aof_rewrite_cpulist bgsave-cpulist|bgsave_cpulist`),
	rows(anyText, live, `proc-title-template="{title} {listen-addr} {server-mode}" ignore-warnings locale-collate bind-source-addr`),
	rows(yesNo, live, `tls-prefer-server-ciphers=no`),
	rows(count, live, `tls-session-cache-size=20480`),
	rows(anyText, live, `tls-dh-params-file tls-client-cert-file tls-client-key-file`),
	rows(anyText, secret, `tls-client-key-file-pass`),
	rows(count, fixed, `tcp-backlog=511 rdma-rx-size=1048576`),
	rows(count, live, `shutdown-timeout=10 prefetch-batch-max-size=16`),
	rows(positive, live, `io-threads=1 lookahead=16 max-new-connections-per-cycle=10 max-new-tls-connections-per-cycle=1`),
	rows(integer(-1, 1024), fixed, `rdma-completion-vector=-1`),
	rows(oneOf("upstart systemd auto no"), fixed, `supervised=no`),
	rows(oneOf("user local0 local1 local2 local3 local4 local5 local6 local7"), fixed, `syslog-facility=local0`),
	rows(listOf(integer(-2000, 2000)), live, `oom-score-adj-values="0 200 800"`),

	// Guards.
	rows(oneOf("no yes local"), fixed, `enable-module-command=no`),
	rows(oneOf("no yes clients"), live, `sanitize-dump-payload=no`),
	rows(yesNo, fixed|hidden, `lua-enable-deprecated-api|lua-enable-insecure-api=no`),

	// Memory and encodings.
	rows(yesNo, live, `activerehashing=yes activedefrag=no jemalloc-bg-thread=yes lazyfree-lazy-eviction=no
		lazyfree-lazy-expire=no lazyfree-lazy-server-del=no lazyfree-lazy-user-del=no lazyfree-lazy-user-flush=no
		vset-force-single-threaded-execution=no`),
	rows(integer(1, 99), live, `active-defrag-cycle-min=1 active-defrag-cycle-max=25`),
	rows(integer(0, 1000), live, `active-defrag-threshold-lower=10 active-defrag-threshold-upper=100`),
	rows(integer(0, 100), live, `maxmemory-eviction-tenacity=10`),
	rows(integer(1, 10), live, `active-expire-effort=1`),
	rows(count, live, `active-defrag-cycle-us=500 list-compress-depth=0 array-sparse-kmax=10 array-sparse-kmin=5`),
	rows(positive, live, `active-defrag-max-scan-fields=1000 array-slice-size=4096 stream-idmp-duration=100 stream-idmp-maxsize=100`),
	rows(size(1), live, `active-defrag-ignore-bytes=104857600`),

	// Snapshots and log rewrites.
	rows(yesNo, fixed, `rdbchecksum=yes`),
	rows(yesNo, live, `rdbcompression=yes rdb-del-sync-files=no rdb-save-incremental-fsync=yes stop-writes-on-bgsave-error=yes
		aof-rewrite-incremental-fsync=yes no-appendfsync-on-rewrite=no aof-load-truncated=yes aof-use-rdb-preamble=yes`),
	rows(count, live, `auto-aof-rewrite-percentage=100`),
	rows(size(0), live, `auto-aof-rewrite-min-size=67108864 aof-load-corrupt-tail-max-size=0`),
	rows(oneOf("strict relaxed"), live, `rdb-version-check=strict`),

	// Scripts and diagnostics.
	rows(largeCount, live, `slowlog-entry-max-argc=32 slowlog-entry-max-string-len=128
		commandlog-large-request-max-len=128 commandlog-large-reply-max-len=128`),
	rows(integer(-1, math.MaxInt64), live, `commandlog-request-larger-than=1048576 commandlog-reply-larger-than=1048576`),

	// Replication.
	rows(yesNo, fixed, `repl-mptcp=no`),
	rows(yesNo, live, `repl-disable-tcp-nodelay=no repl-diskless-sync=yes dual-channel-replication-enabled=no
		replica-lazy-flush|slave-lazy-flush=no replica-serve-stale-data|slave-serve-stale-data=yes
		replica-read-only|slave-read-only=yes replica-ignore-maxmemory|slave-ignore-maxmemory=yes
		replica-announced=yes replica-ignore-disk-write-errors=no`),
	rows(anyText, secret, `masterauth|primaryauth masteruser|primaryuser`),
	rows(anyText, live, `replica-announce-ip|slave-announce-ip`),
	rows(portNumber, live, `replica-announce-port|slave-announce-port=0`),
	rows(count, live, `replica-priority|slave-priority=100 repl-diskless-sync-delay=5 repl-diskless-sync-max-replicas=0
		min-replicas-max-lag|min-slaves-max-lag=10`),
	rows(positive, live, `repl-timeout=60 repl-ping-replica-period|repl-ping-slave-period=10`),
	rows(largeCount, live, `repl-backlog-ttl=3600`),
	rows(size(1), live, `repl-backlog-size=1048576`),
	rows(size(0), live, `replica-full-sync-buffer-limit=0`),
	rows(oneOf("disabled on-empty-db swapdb flushdb flush-before-load"), live, `repl-diskless-load=disabled`),
	rows(oneOf("ignore panic panic-on-replicas"), live, `propagation-error-behavior=ignore`),

	// Cluster.
	rows(yesNo, live, `cluster-require-full-coverage=yes cluster-replica-no-failover|cluster-slave-no-failover=no
		cluster-allow-reads-when-down=no cluster-allow-pubsubshard-when-down=yes cluster-allow-replica-migration=yes`),
	rows(anyText, fixed, `cluster-config-file=nodes.conf`),
	rows(anyText, live, `cluster-announce-ip cluster-announce-client-ipv4 cluster-announce-client-ipv6
		cluster-announce-hostname cluster-announce-human-nodename`),
	rows(portNumber, fixed, `cluster-port=0`),
	rows(portNumber, live, `cluster-announce-port=0 cluster-announce-bus-port=0 cluster-announce-tls-port=0
		cluster-announce-client-port=0 cluster-announce-client-tls-port=0`),
	rows(positive, fixed, `cluster-databases=1`),
	rows(count, live, `cluster-replica-validity-factor|cluster-slave-validity-factor=10 cluster-migration-barrier=1
		cluster-compatibility-sample-ratio=0`),
	rows(largeCount, live, `cluster-node-timeout=15000 cluster-blacklist-ttl=60 cluster-manual-failover-timeout=5000
		cluster-slot-migration-log-max-len=1000 cluster-slot-migration-write-pause-timeout=10000`),
	rows(size(0), live, `cluster-link-sendbuf-limit=0 cluster-slot-migration-handoff-max-lag-bytes=1048576`),
	rows(size(-1), live, `slot-migration-max-failover-repl-bytes=0`),
	rows(listOf(oneOf("no yes cpu net mem")), live, `cluster-slot-stats-enabled=no`),
	rows(oneOf("ip hostname unknown-endpoint"), live, `cluster-preferred-endpoint-type=ip`),
	rows(oneOf("sync best-effort"), live, `cluster-config-save-behavior=sync`),

	// Hidden or retired in Redis and Valkey.
	rows(yesNo, hidden, `use-exit-on-panic=no aof-disable-auto-gc=no enable-debug-assert=no io-threads-always-active=no
		repl-rdb-channel=yes lazyexpire-nested-arbitrary-keys=yes lua-replicate-commands=yes`),
	rows(anyText, hidden, `debug-context`),
	rows(anyInteger, hidden, `rdb-key-save-delay=0 key-load-delay=0`),
	rows(largeCount, hidden, `loading-process-events-interval-bytes=2097152 events-per-io-thread=2
		min-io-threads-avoid-copy-reply=7 min-string-size-avoid-copy-reply=16384 min-string-size-avoid-copy-reply-threaded=65536
		cluster-ping-interval=0 cluster-message-gossip-perc=10 cluster-slot-migration-sync-buffer-drain-timeout=60000
		cluster-slot-migration-max-archived-tasks=32 list-max-ziplist-entries=512 list-max-ziplist-value=64`),
)
