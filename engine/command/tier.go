package command

func tierCommands() []Command {
	// TIER WHERE is a barrier too: prefetching for the commands after it must
	// not change its answer.
	const moves = NoScript | NoMulti | Barrier | ownLocks
	return []Command{{
		Name: "tier", Arity: -2, Group: "server", Summary: "See and steer which keys are in memory.",
		Subcommands: []Command{
			{Name: "where", Arity: 3, Flags: ReadOnly | Barrier | noTouch, Keys: secondArg, KeyUse: "RO", Run: tierWhere,
				Syntax: "key", Summary: "Tell whether a key is in memory or only on disk."},
			{Name: "demote", Arity: -3, Flags: moves | Admin, Keys: KeyRange{2, -1, 1}, KeyUse: "RO", Run: tierDemote,
				Syntax: "key [key ...]", Summary: "Move keys out of memory, and count those that left."},
			{Name: "demoteall", Arity: 2, Flags: moves | Admin, Run: tierDemoteAll,
				Summary: "Move the keys of every database out of memory, and count those that left."},
			{Name: "check", Arity: 2, Flags: moves | Admin, Run: tierCheck,
				Summary: "Read all the data, and verify its trees, its counts and that no page is lost or leaked. Writers may have to wait."},
			{Name: "warm", Arity: 3, Flags: moves | Admin, Run: tierWarm,
				Syntax: "pattern", Summary: "Load the keys that match a pattern into memory, and count them."},
		},
	}}
}

func tierWhere(c *Call) error {
	usage, found, err := c.Session.Usage(c.Args[2])
	switch {
	case !found:
		c.Reply.Null()
	case usage.InMemory:
		c.Reply.Status("memory")
	default:
		c.Reply.Status("disk")
	}
	return err
}

func tierCheck(c *Call) error {
	inUse, freed, err := c.Session.Engine().CheckPages()
	c.Reply.Map(2)
	c.Reply.BulkString("pages")
	c.Reply.Int(int64(inUse))
	c.Reply.BulkString("freed")
	c.Reply.Int(int64(freed))
	return err
}

func tierDemote(c *Call) error    { return c.replyCount(c.Session.Demote(c.Args[2:])) }
func tierDemoteAll(c *Call) error { return c.replyCount(c.Session.DemoteAll()) }
func tierWarm(c *Call) error      { return c.replyCount(c.Session.Warm(matcher(c.Args[2]))) }
