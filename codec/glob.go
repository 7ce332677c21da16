package codec

// maxStars is Redis's limit: a pattern with more stars inside it matches nothing.
const maxStars = 1000

// Match reports whether s matches a Redis glob pattern: *, ?, [a-z], [^a] and
// backslash escapes. foldCase ignores ASCII case. Every pattern is valid, and
// the time is at most proportional to len(pattern) * len(s).
func Match(pattern, s []byte, foldCase bool) bool {
	if len(s) == 0 {
		// In Redis a lone star finds the empty key, but "**" does not.
		return len(pattern) == 0 || string(pattern) == "*"
	}
	// Only the latest star is ever retried: whatever an earlier one could
	// swallow instead, the latest can too.
	var p, i, stars int
	afterStar, swallowedTo := -1, 0
	for i < len(s) {
		if p < len(pattern) {
			if pattern[p] == '*' {
				if p = skipStars(pattern, p); p == len(pattern) {
					return true
				}
				if stars++; stars > maxStars {
					return false
				}
				afterStar, swallowedTo = p, i
				continue
			}
			if width, ok := matchByte(pattern[p:], s[i], foldCase); ok {
				p, i = p+width, i+1
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		swallowedTo++
		p, i = afterStar, swallowedTo
	}
	return skipStars(pattern, p) == len(pattern)
}

func skipStars(pattern []byte, p int) int {
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p
}

// matchByte tests c against the first element of pattern, and returns that
// element's width.
func matchByte(pattern []byte, c byte, foldCase bool) (width int, ok bool) {
	switch {
	case pattern[0] == '?':
		return 1, true
	case pattern[0] == '[':
		return matchClass(pattern, c, foldCase)
	case pattern[0] == '\\' && len(pattern) > 1:
		return 2, fold(pattern[1], foldCase) == fold(c, foldCase)
	}
	return 1, fold(pattern[0], foldCase) == fold(c, foldCase)
}

// matchClass is matchByte for a bracket. One that is never closed runs to the
// end of the pattern.
func matchClass(pattern []byte, c byte, foldCase bool) (width int, ok bool) {
	rest := pattern[1:]
	negated := len(rest) > 0 && rest[0] == '^'
	if negated {
		rest = rest[1:]
	}
	folded := fold(c, foldCase)
	for len(rest) > 0 {
		switch {
		case rest[0] == '\\' && len(rest) > 1:
			ok = ok || rest[1] == c
			rest = rest[2:]
		case rest[0] == ']':
			return len(pattern) - len(rest) + 1, ok != negated
		case len(rest) > 2 && rest[1] == '-':
			low, high := min(rest[0], rest[2]), max(rest[0], rest[2])
			ok = ok || fold(low, foldCase) <= folded && folded <= fold(high, foldCase)
			rest = rest[3:]
		default:
			ok = ok || fold(rest[0], foldCase) == folded
			rest = rest[1:]
		}
	}
	return len(pattern), ok != negated
}

func fold(c byte, foldCase bool) byte {
	if foldCase && 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
