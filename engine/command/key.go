package command

import (
	"bytes"

	"terrace/engine/value"
)

func keyCommands() []Command {
	return inGroup("generic", []Command{
		{Name: "del", Arity: -2, Flags: Write, Keys: everyArg, KeyUse: "RM delete", Run: del,
			Syntax: "key [key ...]", Summary: "Delete keys and count those that existed."},
		{Name: "unlink", Arity: -2, Flags: Write | Fast, Keys: everyArg, KeyUse: "RM delete", Run: del,
			Syntax: "key [key ...]", Summary: "The same as DEL; disk space always comes back in the background."},
		{Name: "exists", Arity: -2, Flags: ReadOnly | Fast | noTouch, Keys: everyArg, KeyUse: "RO", Run: exists,
			Syntax: "key [key ...]", Summary: "Count the given keys that exist."},
		{Name: "touch", Arity: -2, Flags: ReadOnly | Fast, Keys: everyArg, KeyUse: "RO", Run: touch,
			Syntax: "key [key ...]", Summary: "Mark keys as used, and count those that exist."},
		{Name: "type", Arity: 2, Flags: ReadOnly | Fast | noTouch, Keys: firstArg, KeyUse: "RO", Run: typeOf,
			Syntax: "key", Summary: "Name the type of a key's value."},
		{Name: "rename", Arity: 3, Flags: Write, Keys: twoArgs, KeyUse: "RW access delete,OW update", Run: rename,
			Syntax: "key newkey", Summary: "Give a key a new name, replacing whatever had that name."},
		{Name: "renamenx", Arity: 3, Flags: Write | Fast, Keys: twoArgs, KeyUse: "RW access delete,OW insert", Run: renamenx,
			Syntax: "key newkey", Summary: "Give a key a new name unless that name is taken."},
		{Name: "copy", Arity: -3, Flags: Write | DenyOOM, Keys: twoArgs, KeyUse: "RO access,OW update", Run: copyKey,
			Syntax: "key newkey [DB index] [REPLACE]", Summary: "Copy a value and its expiry to another key."},
		{Name: "move", Arity: 3, Flags: Write | Fast, Keys: firstArg, KeyUse: "RW access update", Run: move,
			Syntax: "key index", Summary: "Move a key to another database unless it exists there."},
	})
}

// remove deletes a key, and logs that in place of the command.
func (c *Call) remove(key []byte) error {
	c.logAs(wordDel, key)
	_, err := c.Session.Delete(key)
	return err
}

// countFound looks up every argument with Get or Peek.
func (c *Call) countFound(lookUp func(key []byte) (value.Head, bool, error)) (n int, err error) {
	for _, key := range c.Args[1:] {
		_, found, err := lookUp(key)
		if err != nil {
			return 0, err
		}
		if found {
			n++
		}
	}
	return n, nil
}

func exists(c *Call) error { return c.replyCount(c.countFound(c.Session.Peek)) }
func touch(c *Call) error  { return c.replyCount(c.countFound(c.Session.Get)) }

func del(c *Call) error {
	keys := c.Args[1:]
	// A key that cannot be read must fail the command before the first delete.
	for _, key := range keys[1:] {
		if _, _, err := c.Session.Peek(key); err != nil {
			return err
		}
	}
	// The log gets only the keys that went, so a replay looks up no others.
	c.logAs(wordDel)
	for _, key := range keys {
		found, err := c.Session.Delete(key)
		if err != nil {
			return err
		}
		if found {
			c.effect = append(c.effect, key)
		}
	}
	return c.replyCount(len(c.effect)-1, nil)
}

func typeOf(c *Call) error {
	h, _, err := c.Session.Peek(c.Args[1])
	c.Reply.Status(h.Kind.Type().String())
	return err
}

func rename(c *Call) error {
	_, err := c.rename(true)
	c.Reply.OK()
	return err
}

func renamenx(c *Call) error {
	renamed, err := c.rename(false)
	c.replyBool(renamed)
	return err
}

func (c *Call) rename(replace bool) (renamed bool, err error) {
	from, to := c.Args[1], c.Args[2]
	h, found, err := c.Session.Peek(from)
	switch {
	case err != nil:
		return false, err
	case !found:
		return false, errNoSuchKey
	case bytes.Equal(from, to):
		return false, nil
	}
	return c.transfer(from, h, c.Session.DB(), to, replace)
}

func copyKey(c *Call) (err error) {
	from, to := c.Args[1], c.Args[2]
	db, replace := c.Session.DB(), false
	for i := 3; i < len(c.Args); i++ {
		switch arg := c.Args[i]; {
		case is(arg, "replace"):
			replace = true
		case is(arg, "db") && i+1 < len(c.Args):
			i++
			if db, err = c.parseDB(c.Args[i]); err != nil {
				return err
			}
		default:
			return ErrSyntax
		}
	}
	if db == c.Session.DB() && bytes.Equal(from, to) {
		return errSameObject
	}
	h, copied, err := c.Session.Get(from)
	if copied {
		copied, err = c.mayPlace(db, to, replace)
	}
	if copied && h.Kind.Paged() {
		if h, err = c.values().Duplicate(h); err != nil {
			return err
		}
	}
	if copied {
		c.place(db, to, h)
	}
	c.replyBool(copied)
	return err
}

func move(c *Call) error {
	key := c.Args[1]
	db, err := c.parseDB(c.Args[2])
	if err != nil {
		return err
	}
	if db == c.Session.DB() {
		return errSameObject
	}
	h, moved, err := c.Session.Peek(key)
	if moved {
		moved, err = c.transfer(key, h, db, key, false)
	}
	c.replyBool(moved)
	return err
}

// transfer moves a key's head, and with it the pages, to a key of any database.
func (c *Call) transfer(from []byte, h value.Head, db int, to []byte, replace bool) (moved bool, err error) {
	if moved, err = c.mayPlace(db, to, replace); moved {
		c.place(db, to, h)
		c.Session.Update(from, value.Head{})
	}
	return moved, err
}

// mayPlace reports whether a key of any database is free, or may be replaced.
func (c *Call) mayPlace(db int, key []byte, replace bool) (bool, error) {
	defer c.Session.Select(c.Session.DB())
	c.Session.Select(db)
	_, taken, err := c.Session.Peek(key)
	return err == nil && (replace || !taken), err
}

func (c *Call) place(db int, key []byte, h value.Head) {
	defer c.Session.Select(c.Session.DB())
	c.Session.Select(db)
	c.Session.Set(key, h)
}
