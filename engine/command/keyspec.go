package command

import (
	"strings"

	"terrace/codec"
)

// A keySpec tells a client how to find some of a command's keys without asking.
type keySpec struct {
	use         string
	begin, find specPart
}

// A specPart is a way to search, and the names and values of its fields.
type specPart struct {
	kind   string
	fields []any
}

func atIndex(i int) specPart { return specPart{"index", []any{"index", i}} }

func afterKeyword(word string, from int) specPart {
	return specPart{"keyword", []any{"keyword", word, "startfrom", from}}
}

// inRange counts the last key from the first, or from the end. A limit of n takes
// one nth of the arguments.
func inRange(last, step, limit int) specPart {
	return specPart{"range", []any{"lastkey", last, "keystep", step, "limit", limit}}
}

// shardChannels gives the channels by which a cluster client routes a command, as if they were keys.
func (cmd *Command) shardChannels() KeyRange {
	switch cmd.Name {
	case "spublish":
		return firstArg
	case "ssubscribe", "sunsubscribe":
		return everyArg
	}
	return KeyRange{}
}

func (cmd *Command) keySpecs() (specs []keySpec) {
	if channels := cmd.shardChannels(); channels.First > 0 {
		return []keySpec{{"not_key", atIndex(1), inRange(min(channels.Last, 0), 1, 0)}}
	}
	if !cmd.hasKeys() {
		return nil
	}
	uses := strings.Split(cmd.KeyUse, ",")
	for i, use := range uses {
		first, last := cmd.Keys.First+i*cmd.Keys.Step, cmd.Keys.Last
		if i < len(uses)-1 {
			last = 0
		} else if last > 0 {
			last -= first
		}
		if cmd.hasMovableKeys() && (cmd.Keys.First == 0 || first > cmd.Keys.Last) {
			specs = append(specs, cmd.movableSpecs(use)...)
		} else {
			specs = append(specs, keySpec{use, atIndex(first), inRange(last, cmd.Keys.Step, 0)})
		}
	}
	return specs
}

func (cmd *Command) movableSpecs(use string) []keySpec {
	if cmd.KeyCountAt > 0 {
		return []keySpec{{use, atIndex(cmd.KeyCountAt), specPart{"keynum", []any{"keynumidx", 0, "firstkey", 1, "keystep", 1}}}}
	}
	unknown := specPart{kind: "unknown"} // clients then ask COMMAND GETKEYS
	switch required := -cmd.Arity; cmd.Name {
	case "xread", "xreadgroup":
		return []keySpec{{use, afterKeyword("STREAMS", required-3), inRange(-1, 1, 2)}}
	case "georadius", "georadiusbymember":
		return []keySpec{
			{use, afterKeyword("STORE", required), inRange(0, 1, 0)},
			{use, afterKeyword("STOREDIST", required), inRange(0, 1, 0)},
		}
	case "sort": // the keys of BY and GET come before that of STORE
		return []keySpec{{"RO access", unknown, unknown}, {use, unknown, unknown}}
	}
	return []keySpec{{use, unknown, unknown}}
}

func (s keySpec) write(r *codec.Reply) {
	r.Map(3)
	r.BulkString("flags")
	writeStatusSet(r, strings.Fields(s.use))
	r.BulkString("begin_search")
	s.begin.write(r)
	r.BulkString("find_keys")
	s.find.write(r)
}

func (p specPart) write(r *codec.Reply) {
	r.Map(2)
	writeField(r, "type", p.kind)
	r.BulkString("spec")
	r.Map(len(p.fields) / 2)
	for _, field := range p.fields {
		if text, ok := field.(string); ok {
			r.BulkString(text)
		} else {
			r.Int(int64(field.(int)))
		}
	}
}
