package command

import (
	"reflect"
	"regexp"
	"strings"
)

// An argument is a node of the tree from which redis-cli draws its hints.
type argument struct {
	name  string
	kind  string // key, integer, string, pure-token, oneof or block
	token string // the keyword that comes first, if any

	optional, multiple bool
	spec               int // of a key: its place among the key specs

	parts []argument // of a oneof or a block
}

var syntaxWord = regexp.MustCompile(`[][<>|]|[^][<>| ]+`)

// parseSyntax turns a Command.Syntax into its arguments.
func parseSyntax(syntax string) []argument {
	if syntax == "" {
		return nil
	}
	p := syntaxParser{syntaxWord.FindAllString(syntax, -1)}
	whole := p.choice()
	if whole.kind == "block" && whole.token == "" && !whole.optional && !whole.multiple {
		return whole.parts
	}
	return []argument{whole}
}

// arguments returns the row's arguments, with each key tied to its spec.
func (cmd *Command) arguments() []argument {
	arguments := parseSyntax(cmd.Syntax)
	keys, lastSpec := appendKeys(nil, arguments), len(cmd.keySpecs())-1
	for i, key := range keys {
		switch {
		case lastSpec < 0:
			key.kind = "string"
		case i > 0 && i == len(keys)-1: // SORT has a spec for patterns before it
			key.spec = lastSpec
		default:
			key.spec = min(i, lastSpec)
		}
	}
	return arguments
}

func appendKeys(keys []*argument, arguments []argument) []*argument {
	for i := range arguments {
		if arguments[i].kind == "key" {
			keys = append(keys, &arguments[i])
		}
		keys = appendKeys(keys, arguments[i].parts)
	}
	return keys
}

type syntaxParser struct{ words []string }

// next takes a word; at the end it is empty.
func (p *syntaxParser) next() (word string) {
	if len(p.words) > 0 {
		word, p.words = p.words[0], p.words[1:]
	}
	return word
}

// choice reads alternatives up to and including their closing bracket.
func (p *syntaxParser) choice() argument {
	var alternatives []argument
	for more := true; more; {
		var a argument
		a, more = p.sequence()
		alternatives = append(alternatives, a)
	}
	return compound("oneof", "-or-", alternatives)
}

// sequence reads one alternative, and reports whether another follows.
func (p *syntaxParser) sequence() (whole argument, more bool) {
	var items []argument
	for repeats := false; ; {
		switch word := p.next(); word {
		case "", "]", ">", "|":
			whole = block(items)
			whole.multiple = whole.multiple || repeats
			return whole, word == "|"
		case "...":
			repeats = true
		case "<":
			items = append(items, p.choice())
		case "[":
			items = appendOptional(items, p.choice())
		default:
			items = append(items, leaf(word))
		}
	}
}

// appendOptional folds "a b [a b ...]" into one argument that repeats.
func appendOptional(items []argument, a argument) []argument {
	for start := range items {
		repeated := block(items[start:])
		if repeated.multiple = true; reflect.DeepEqual(repeated, a) {
			return append(items[:start], a)
		}
	}
	a.optional = true
	return append(items, a)
}

func leaf(word string) argument {
	switch {
	case word == strings.ToUpper(word):
		return argument{name: strings.ToLower(word), kind: "pure-token", token: word}
	case word == "numkeys":
		return argument{name: word, kind: "integer"}
	case strings.Contains(word, "key"), word == "source", word == "destination":
		return argument{name: word, kind: "key"}
	}
	return argument{name: word, kind: "string"}
}

// block joins a sequence. A keyword and its value make a single argument.
func block(items []argument) argument {
	if len(items) == 2 && items[0].kind == "pure-token" && !items[0].optional && items[1].token == "" && !items[1].optional {
		value := items[1]
		value.token = items[0].token
		return value
	}
	return compound("block", "-", items)
}

func compound(kind, separator string, parts []argument) argument {
	if len(parts) == 1 {
		return parts[0]
	}
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = part.name
	}
	return argument{name: strings.Join(names, separator), kind: kind, parts: parts}
}
