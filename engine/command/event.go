package command

import (
	"strings"

	"terrace/engine"
	"terrace/engine/value"
)

// Keyspace notifications are derived from the engine's changes and the command's eventRule.
// A handler says more, with announceAs, only if its events depend on its options or the data.

// Event is a kind of keyspace notification.
type Event struct {
	Name  string
	Class byte // its letter in notify-keyspace-events
}

// The classes that commands have. No key is ever evicted, so nothing has the class 'e'.
const (
	genericClass = 'g'
	stringClass  = '$'
	listClass    = 'l'
	setClass     = 's'
	hashClass    = 'h'
	zsetClass    = 'z'
	streamClass  = 't'
	moduleClass  = 'd'
)

var groupClasses = map[string]byte{
	"generic": genericClass, "string": stringClass, "bitmap": stringClass, "hyperloglog": stringClass,
	"list": listClass, "set": setClass, "hash": hashClass, "sorted-set": zsetClass, "geo": zsetClass,
	"stream": streamClass, "bf": moduleClass,
}

var (
	eventNew            = Event{"new", 'n'}
	eventMiss           = Event{"keymiss", 'm'}
	eventExpired        = Event{"expired", 'x'}
	eventDel            = Event{"del", genericClass}
	eventExpire         = Event{"expire", genericClass}
	eventPersist        = Event{"persist", genericClass}
	eventSet            = Event{"set", stringClass}
	eventSrem           = Event{"srem", setClass}
	eventSpop           = Event{"spop", setClass}
	eventHset           = Event{"hset", hashClass}
	eventHexpire        = Event{"hexpire", hashClass}
	eventHpersist       = Event{"hpersist", hashClass}
	eventHexpired       = Event{"hexpired", hashClass}
	eventZincr          = Event{"zincr", zsetClass}
	eventXadd           = Event{"xadd", streamClass}
	eventXtrim          = Event{"xtrim", streamClass}
	eventCreateConsumer = Event{"xgroup-createconsumer", streamClass}
)

func pushEvent(end value.End) Event {
	if end == value.Right {
		return Event{"rpush", listClass}
	}
	return Event{"lpush", listClass}
}

func popEvent(end value.End) Event {
	if end == value.Right {
		return Event{"rpop", listClass}
	}
	return Event{"lpop", listClass}
}

func zpopEvent(highest bool) Event {
	if highest {
		return Event{"zpopmax", zsetClass}
	}
	return Event{"zpopmin", zsetClass}
}

// An eventRule says how a command's changes are announced.
type eventRule struct {
	// stored is for each key that is stored or emptied. One that is deleted gets only "del".
	stored []Event
	// departure, if set, is for the key that a value moves from, and comes before stored.
	departure Event
	// renews makes a key that is replaced count as new.
	renews bool
	// reads tells whether the keys that it misses are announced; nil for never.
	reads func(args [][]byte) bool
}

// eventRuleOf names a command's event after the command, in the class of its group, unless Redis does otherwise.
func eventRuleOf(cmd *Command) (rule eventRule) {
	class := groupClasses[cmd.Group]
	named := func(name string) []Event { return []Event{{name, class}} }
	switch cmd.Name {
	case "setnx", "getset", "mset", "msetnx", "bitop":
		rule.stored = named("set")
	case "setex", "psetex":
		rule.stored = []Event{eventSet, eventExpire}
	case "incr", "decr", "decrby":
		rule.stored = named("incrby")
	case "bitfield":
		rule.stored = named("setbit")
	case "pfmerge":
		rule.stored = named("pfadd")
	case "pexpire", "expireat", "pexpireat", "getex":
		rule.stored = []Event{eventExpire}
	case "rename", "renamenx":
		rule = eventRule{stored: named("rename_to"), departure: Event{"rename_from", class}, renews: true}
	case "move":
		rule = eventRule{stored: named("move_to"), departure: Event{"move_from", class}}
	case "copy":
		rule = eventRule{stored: named("copy_to"), renews: true}
	case "restore":
		rule = eventRule{stored: named("restore"), renews: true}
	case "sort":
		rule.stored = []Event{{"sortstore", listClass}}
	case "lpushx", "rpushx":
		rule.stored = named(strings.TrimSuffix(cmd.Name, "x"))
	case "hmset", "hsetnx", "hsetex":
		rule.stored = named("hset")
	case "hgetdel":
		rule.stored = named("hdel")
	case "hexpire", "hpexpire", "hexpireat", "hpexpireat": // with a time that has passed
		rule.stored = named("hdel")
	case "hgetex": // likewise
		rule.stored = []Event{eventHexpired}
	case "smove":
		rule.stored = named("sadd")
	case "geoadd":
		rule.stored = named("zadd")
	case "georadius", "georadiusbymember":
		rule.stored = named("georadiusstore")
	case "bf.madd", "bf.insert":
		rule.stored = named("bf.add")
	case "pfcount", "xack", "xreadgroup", "xclaim", "xautoclaim":
	default:
		rule.stored = named(strings.ReplaceAll(cmd.Name, "|", "-"))
	}
	rule.reads = missRuleOf(cmd)
	return rule
}

// missRuleOf picks the commands that only read, and those that Redis has read their sources.
func missRuleOf(cmd *Command) func(args [][]byte) bool {
	always := func([][]byte) bool { return true }
	switch cmd.parentWord() {
	case "object", "memory", "tier":
		return nil
	case "set":
		return setReads
	case "bitfield":
		return func(args [][]byte) bool {
			access, _ := varyBitfield(args)
			return access == engine.Read
		}
	case "getset", "getdel", "getex", "hgetex", "copy", "sort", "bitop", "pfmerge", "georadius", "georadiusbymember",
		"xack", "xreadgroup", "xclaim", "xautoclaim":
		return always
	}
	if cmd.Flags&ReadOnly != 0 || cmd.Name != "restore" && strings.HasSuffix(cmd.Name, "store") {
		return always
	}
	return nil
}

// An announcement is an event, or the lack of one, for the change at an index.
type announcement struct {
	change int
	event  Event
}

// announceAs follows a store, and gives its events in place of the rule's. Calls add up.
func (c *Call) announceAs(events ...Event) {
	latest := len(c.Session.Changes()) - 1
	if latest < 0 {
		return
	}
	c.announced = append(c.announced, announcement{change: latest})
	for _, event := range events {
		c.announced = append(c.announced, announcement{latest, event})
	}
}

// EachEvent turns the changes that Host.Changed was given into notifications, in Redis's order.
func (c *Call) EachEvent(changes []engine.Change, notify func(Event, engine.Change)) {
	rule, announced := &c.Last.events, c.announced
	reads := rule.reads != nil && rule.reads(c.Args)
	for i, change := range changes {
		kind, events := change.Kind, rule.stored
		if kind == engine.Created || kind == engine.Updated && rule.renews {
			notify(eventNew, change)
		}
		for ; len(announced) > 0 && announced[0].change == i; announced = announced[1:] {
			if events = nil; announced[0].event.Name != "" && kind != engine.Missed {
				notify(announced[0].event, change)
			}
		}
		switch {
		case kind == engine.Flushed || kind == engine.Swapped:
		case kind == engine.Missed:
			if reads {
				notify(eventMiss, change)
			}
		case rule.departure.Name != "":
			if kind == engine.Emptied && i > 0 {
				notify(rule.departure, change)
				notify(rule.stored[0], changes[i-1])
			}
		case kind == engine.Deleted:
			notify(eventDel, change)
		default:
			for _, event := range events {
				notify(event, change)
			}
			if kind == engine.Emptied {
				notify(eventDel, change)
			}
		}
	}
}

// ExpiryEvent gives the notification for what engine.Options.Expired reports.
func ExpiryEvent(kind engine.ChangeKind) Event {
	switch kind {
	case engine.Expired:
		return eventExpired
	case engine.FieldsExpired:
		return eventHexpired
	}
	return eventDel
}
