package command

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
)

// Error is a reply that starts with its own code, such as "WRONGPASS". A
// handler's other errors are sent with the code "ERR".
type Error string

func (e Error) Error() string { return string(e) }

// Relayed is a script's reply when that is the error of one of its commands, which has
// been counted already.
type Relayed struct{ Reply Error }

func (e Relayed) Error() string { return string(e.Reply) }
func (e Relayed) Unwrap() error { return e.Reply }

// Errors that many commands share.
const (
	ErrSyntax     Error = "ERR syntax error"
	ErrNotInteger Error = "ERR value is not an integer or out of range"

	errWrongType   Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	errNoSuchKey   Error = "ERR no such key"
	errNotPositive Error = "ERR value is out of range, must be positive"
	errNoAuth      Error = "NOAUTH Authentication required."
	errSameObject  Error = "ERR source and destination objects are the same"
)

// maxQuoted bounds how much of a client's text an error repeats.
const maxQuoted = 128

func replyText(err error) string {
	if coded, ok := errors.AsType[Error](err); ok {
		return string(coded)
	}
	return "ERR " + err.Error()
}

// WrongArity is the error for a call with too few or too many arguments.
func (cmd *Command) WrongArity() error {
	return Error("ERR wrong number of arguments for '" + cmd.Name + "' command")
}

func unknownCommand(args [][]byte) error {
	var shown []byte
	for _, arg := range args[1:] {
		if len(shown) >= maxQuoted {
			break
		}
		shown = fmt.Appendf(shown, "'%s' ", clip(arg, maxQuoted-len(shown)))
	}
	return fmt.Errorf("unknown command '%s', with args beginning with: %s", clip(args[0], maxQuoted), shown)
}

func unknownSubcommand(parent *Command, word []byte) error {
	return Error(fmt.Sprintf("ERR unknown subcommand '%s'. Try %s HELP.", clip(word, maxQuoted), strings.ToUpper(parent.Name)))
}

// BadSubcommandOptions is the error for arguments that a subcommand's arity cannot rule out.
func (c *Call) BadSubcommandOptions() error {
	return BadSubcommandOptions(c.Last.parentWord(), c.Args[1])
}

// BadSubcommandOptions names the subcommand as the client did.
func BadSubcommandOptions(parent string, word []byte) error {
	return Error(fmt.Sprintf("ERR unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", clip(word, maxQuoted), strings.ToUpper(parent)))
}

// clip shortens text as Redis's error messages do: to limit bytes, or at a NUL.
func clip(text []byte, limit int) []byte {
	text, _, _ = bytes.Cut(text[:min(len(text), limit)], []byte{0})
	return text
}
