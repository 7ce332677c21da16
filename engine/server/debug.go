package server

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"terrace/codec"
	"terrace/engine/command"
)

const errDebugDisabled = command.Error(`ERR DEBUG command not allowed. If the enable-debug-command option is set to "local", ` +
	"you can run it from a local connection, otherwise you need to set this option in the configuration file, " +
	"and then restart the server.")

// As in Redis, DEBUG is one row, so that an ACL rule may name any word after it.
func debugCommands() []command.Command {
	const flags = command.Admin | command.NoScript | command.Loading | command.Stale | command.Barrier | command.Exclusive
	return []command.Command{{
		Name: "debug", Arity: -2, Flags: flags, Group: "server", Run: debug,
		Syntax: "subcommand [arg [arg ...]]", Summary: "Aids for testing. Needs enable-debug-command.",
	}}
}

// A debugAction is a subcommand of DEBUG. Each takes one argument.
type debugAction struct {
	name, argument, summary string
	run                     func(call *command.Call, arg []byte) error
}

var debugActions = []debugAction{
	{"error", "text", "Reply with this error.", debugError},
	{"log", "message", "Write to the server's log.", debugLog},
	{"object", "key", "Describe how a value is kept, without using it.", debugObject},
	{"protocol", "type", "Reply with a sample of a RESP3 type: " + sampleTypes + ".", debugProtocol},
	{"set-active-expire", "<0|1>", "Stop or start the search for expired keys that no one reads.", debugSetActiveExpire},
	{"sleep", "seconds", "Keep every client from the data for that long.", debugSleep},
}

func debug(call *command.Call) error {
	if c := connOf(call); !c.trusted(c.server.config.Current().EnableDebug) {
		return errDebugDisabled
	}
	name := keyword(call.Args[1])
	if name == "help" && len(call.Args) == 2 {
		call.Reply.Array(1 + 2*len(debugActions))
		call.Reply.Status("DEBUG <subcommand> [<arg> ...]. Subcommands are:")
		for _, a := range debugActions {
			call.Reply.Status(strings.ToUpper(a.name) + " " + a.argument)
			call.Reply.Status("    " + a.summary)
		}
		return nil
	}
	i := slices.IndexFunc(debugActions, func(a debugAction) bool { return a.name == name })
	if i < 0 || len(call.Args) != 3 {
		return call.BadSubcommandOptions()
	}
	return debugActions[i].run(call, call.Args[2])
}

func debugError(_ *command.Call, text []byte) error { return command.Error(text) }

func debugLog(call *command.Call, message []byte) error {
	connOf(call).server.logger.Warn("DEBUG LOG", "message", string(message))
	call.Reply.OK()
	return nil
}

func debugObject(call *command.Call, key []byte) error {
	usage, found, err := call.Session.Usage(key)
	if err != nil {
		return err
	}
	if !found {
		return command.Error("ERR no such key")
	}
	h, _, err := call.Session.Peek(key)
	tier := "disk"
	if usage.InMemory {
		tier = "memory"
	}
	call.Reply.Status(fmt.Sprintf("Value at:%s refcount:1 encoding:%s serializedlength:%d lru_seconds_idle:%d",
		tier, h.Kind.Encoding(), int64(len(h.Value))+h.PageBytes(), usage.IdleSeconds))
	return err
}

func debugSetActiveExpire(call *command.Call, arg []byte) error {
	on, ok := codec.ParseInt(arg)
	if !ok {
		return command.ErrNotInteger
	}
	call.Session.Engine().PauseSweeping(on == 0)
	call.Reply.OK()
	return nil
}

func debugSleep(call *command.Call, arg []byte) error {
	seconds, err := strconv.ParseFloat(string(arg), 64)
	if err != nil || math.IsNaN(seconds) || seconds < 0 || seconds > math.MaxInt32 {
		return command.Error("ERR value is not a valid float")
	}
	select {
	case <-time.After(time.Duration(seconds * float64(time.Second))):
	case <-connOf(call).server.stopping:
	}
	call.Reply.OK()
	return nil
}

const sampleTypes = "string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false"

// debugProtocol sends Redis's samples, which the tests of client libraries expect.
func debugProtocol(call *command.Call, arg []byte) error {
	r := &call.Reply
	switch kind := keyword(arg); kind {
	case "string":
		r.BulkString("Hello World")
	case "integer":
		r.Int(12345)
	case "double":
		r.Double(3.141)
	case "bignum":
		r.BigNumber("1234567999999999999999999999999999999")
	case "null":
		r.Null()
	case "array", "set", "map":
		map[string]func(int){"array": r.Array, "set": r.Set, "map": r.Map}[kind](3)
		for i := range int64(3) {
			if r.Int(i); kind == "map" {
				r.Bool(i == 1)
			}
		}
	case "attrib":
		if r.RESP3 {
			r.Buf = append(r.Buf, "|1\r\n"...)
			r.BulkString("key-popularity")
			r.Array(2)
			r.BulkString("key:123")
			r.Int(90)
		}
		r.BulkString("Some real reply following the attribute")
	case "push":
		if !r.RESP3 {
			return command.Error("ERR RESP2 is not supported by this command")
		}
		message := codec.Reply{RESP3: true}
		message.Push(2)
		message.BulkString("server-cpu-usage")
		message.Int(42)
		connOf(call).push(message.Buf)
		r.BulkString("Some real reply following the push reply")
	case "verbatim":
		r.Verbatim("This is a verbatim\nstring")
	case "true", "false":
		r.Bool(kind == "true")
	default:
		return command.Error("ERR Wrong protocol type name. Please use one of the following: " + sampleTypes)
	}
	return nil
}
