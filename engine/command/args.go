package command

import (
	"math"

	"terrace/codec"
)

// is reports whether arg is word, which is in lower case, ignoring ASCII case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if lower(c) != word[i] {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

func parseInt(arg []byte) (int64, error) {
	n, ok := codec.ParseInt(arg)
	if !ok {
		return 0, ErrNotInteger
	}
	return n, nil
}

func parseInt32(arg []byte) (int, error) {
	n, err := parseInt(arg)
	if n < math.MinInt32 || n > math.MaxInt32 {
		return 0, Error("ERR value is out of range, value must between -2147483648 and 2147483647")
	}
	return int(n), err
}

// parseAtLeast parses an integer, and gives one error for whatever is wrong with it.
func parseAtLeast(arg []byte, least int64, otherwise Error) (int64, error) {
	n, ok := codec.ParseInt(arg)
	if !ok || n < least {
		return 0, otherwise
	}
	return n, nil
}

// rankRange turns two inclusive indexes, of which a negative one counts from the end, into
// the ranks from one up to another. They are equal if the range is empty.
func rankRange(start, stop, length int64) (from, to int64) {
	if start < 0 {
		start = max(start+length, 0)
	}
	if stop < 0 {
		stop += length
	}
	if stop = min(stop, length-1); start > stop {
		return 0, 0
	}
	return start, stop + 1
}

// matcher returns the test for keys that a glob pattern stands for.
func matcher(pattern []byte) func(key []byte) bool {
	return func(key []byte) bool { return codec.Match(pattern, key, false) }
}
