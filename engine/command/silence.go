package command

// ReplyMode is what CLIENT REPLY sets.
type ReplyMode uint8

// Pushes are sent in every mode.
const (
	RepliesOn ReplyMode = iota
	RepliesOff
	SkipNextReply
)

// SetReplies applies to the commands that follow. RepliesOn also lets the running one be heard.
func (c *Call) SetReplies(mode ReplyMode) {
	switch {
	case mode == RepliesOn:
		c.replies, c.silenced = mode, false
	case c.replies != RepliesOff:
		c.replies = mode
	}
}

// dispatchSilently is dispatch that drops the reply, also one that is sent in parts.
func (c *Call) dispatchSilently(s *step, coming []step) error {
	if err := c.flush(); err != nil {
		return err
	}
	if c.replies == SkipNextReply {
		c.replies = RepliesOn
	}
	flush := c.Flush
	c.silenced, c.Flush = true, func() error {
		c.dropReply()
		return flush()
	}
	err := c.dispatch(s, coming)
	c.dropReply()
	c.silenced, c.Flush = false, flush
	return err
}

func (c *Call) dropReply() {
	if c.silenced {
		c.Reply.Buf = c.Reply.Buf[:0]
	}
}
