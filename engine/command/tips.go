package command

import (
	"slices"
	"strings"
)

// tips tell proxies and cluster clients where to send a command, how to combine the
// replies, and whether two servers with the same data give the same one.
var tips = []struct{ tip, commands string }{
	{"nondeterministic_output", `client|info client|list cluster|info cluster|nodes cluster|shards cluster|slots
		dump function|stats hrandfield hscan info latency|doctor latency|graph
		latency|histogram latency|history latency|latest memory|doctor memory|malloc-stats memory|stats object|encoding
		object|freq object|idletime object|refcount pttl randomkey scan slowlog|get slowlog|len spop srandmember sscan
		tier|where time ttl xadd xautoclaim xclaim xinfo|consumers xpending xtrim zrandmember zscan`},
	{"nondeterministic_output_order", `command command|docs command|info command|list function|list hgetall hkeys hvals keys module|list
		sdiff sinter smembers sunion`},

	{"request_policy:all_nodes", `acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat config|rewrite
		config|set latency|doctor latency|graph latency|histogram latency|history latency|latest latency|reset script|flush
		script|load slowlog|get slowlog|len slowlog|reset`},
	{"request_policy:all_shards", `dbsize flushall flushdb function|delete function|flush function|kill function|load
		function|restore function|stats info keys memory|doctor memory|malloc-stats memory|purge memory|stats ping randomkey
		script|exists script|kill wait waitaof`},
	{"request_policy:multi_shard", `del exists mget mset touch unlink`},
	{"request_policy:special", `scan`},

	{"response_policy:all_succeeded", `acl|deluser acl|save acl|setuser client|setinfo client|setname config|resetstat
		config|rewrite config|set flushall flushdb function|delete function|flush function|load function|restore memory|purge
		mset ping script|flush script|load slowlog|reset`},
	{"response_policy:one_succeeded", `function|kill script|kill`},
	{"response_policy:agg_logical_and", `script|exists`},
	{"response_policy:agg_min", `wait waitaof`},
	{"response_policy:agg_sum", `dbsize del exists latency|reset slowlog|len touch unlink`},
	{"response_policy:special", `function|stats info latency|doctor latency|graph latency|histogram latency|history
		latency|latest memory|doctor memory|malloc-stats memory|stats randomkey scan`},
}

func (cmd *Command) tips() (found []string) {
	for _, t := range tips {
		// The first test spares nearly all of the splitting.
		if strings.Contains(t.commands, cmd.Name) && slices.Contains(strings.Fields(t.commands), cmd.Name) {
			found = append(found, t.tip)
		}
	}
	return found
}
