package compiler

import (
	"io"
	"strings"

	"github.com/yuin/gopher-lua/parse"
)

// The parser's stack has no limit, and takes 256 bytes for each token that waits on it.
const (
	maxBrackets = 1000
	maxWaiting  = 2 * maxDepth
)

// screen goes over the tokens before the parser does. It refuses nesting that would fill the
// parser's stack, and blanks form feeds and vertical tabs, which the scanner does not know as
// white space. It leaves other faults to the parser.
func (u *unit) screen(source string) string {
	if len(source) < maxWaiting && !strings.ContainsAny(source, "\f\v") {
		return source
	}
	input := &trickle{text: []byte(source)}
	scanner, state := parse.NewScanner(input, u.name), new(parse.Lexer)
	// For each open bracket or block, about how many tokens were waiting once it had opened.
	waiting, open := 0, []int{0}
	for waiting <= maxWaiting && len(open) <= maxBrackets {
		token, err := scanner.Scan(state)
		if err != nil && token.Type == 0 && strings.IndexByte("\f\v", input.text[input.read-1]) >= 0 {
			input.text[input.read-1] = ' '
			continue
		}
		if err != nil || token.Type == parse.EOF {
			return string(input.text)
		}
		switch last := len(open) - 1; token.Type {
		case parse.TIdent, parse.TNumber, parse.TString, '.', ':':
		case '(', '{', '[', parse.TDo, parse.TIf, parse.TFunction, parse.TRepeat:
			waiting++
			open = append(open, waiting)
		case ')', '}', ']', parse.TEnd:
			waiting, open = open[last]-1, open[:max(last, 1)]
		case parse.TUntil:
			open = open[:max(last, 1)]
			waiting = open[len(open)-1]
		case ',', ';', '=', parse.TLocal, parse.TThen, parse.TWhile, parse.TFor:
			waiting = open[last]
		default:
			waiting++
		}
	}
	u.line = scanner.Pos.Line
	u.fail("chunk has too many syntax levels")
	return ""
}

// trickle gives one byte at a time, so that it can tell where a buffered scanner is.
type trickle struct {
	text []byte
	read int
}

func (t *trickle) Read(p []byte) (int, error) {
	if t.read == len(t.text) {
		return 0, io.EOF
	}
	p[0] = t.text[t.read]
	t.read++
	return 1, nil
}
