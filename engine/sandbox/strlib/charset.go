package strlib

// charset is a set of bytes.
type charset [4]uint64

func (s *charset) has(c byte) bool { return s[c>>6]>>(c&63)&1 != 0 }

func (s *charset) addRange(first, last byte) {
	for c := int(first); c <= int(last); c++ {
		s[c>>6] |= 1 << (c & 63)
	}
}

func (s *charset) invert() {
	for i := range s {
		s[i] = ^s[i]
	}
}

// addEscape adds what %c stands for: a class, its complement, or c itself.
func (s *charset) addEscape(c byte) {
	ranges := classRanges(c)
	if ranges == "" {
		s.addRange(c, c)
		return
	}
	var class charset
	for ; ranges != ""; ranges = ranges[2:] {
		class.addRange(ranges[0], ranges[1])
	}
	if c < 'a' {
		class.invert()
	}
	for i := range s {
		s[i] |= class[i]
	}
}

// classRanges returns the first and last byte of each range of a class in the
// C locale, or "" if the letter names none.
func classRanges(letter byte) string {
	switch toLower(letter) {
	case 'a':
		return "azAZ"
	case 'c':
		return "\x00\x1f\x7f\x7f"
	case 'd':
		return "09"
	case 'l':
		return "az"
	case 'p':
		return "!/:@[`{~"
	case 's':
		return "\t\r  "
	case 'u':
		return "AZ"
	case 'w':
		return "azAZ09"
	case 'x':
		return "afAF09"
	case 'z':
		return "\x00\x00"
	}
	return ""
}

// parseBrackets reads the set that p starts with, from [ to ].
func parseBrackets(p string) (set charset, rest string, ok bool) {
	first := 1
	negated := len(p) > 1 && p[1] == '^'
	if negated {
		first++
	}
	end := first
	for ; end < len(p) && (end == first || p[end] != ']'); end++ {
		if p[end] == '%' {
			end++
		}
	}
	if end >= len(p) {
		return set, "", false
	}
	for i := first; i < end; i++ {
		switch {
		case p[i] == '%':
			i++
			set.addEscape(p[i])
		case i+2 < end && p[i+1] == '-':
			set.addRange(p[i], p[i+2])
			i += 2
		default:
			set.addRange(p[i], p[i])
		}
	}
	if negated {
		set.invert()
	}
	return set, p[end+1:], true
}

func isDigit(c byte) bool { return c-'0' < 10 }

func toLower(c byte) byte {
	if c-'A' < 26 {
		return c + ('a' - 'A')
	}
	return c
}

func toUpper(c byte) byte {
	if c-'a' < 26 {
		return c - ('a' - 'A')
	}
	return c
}
