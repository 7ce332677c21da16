package command

import "cmp"

func databaseCommands() []Command {
	const wholesale = Write | Dangerous | Barrier | Exclusive
	return []Command{
		{Name: "select", Arity: 2, Flags: Loading | Stale | Fast | Barrier, Run: selectDB,
			Group: "connection", Syntax: "index", Summary: "Choose the database that this connection works on."},
		{Name: "dbsize", Arity: 1, Flags: ReadOnly | Fast | Barrier, Run: dbsize,
			Group: "server", Summary: "Count the keys of this database, in memory and on disk."},
		{Name: "swapdb", Arity: 3, Flags: wholesale | Fast, Run: swapdb,
			Group: "server", Syntax: "index1 index2", Summary: "Exchange the contents of two databases."},
		{Name: "flushdb", Arity: -1, Flags: wholesale, Run: flushdb,
			Group: "server", Syntax: "[ASYNC|SYNC]", Summary: "Delete every key of this database."},
		{Name: "flushall", Arity: -1, Flags: wholesale, Run: flushall,
			Group: "server", Syntax: "[ASYNC|SYNC]", Summary: "Delete every key of every database."},
	}
}

func (c *Call) checkDB(db int) error {
	if db < 0 || db >= c.Session.Engine().Databases() {
		return Error("ERR DB index is out of range")
	}
	return nil
}

func (c *Call) parseDB(arg []byte) (int, error) {
	db, err := parseInt32(arg)
	return db, cmp.Or(err, c.checkDB(db))
}

func selectDB(c *Call) error {
	db, err := c.parseDB(c.Args[1])
	if err != nil {
		return err
	}
	c.Session.Select(db)
	c.Reply.OK()
	return nil
}

func dbsize(c *Call) error {
	sizes, err := c.Session.Sizes()
	if err != nil {
		return err
	}
	c.Reply.Int(sizes[c.Session.DB()].Keys)
	return nil
}

func swapdb(c *Call) error {
	a, err := parseInt32(c.Args[1])
	if err != nil {
		return Error("ERR invalid first DB index")
	}
	b, err := parseInt32(c.Args[2])
	if err != nil {
		return Error("ERR invalid second DB index")
	}
	if err := cmp.Or(c.checkDB(a), c.checkDB(b)); err != nil {
		return err
	}
	c.Session.SwapDB(a, b)
	c.Reply.OK()
	return nil
}

func flushdb(c *Call) error  { return c.flushWith(c.Args[1:], c.Session.FlushDB) }
func flushall(c *Call) error { return c.flushWith(c.Args[1:], c.Session.FlushAll) }

// flushWith treats ASYNC and SYNC alike: the keys are gone at once, and their
// disk space comes back in the background.
func (c *Call) flushWith(mode [][]byte, flush func() error) error {
	if len(mode) > 1 || len(mode) == 1 && !is(mode[0], "async") && !is(mode[0], "sync") {
		return ErrSyntax
	}
	c.Reply.OK()
	return flush()
}
