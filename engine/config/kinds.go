package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"terrace/codec"
)

// A kind is the type of a setting's value. Values are kept as canonical text,
// the form in which CONFIG GET reports them.
type kind struct {
	parse func(text string) (string, error)
	// list is set if the value is several words.
	list bool
	// merge, if set, combines the value so far with a parsed one, which otherwise replaces it.
	merge func(old, parsed string) string
	// format, if set, gives the arguments of each line that a config file needs for the value.
	format func(value string) []string
}

// update returns the value after text has been given for a setting that held old.
func (k kind) update(old, text string) (string, error) {
	value, err := k.parse(text)
	if err != nil || k.merge == nil {
		return value, err
	}
	return k.merge(old, value), nil
}

// write returns the arguments of the lines that set value, whatever came before them.
func (k kind) write(value string) []string {
	switch {
	case k.format != nil:
		return k.format(value)
	case k.list && value != "":
		return []string{quoteAll(strings.Fields(value))}
	}
	return []string{quote(value)}
}

// redisError is an error in Redis's words, which ignore Go's conventions.
type redisError string

func (e redisError) Error() string { return string(e) }

var errArguments = errors.New("wrong number of arguments")

var (
	anyText = kind{parse: func(text string) (string, error) { return text, nil }}

	anyInteger = integer(math.MinInt32, math.MaxInt32)
	count      = integer(0, math.MaxInt32)
	positive   = integer(1, math.MaxInt32)
	largeCount = integer(0, math.MaxInt64)
	portNumber = integer(0, 65535)
)

var yesNo = kind{parse: func(text string) (string, error) {
	if text = strings.ToLower(text); text != "yes" && text != "no" {
		return "", errors.New("argument must be 'yes' or 'no'")
	}
	return text, nil
}}

func oneOf(choices string) kind {
	names := strings.Fields(choices)
	return kind{parse: func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(names, text) {
			return "", errors.New("argument(s) must be one of the following: " + strings.Join(names, ", "))
		}
		return text, nil
	}}
}

func listOf(item kind) kind {
	return kind{list: true, parse: func(text string) (_ string, err error) {
		words := strings.Fields(text)
		for i := range words {
			if words[i], err = item.parse(words[i]); err != nil {
				return "", err
			}
		}
		return strings.Join(words, " "), nil
	}}
}

func integer(least, most int64) kind {
	return kind{parse: func(text string) (string, error) {
		n, ok := codec.ParseInt([]byte(text))
		if !ok {
			return "", errors.New("argument couldn't be parsed into an integer")
		}
		return within(n, least, most)
	}}
}

func within(n, least, most int64) (string, error) {
	if n < least || n > most {
		return "", fmt.Errorf("argument must be between %d and %d inclusive", least, most)
	}
	return strconv.FormatInt(n, 10), nil
}

// hertz clamps where other kinds refuse, as Redis does.
var hertz = kind{parse: func(text string) (string, error) {
	value, err := count.parse(text)
	n, _ := strconv.Atoi(value)
	return strconv.Itoa(min(max(n, 1), 500)), err
}}

var permissions = kind{parse: func(text string) (string, error) {
	mode, err := strconv.ParseInt(text, 8, 64)
	if err != nil {
		return "", errors.New("argument couldn't be parsed as an octal number")
	}
	if mode < 0 || mode > 0o777 {
		return "", errors.New("argument must be between 0 and 777 inclusive")
	}
	return strconv.FormatInt(mode, 8), nil
}}

var units = map[string]int64{"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}

func parseSize(text string) (int64, bool) {
	suffix := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(text[:len(text)-len(suffix)], 10, 64)
	unit, known := units[strings.ToLower(suffix)]
	if err != nil || !known || n > math.MaxInt64/unit {
		return 0, false
	}
	return n * unit, true
}

// withUnit writes a number of bytes in the largest binary unit that divides it.
func withUnit(value string) string {
	n, _ := parseSize(value)
	for _, unit := range []string{"gb", "mb", "kb"} {
		if n > 0 && n%units[unit] == 0 {
			return strconv.FormatInt(n/units[unit], 10) + unit
		}
	}
	return value
}

// size is a number of bytes, with an optional unit. If least is -1, that value is allowed too.
func size(least int64) kind {
	return kind{
		parse: func(text string) (string, error) {
			if least == -1 && text == "-1" {
				return text, nil
			}
			n, ok := parseSize(text)
			if !ok {
				return "", errors.New("argument must be a memory value")
			}
			return within(n, least, math.MaxInt64)
		},
		format: func(value string) []string { return []string{withUnit(value)} },
	}
}

var memoryBudget = kind{format: size(0).format, parse: func(text string) (string, error) {
	if n, ok := parseSize(text); ok && n > 0 && n < minMemory {
		return "", fmt.Errorf("argument must be at least %dmb, or 0 for half of the machine's memory", minMemory>>20)
	}
	return size(0).parse(text)
}}

var sizeOrPercent = kind{format: size(0).format, parse: func(text string) (string, error) {
	if n, ok := parseSize(text); ok {
		return strconv.FormatInt(n, 10), nil
	}
	digits, isPercent := strings.CutSuffix(text, "%")
	switch n, ok := codec.ParseInt([]byte(digits)); {
	case !isPercent || !ok || n < 0:
		return "", errors.New("argument must be a memory or percent value")
	case n > 100:
		return "", errors.New("percentage argument must be less or equal to 100")
	case n == 0:
		return "0", nil
	}
	return text, nil
}}

var percentile = kind{parse: func(text string) (string, error) {
	p, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(p) {
		return "", redisError("Invalid latency-tracking-info-percentiles parameters")
	}
	if p < 0 || p > 100 {
		return "", errors.New("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
	}
	return strconv.FormatFloat(p, 'f', -1, 64), nil
}}

var folder = kind{parse: func(text string) (string, error) {
	if text == "" {
		return "", errors.New("dir can't be empty")
	}
	return text, nil
}}

func baseName(name, noun string) kind {
	return kind{parse: func(text string) (string, error) {
		switch {
		case text == "":
			return "", fmt.Errorf("%s can't be empty", name)
		case text == "." || text == ".." || strings.ContainsAny(text, `/\`):
			return "", fmt.Errorf("%s can't be a path, just a %s", name, noun)
		}
		return text, nil
	}}
}

var addresses = kind{list: true, parse: func(text string) (string, error) {
	words := strings.Fields(text)
	switch {
	case len(words) > 16:
		return "", redisError("Too many bind addresses specified.")
	case strings.ContainsAny(text, "#,") || slices.Contains(words, "-"):
		return "", errors.New("argument must be addresses separated by spaces")
	}
	return strings.Join(words, " "), nil
}}

// primary is the host and port of replicaof. It is empty for "no one".
var primary = kind{
	list: true,
	parse: func(text string) (string, error) {
		words := strings.Fields(text)
		value := strings.Join(words, " ")
		switch {
		case len(words) != 2:
			return "", errArguments
		case strings.EqualFold(value, "no one"):
			return "", nil
		}
		return value, nil
	},
	format: func(value string) []string {
		if value == "" {
			return []string{"no one"}
		}
		return []string{quoteAll(strings.Fields(value))}
	},
}

// savePoints add up from line to line, until an empty one clears them.
var savePoints = kind{
	list: true,
	parse: func(text string) (string, error) {
		value, err := listOf(largeCount).parse(text)
		if err != nil || len(strings.Fields(value))%2 != 0 {
			return "", redisError("Invalid save parameters")
		}
		return value, nil
	},
	merge: func(old, parsed string) string {
		if old == "" || parsed == "" {
			return parsed
		}
		return old + " " + parsed
	},
	format: func(value string) []string {
		if value == "" {
			return []string{`""`}
		}
		return []string{`""`, value}
	},
}

// usualEventClasses are those that "A" stands for.
const usualEventClasses = "g$lshzxetd"

// ExpandEventClasses gives a value of notify-keyspace-events without the shorthand "A".
func ExpandEventClasses(text string) string { return strings.ReplaceAll(text, "A", usualEventClasses) }

var eventClasses = kind{parse: func(text string) (string, error) {
	const classes = "Ag$lshzxeKEtmdn"
	if strings.Trim(text, classes) != "" {
		return "", redisError("Invalid event class character. Use '" + classes + "'.")
	}
	text = ExpandEventClasses(text)
	ordered := slices.DeleteFunc([]rune(usualEventClasses+"nKEm"), func(class rune) bool { return !strings.ContainsRune(text, class) })
	return strings.Replace(string(ordered), usualEventClasses, "A", 1), nil
}}

// outputLimits is four words for each class of client: its name and an
// OutputLimit. A class that is not named keeps its limits.
var outputLimits = kind{
	list: true,
	parse: func(text string) (string, error) {
		words := strings.Fields(strings.ToLower(text))
		if len(words)%4 != 0 {
			return "", redisError("Wrong number of arguments in buffer limit configuration.")
		}
		var parsed []string
		for group := range slices.Chunk(words, 4) {
			class := group[0]
			if class == "replica" {
				class = "slave"
			}
			if class != "normal" && class != "slave" && class != "pubsub" {
				return "", redisError("Invalid client class specified in buffer limit configuration.")
			}
			limit, ok := parseOutputLimit(group[1:])
			if !ok {
				return "", redisError("Error in hard, soft or soft_seconds setting in buffer limit configuration.")
			}
			parsed = append(parsed, fmt.Sprintf("%s %d %d %d", class, limit.Hard, limit.Soft, limit.SoftSeconds))
		}
		return strings.Join(parsed, " "), nil
	},
	merge: func(old, parsed string) string {
		words := strings.Fields(old)
		for group := range slices.Chunk(strings.Fields(parsed), 4) {
			copy(words[slices.Index(words, group[0]):], group)
		}
		return strings.Join(words, " ")
	},
	format: func(value string) (lines []string) {
		for group := range slices.Chunk(strings.Fields(value), 4) {
			lines = append(lines, strings.Join([]string{group[0], withUnit(group[1]), withUnit(group[2]), group[3]}, " "))
		}
		return lines
	},
}

func parseOutputLimit(words []string) (OutputLimit, bool) {
	hard, hardOK := parseSize(words[0])
	soft, softOK := parseSize(words[1])
	seconds, err := strconv.ParseUint(words[2], 10, 31)
	return OutputLimit{Hard: hard, Soft: soft, SoftSeconds: int(seconds)}, hardOK && softOK && err == nil
}
