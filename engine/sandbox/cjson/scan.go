package cjson

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

type token uint8

const (
	tokenObject token = iota
	tokenObjectEnd
	tokenArray
	tokenArrayEnd
	tokenColon
	tokenComma
	tokenString
	tokenNumber
	tokenBoolean
	tokenNull
	tokenEnd
	tokenFault

	punctuation = "{}[]:," // the first tokens, in order
)

// String returns the token's name in error messages.
func (t token) String() string {
	return [...]string{
		"T_OBJ_BEGIN", "T_OBJ_END", "T_ARR_BEGIN", "T_ARR_END", "T_COLON", "T_COMMA",
		"T_STRING", "T_NUMBER", "T_BOOLEAN", "T_NULL", "T_END", "T_ERROR",
	}[t]
}

// scanner splits a text that has no zero byte into tokens.
type scanner struct {
	L       *lua.LState
	text    string
	pos     int
	lenient bool // accepts +1, 01, 0x1, inf and nan

	token  token
	start  int        // of the token, or of what is wrong in it
	scalar lua.LValue // of a string, number, boolean or null
	fault  string     // of tokenFault
}

// at reads zero past the end.
func at(s string, i int) byte {
	if i < len(s) {
		return s[i]
	}
	return 0
}

func (s *scanner) next() {
	c := at(s.text, s.pos)
	for c == ' ' || c == '\n' || c == '\t' || c == '\r' {
		s.pos++
		c = at(s.text, s.pos)
	}
	s.start = s.pos
	switch rest := s.text[s.pos:]; {
	case c == '"':
		s.scanString()
	case c == ',' || c == ':' || c == '{' || c == '}' || c == '[' || c == ']':
		s.accept(token(strings.IndexByte(punctuation, c)), nil, 1)
	case c == '-' || isDigit(c):
		s.scanNumber(rest)
	case c == 0:
		s.token = tokenEnd
	case strings.HasPrefix(rest, "true"):
		s.accept(tokenBoolean, lua.LTrue, len("true"))
	case strings.HasPrefix(rest, "false"):
		s.accept(tokenBoolean, lua.LFalse, len("false"))
	case strings.HasPrefix(rest, "null"):
		s.accept(tokenNull, null{}, len("null"))
	case s.lenient && beyondJSON(rest):
		s.scanNumber(rest)
	default:
		s.reject("invalid token", s.pos)
	}
}

func (s *scanner) accept(kind token, scalar lua.LValue, length int) {
	s.token, s.scalar = kind, scalar
	s.pos += length
}

func (s *scanner) reject(fault string, pos int) { s.token, s.fault, s.start = tokenFault, fault, pos }

func (s *scanner) scanNumber(rest string) {
	length := numberLength(rest)
	number, _, _ := strings.Cut(rest[:length], "(") // of nan(...)
	n, ok := luart.ParseNumber(number)
	if !ok || !s.lenient && beyondJSON(rest) {
		s.reject("invalid number", s.pos)
		return
	}
	s.accept(tokenNumber, luart.Number(n), length)
}

// scanString makes a slice of the text where it can: if there are no escapes.
func (s *scanner) scanString() {
	var short [luart.ShortText]byte
	out := short[:0]
	for copied, i := s.pos+1, s.pos+1; i < len(s.text); {
		switch s.text[i] {
		case '"':
			if len(out) == 0 {
				s.accept(tokenString, lua.LString(s.text[copied:i]), i+1-s.pos)
			} else {
				s.accept(tokenString, luart.Text(s.L, luart.Append(s.L, out, s.text[copied:i])), i+1-s.pos)
			}
			return
		case '\\':
			r, length, fault := unescape(s.text[i:])
			if fault != "" {
				s.reject(fault, i)
				return
			}
			out = utf8.AppendRune(append(luart.Grow(s.L, out, i-copied+utf8.UTFMax), s.text[copied:i]...), r)
			i += length
			copied = i
		default:
			i++
		}
	}
	s.reject("unexpected end of string", len(s.text))
}

// unescape reads the escape that s starts with.
func unescape(s string) (r rune, length int, fault string) {
	const unit = len(`\u0000`)
	if i := strings.IndexByte(escapeLetters, at(s, 1)); i >= 0 {
		return rune(escapedBytes[i]), 2, ""
	}
	if at(s, 1) != 'u' {
		return 0, 0, "invalid escape code"
	}
	codeUnit := func(s string) rune {
		if len(s) >= unit && strings.HasPrefix(s, `\u`) {
			if n, err := strconv.ParseUint(s[2:unit], 16, 16); err == nil {
				return rune(n)
			}
		}
		return -1
	}
	r = codeUnit(s)
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, codeUnit(s[unit:])); r != utf8.RuneError {
			return r, 2 * unit, ""
		}
	} else if r >= 0 {
		return r, unit, ""
	}
	return 0, 0, "invalid unicode escape code"
}
