package config

import "slices"

// What to tell someone who asks for a feature that does not exist.
const (
	noModules  = "modules are not supported: remove this setting"
	noSentinel = "this server cannot run as a Sentinel: give it a server's config file"
)

// unsupported lists the settings that turn on a feature that does not exist.
// CONFIG SET refuses to turn one on. In a file or a flag the vital ones stop
// the start, and the others are inert.
var unsupported = slices.Concat(
	missing("replication is not supported: remove this setting to run a standalone server",
		rows(primary, vital|fixed, `replicaof|slaveof`),
		rows(yesNo, vital, `tls-replication=no`),
		rows(count, vital, `min-replicas-to-write|min-slaves-to-write=0`)),
	missing("cluster mode is not supported: remove this setting to run a standalone server",
		rows(yesNo, vital, `tls-cluster=no`),
		rows(yesNo, vital|fixed, `cluster-enabled=no`)),
	missing("the socket's group cannot be chosen: remove this setting, and put the socket in a setgid folder of that group",
		rows(anyText, vital|fixed, `unixsocketgroup`)),
	missing("sockets cannot be marked: remove this setting, and filter by port or user",
		rows(largeCount, vital|fixed, `socket-mark-id=0`)),
	missing("only TCP and Unix sockets are served: remove this setting",
		rows(portNumber, vital, `rdma-port=0`),
		rows(listOf(anyText), vital, `rdma-bind`),
		rows(yesNo, vital|hidden, `gopher-enabled=no`)),
	missing("expiry cannot be suspended: remove this setting", rows(yesNo, vital, `import-mode=no`)),

	missing("RDB snapshots are not supported; every write is kept in the log", rows(savePoints, live, `save`)),
	missing("certificates are reloaded by CONFIG SET, not by a timer", rows(count, live, `tls-auto-reload-interval=0`)),
	missing("there is no watchdog; use latency-monitor-threshold", rows(count, hidden, `watchdog-period=0`)),
	missing("key size histograms are not supported", rows(yesNo, live, `key-memory-histograms=no`)),
	missing("the protocol cannot be traced or preset",
		rows(anyText, fixed|hidden, `req-res-logfile`),
		rows(integer(2, 3), fixed|hidden, `client-default-resp=2`)),
	missing("availability zones are not supported", rows(anyText, live, `availability-zone`)),
	missing("the OOM score is left as the server inherits it", rows(oneOf("no yes relative absolute"), live, `oom-score-adj=no`)),
	missing("a signal always stops the server cleanly",
		rows(listOf(oneOf("default save nosave now force safe failover")), live, `shutdown-on-sigint=default shutdown-on-sigterm=default`)),
	missing("the log's format cannot be changed",
		rows(yesNo, live, `aof-timestamp-enabled=no`),
		rows(oneOf("legacy logfmt json"), live, `log-format=legacy`),
		rows(oneOf("legacy iso8601 milliseconds"), live, `log-timestamp-format=legacy`)),
)

func missing(advice string, groups ...[]*setting) []*setting {
	all := slices.Concat(groups...)
	for _, s := range all {
		s.missing = advice
	}
	return all
}
