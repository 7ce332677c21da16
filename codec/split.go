package codec

import (
	"encoding/hex"
	"errors"
	"strings"
)

// SplitArgs splits an inline command or a line of a config file by Redis's
// quoting rules. Unquoted arguments are slices of line.
func SplitArgs(line []byte) ([][]byte, error) {
	args, ok := appendSplit(nil, line)
	if !ok {
		return nil, errors.New("unbalanced quotes")
	}
	return args, nil
}

func appendSplit(args [][]byte, line []byte) (out [][]byte, ok bool) {
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return args, true
		}
		end := 0
		for end < len(line) && strings.IndexByte(" \t\r\n\"'", line[end]) < 0 {
			end++
		}
		// The clipped capacity makes appendQuoted copy, leaving line as it is.
		arg := line[:end:end]
		line = line[end:]
		if len(line) > 0 && (line[0] == '"' || line[0] == '\'') {
			if arg, line, ok = appendQuoted(arg, line); !ok {
				return nil, false
			}
		}
		args = append(args, arg[:len(arg):len(arg)])
	}
}

// appendQuoted decodes the quoted text that line starts with. The closing
// quote must end the argument.
func appendQuoted(arg, line []byte) (out, rest []byte, ok bool) {
	quote := line[0]
	for rest = line[1:]; len(rest) > 0; {
		c, width := rest[0], 1
		switch {
		case c == quote:
			return arg, rest[1:], len(rest) == 1 || isSpace(rest[1])
		case c != '\\' || len(rest) == 1:
		case quote == '"':
			c, width = unescape(rest)
		case rest[1] == '\'':
			c, width = '\'', 2
		}
		arg, rest = append(arg, c), rest[width:]
	}
	return nil, nil, false
}

// unescape decodes the backslash sequence that text starts with.
func unescape(text []byte) (c byte, width int) {
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }
