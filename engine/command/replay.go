package command

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"terrace/aof"
	"terrace/engine"
)

// Replayer returns the function with which engine.Open applies logged
// commands. A command that is unknown or fails stops the recovery.
func Replayer(extra ...[]Command) func(*engine.Session, []aof.Command) error {
	t := NewTable(extra...)
	// What was logged had passed the limit of its day, which may have been higher.
	c := &Call{table: t, MaxBulk: math.MaxInt64}
	return func(s *engine.Session, logged []aof.Command) error {
		c.Session = s
		for batch := range slices.Chunk(logged, maxBatch) {
			if err := t.replay(c, batch); err != nil {
				return err
			}
		}
		return nil
	}
}

func (t *Table) replay(c *Call, batch []aof.Command) error {
	defer c.forget()
	defer c.Session.Release()
	for _, logged := range batch {
		cmd, err := t.resolveLogged(logged.Args)
		if err != nil {
			return replayError(logged, err)
		}
		// A transaction is one frame, so it is whole.
		if cmd.Flags&NotQueued == 0 {
			c.enqueue(cmd, logged.DB, logged.Args)
		}
	}
	if err := c.Session.Admit(); err != nil {
		return err
	}
	c.Session.Prefetch()
	for i := range c.batch {
		s := &c.batch[i]
		c.Session.Select(s.db)
		c.Reply.Buf = c.Reply.Buf[:0]
		if err := c.execute(s, c.batch[i+1:]); err != nil {
			return replayError(aof.Command{DB: s.db, Args: s.args}, err)
		}
	}
	return nil
}

func (t *Table) resolveLogged(args [][]byte) (*Command, error) {
	if len(args) == 0 {
		return nil, errors.New("it is empty")
	}
	cmd, err := t.resolve(args)
	switch {
	case cmd == nil:
		return nil, errors.New("there is no such command")
	case cmd.Flags&Write == 0 && cmd.Name != "multi" && cmd.Name != "exec":
		return nil, errors.New("it is not a write command")
	}
	return cmd, err
}

func replayError(logged aof.Command, err error) error {
	var name []byte
	if len(logged.Args) > 0 {
		name = clip(logged.Args[0], maxQuoted)
	}
	return fmt.Errorf("cannot replay the logged command %q in database %d: %w", name, logged.DB, err)
}
