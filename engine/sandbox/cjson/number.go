package cjson

import "strings"

func isDigit(c byte) bool { return c-'0' < 10 }

func isLetter(c byte) bool { return c|0x20-'a' < 26 }

func isHexDigit(c byte) bool { return isDigit(c) || c|0x20-'a' < 6 }

func hasWord(s, word string) bool {
	return len(s) >= len(word) && strings.EqualFold(s[:len(word)], word)
}

// beyondJSON reports whether s starts like a number that only C reads.
func beyondJSON(s string) bool {
	if at(s, 0) == '+' {
		return true
	}
	s = strings.TrimPrefix(s, "-")
	if at(s, 0) == '0' {
		return at(s, 1)|0x20 == 'x' || isDigit(at(s, 1))
	}
	return hasWord(s, "inf") || hasWord(s, "nan")
}

// numberLength returns how much of s C's strtod would read.
func numberLength(s string) int {
	sign := signLength(s, 0)
	switch s = s[sign:]; {
	case at(s, 0) == '0' && at(s, 1)|0x20 == 'x':
		if n := floatLength(s[2:], isHexDigit, 'p'); n > 0 {
			return sign + 2 + n
		}
	case !isLetter(at(s, 0)):
	case hasWord(s, "infinity"):
		return sign + len("infinity")
	case hasWord(s, "inf"):
		return sign + len("inf")
	case hasWord(s, "nan"):
		end := skip(s, len("nan("), func(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' })
		if at(s, len("nan")) == '(' && at(s, end) == ')' {
			return sign + end + 1
		}
		return sign + len("nan")
	}
	if n := floatLength(s, isDigit, 'e'); n > 0 {
		return sign + n
	}
	return 0
}

// floatLength measures digits with a point and an exponent, both optional.
func floatLength(s string, digit func(byte) bool, exponent byte) int {
	end := skip(s, 0, digit)
	if at(s, end) == '.' && (end > 0 || digit(at(s, 1))) {
		end = skip(s, end+1, digit)
	}
	if end > 0 && at(s, end)|0x20 == exponent {
		if first := end + 1 + signLength(s, end+1); isDigit(at(s, first)) {
			return skip(s, first, isDigit)
		}
	}
	return end
}

func signLength(s string, i int) int {
	if c := at(s, i); c == '-' || c == '+' {
		return 1
	}
	return 0
}

func skip(s string, i int, in func(byte) bool) int {
	for in(at(s, i)) {
		i++
	}
	return i
}
