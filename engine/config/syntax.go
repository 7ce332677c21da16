package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"terrace/codec"
)

const (
	maxFileSize = 16 << 20
	commandLine = "command line"
)

// A directive is one line of a config file, or one flag with its values.
type directive struct {
	where string // the file and line, or commandLine
	text  string
	name  string // in lower case; empty for a comment or a blank line
	args  []string
}

// A lone CR ends a line too: otherwise a comment would swallow the settings after it.
var linePattern = regexp.MustCompile(`[^\r\n]*(\r\n?|\n)|[^\r\n]+`)

// readLines returns the lines of a config file, each with its line ending.
func readLines(r io.Reader) ([]string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return nil, err
	case bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("it holds NUL bytes: save it as UTF-8 text")
	case len(data) > maxFileSize:
		return nil, fmt.Errorf("it is larger than %d MiB", maxFileSize>>20)
	}
	return linePattern.FindAllString(string(data), -1), nil
}

func parseLine(where, line string) (directive, error) {
	d := directive{where: where, text: strings.TrimSpace(line)}
	if d.text == "" || d.text[0] == '#' {
		return d, nil
	}
	words, err := codec.SplitArgs([]byte(line))
	if err != nil {
		return d, d.fail(redisError("Unbalanced quotes in configuration line"))
	}
	if len(words[0]) == 0 {
		return d, d.fail(errUnknown)
	}
	d.name = strings.ToLower(string(words[0]))
	for _, word := range words[1:] {
		d.args = append(d.args, string(word))
	}
	return d, nil
}

// arguments is a command line: [config-file] [--name value ...], with a "-"
// first or last for standard input.
type arguments struct {
	file  string
	stdin bool
	flags []directive
}

func parseArguments(args []string) (arguments, error) {
	var parsed arguments
	for i, arg := range args {
		var last *directive
		if n := len(parsed.flags); n > 0 {
			last = &parsed.flags[n-1]
		}
		// A flag's first value may look like a flag. Only --save needs no value.
		needsValue := last != nil && len(last.args) == 0 && last.name != "save"
		switch {
		case !needsValue && arg == "-" && (i == 0 || i == len(args)-1):
			parsed.stdin = true
		case !needsValue && strings.HasPrefix(arg, "--"):
			flag, err := parseFlag(arg[2:])
			if err != nil {
				return parsed, err
			}
			parsed.flags = append(parsed.flags, flag)
		case last != nil:
			last.args = append(last.args, arg)
			last.text += " " + quote(arg)
		case i == 0 && arg != "" && arg[0] != '-':
			parsed.file = arg
		default:
			return parsed, directive{where: commandLine, text: arg}.fail(errors.New("expected [config-file] [--name value ...]"))
		}
	}
	return parsed, nil
}

// parseFlag reads "name", "name value" or "name=value".
func parseFlag(text string) (directive, error) {
	if name, value, found := strings.Cut(text, "="); found && !strings.ContainsAny(name, " \t") {
		text = name + " " + quote(value)
	}
	d, err := parseLine(commandLine, text)
	if err == nil && d.name == "" {
		err = d.fail(errUnknown)
	}
	return d, err
}

// quote writes text as one argument that stays on one line.
func quote(text string) string {
	plain := text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"'\#`, r)
	})
	if plain {
		return text
	}
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c > '~':
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}

func quoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}
