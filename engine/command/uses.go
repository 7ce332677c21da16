package command

import "strings"

// KeysOf returns the keys that a request names, perhaps in scratch, and their uses as in
// KeyUse. The request must have the row's arity.
func (cmd *Command) KeysOf(args [][]byte, scratch *[][]byte) (keys [][]byte, use string) {
	if !cmd.hasKeys() {
		return nil, ""
	}
	use = cmd.KeyUse
	if cmd.vary != nil {
		_, use = cmd.vary(args)
	}
	return cmd.keys(args, scratch), use
}

// PatternOption returns the option of SORT, BY or GET, with which a request may read
// keys that it does not name, or "".
func (cmd *Command) PatternOption(args [][]byte) string {
	if !strings.HasPrefix(cmd.Name, "sort") {
		return ""
	}
	switch o, _ := parseSortOptions(args[2:], true); {
	case len(o.gets) > 0 && !o.by.namesKey:
		return "GET"
	case o.readsKeys:
		return "BY"
	}
	return ""
}

// ChannelUse is what a command does with the channels among its arguments.
type ChannelUse uint8

// Leaving a channel is not a use: it needs no permission.
const (
	NoChannels ChannelUse = iota
	Publishes
	Subscribes
	SubscribesToPatterns
)

// ChannelUse tells how the command uses channels.
func (cmd *Command) ChannelUse() ChannelUse {
	switch cmd.Name {
	case "publish", "spublish":
		return Publishes
	case "subscribe", "ssubscribe":
		return Subscribes
	case "psubscribe":
		return SubscribesToPatterns
	}
	return NoChannels
}

// Of returns the channels or patterns in a request.
func (u ChannelUse) Of(args [][]byte) [][]byte {
	switch u {
	case NoChannels:
		return nil
	case Publishes:
		return args[1:2]
	}
	return args[1:]
}
