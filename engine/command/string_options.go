package command

// stringOption is a set of the options of SET and GETEX.
type stringOption uint8

const (
	optionNX stringOption = 1 << iota
	optionXX
	optionGet
	optionKeepTTL
	optionPersist
	optionDeadline // EX, PX, EXAT or PXAT

	needsOldValue = optionNX | optionXX | optionGet | optionKeepTTL
	setOptions    = needsOldValue | optionDeadline
)

type stringOptions struct {
	given    stringOption
	deadline []byte // with optionDeadline: the time, not yet parsed
	clock    clock
}

func (o *stringOptions) has(anyOf stringOption) bool { return o.given&anyOf != 0 }

// parseStringOptions lets an option be repeated, as Redis does; the last time counts.
func parseStringOptions(args [][]byte, allowed stringOption) (o stringOptions, err error) {
	for i := 0; i < len(args); i++ {
		var option, excludes stringOption
		switch arg := args[i]; {
		case is(arg, "nx"):
			option, excludes = optionNX, optionXX
		case is(arg, "xx"):
			option, excludes = optionXX, optionNX
		case is(arg, "get"):
			option = optionGet
		case is(arg, "keepttl"):
			option, excludes = optionKeepTTL, optionDeadline
		case is(arg, "persist"):
			option, excludes = optionPersist, optionDeadline
		default:
			clock, ok := clockOption(arg)
			if i++; !ok || i == len(args) || o.has(optionDeadline) && clock != o.clock {
				return o, ErrSyntax
			}
			option, excludes = optionDeadline, optionKeepTTL|optionPersist
			o.deadline, o.clock = args[i], clock
		}
		if option&allowed == 0 || o.has(excludes) {
			return o, ErrSyntax
		}
		o.given |= option
	}
	return o, nil
}

func clockOption(arg []byte) (clock, bool) {
	switch {
	case is(arg, "ex"):
		return inSeconds, true
	case is(arg, "px"):
		return inMilliseconds, true
	case is(arg, "exat"):
		return atSeconds, true
	case is(arg, "pxat"):
		return atMilliseconds, true
	}
	return clock{}, false
}
