package command

// clusterCommands are those with which clients ask whether a server is part of a cluster.
// They recognize the answer no by this error's text.
func clusterCommands() []Command {
	const summary = "Fail, since this server is not part of a cluster."
	refuse := func(*Call) error { return Error("ERR This instance has cluster support disabled") }
	return inGroup("cluster", []Command{
		{Name: "cluster", Arity: -2, Summary: "Tell clients that this server is not part of a cluster.", Subcommands: []Command{
			{Name: "info", Arity: 2, Flags: Stale, Run: refuse, Summary: summary},
			{Name: "keyslot", Arity: 3, Flags: Stale, Run: refuse, Syntax: "key", Summary: summary},
			{Name: "myid", Arity: 2, Flags: Stale, Run: refuse, Summary: summary},
			{Name: "nodes", Arity: 2, Flags: Stale, Run: refuse, Summary: summary},
			{Name: "reset", Arity: -2, Flags: Admin | NoScript | Stale, Run: refuse, Syntax: "[HARD|SOFT]", Summary: summary},
			{Name: "shards", Arity: 2, Flags: Loading | Stale, Run: refuse, Summary: summary},
			{Name: "slots", Arity: 2, Flags: Loading | Stale, Run: refuse, Summary: summary},
		}},
		{Name: "readonly", Arity: 1, Flags: Loading | Stale | Fast, Run: refuse, Summary: summary},
		{Name: "readwrite", Arity: 1, Flags: Loading | Stale | Fast, Run: refuse, Summary: summary},
		{Name: "asking", Arity: 1, Flags: Fast, Run: refuse, Summary: summary},
	})
}
