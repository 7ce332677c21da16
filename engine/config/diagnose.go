package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const errUnknown = redisError("Bad directive or wrong number of arguments")

// keywords are the directives that are not settings. The arguments of those
// marked true may hold a secret.
var keywords = map[string]bool{"include": false, "rename-command": true, "user": true, "loadmodule": true, "sentinel": true}

var (
	leadingName  = regexp.MustCompile(`^[^\w]*([\w.-]*)`)
	passwordName = regexp.MustCompile(`(?i)requirepass|masterauth|primaryauth|file-pass`)
)

// fail adds the directive's place and text to err.
func (d directive) fail(err error) error {
	return fmt.Errorf("%s: %q: %w", d.where, redact(d.text), err)
}

// redact cuts text short of anything that may be a password. Arguments are
// shown only after a name that is, or resembles, one that takes no secret.
func redact(text string) string {
	end := min(len(text), 200)
	match := leadingName.FindStringSubmatch(text)
	name := closestName(strings.ToLower(match[1]))
	if s := byName[name]; name == "" || keywords[name] || s != nil && s.is(secret) {
		end = min(end, len(match[0]))
	}
	if span := passwordName.FindStringIndex(text); span != nil {
		end = min(end, span[1])
	}
	if end < len(text) {
		return text[:end] + " ..."
	}
	return text
}

// unknownName is the error for a name that is neither a setting nor a keyword.
func unknownName(name string) error {
	if guess := closestName(leadingName.FindStringSubmatch(name)[1]); guess != "" {
		return fmt.Errorf("%w; did you mean %s?", errUnknown, guess)
	}
	return errUnknown
}

// closestName returns the known name that is within a typo or two of name, or "".
func closestName(name string) string {
	known := slices.AppendSeq(slices.Collect(maps.Keys(keywords)), maps.Keys(byName))
	slices.Sort(known)
	closest, limit := "", min(len(name)/2, 3)
	for _, candidate := range known {
		if len(name) > len(candidate)+limit {
			continue
		}
		if distance := editDistance(name, candidate); distance <= limit {
			closest, limit = candidate, distance-1
		}
	}
	return closest
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
