package script

import (
	"slices"
	"strings"

	"terrace/codec"
)

// flags are what a script or function declares. Bit i stands for flagNames[i].
type flags uint8

var flagNames = [...]string{"no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"}

const (
	noWrites flags = 1
	// undeclared marks a script without a shebang: it is taken to read until it writes.
	undeclared flags = 1 << len(flagNames)
)

// declaresWrites reports whether the script is treated as a write command before it runs.
func (f flags) declaresWrites() bool { return f&(noWrites|undeclared) == 0 }

func (f *flags) add(name string) (known bool) {
	i := slices.Index(flagNames[:], name)
	if i >= 0 {
		*f |= 1 << i
	}
	return i >= 0
}

// cutShebang splits off the first line. The code keeps the line break, so that lines keep
// their numbers. There are no words if the line has bad quotes, and no code if it has no end.
func cutShebang(source string) (words []string, code string) {
	end := strings.IndexByte(source, '\n')
	if end < 0 {
		return nil, ""
	}
	if parts, err := codec.SplitArgs([]byte(source[:end])); err == nil {
		for _, part := range parts {
			words = append(words, string(part))
		}
	}
	return words, source[end:]
}

// parseScript reads the optional "#!lua flags=a,b".
func parseScript(source string) (f flags, code string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return undeclared, source, nil
	}
	words, code := cutShebang(source)
	switch {
	case code == "":
		return 0, "", errorf("Invalid script shebang")
	case len(words) == 0:
		return 0, "", errorf("Invalid engine in script shebang")
	case words[0] != "#!lua":
		return 0, "", errorf("Unexpected engine in script shebang: %.128s", words[0])
	}
	for _, word := range words[1:] {
		list, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return 0, "", errorf("Unknown lua shebang option: %.128s", word)
		}
		for name := range strings.SplitSeq(list, ",") {
			if list != "" && !f.add(name) {
				return 0, "", errorf("Unexpected flag in script shebang: %.128s", name)
			}
		}
	}
	return f, code, nil
}

// parseLibrary reads the required "#!lua name=mylib".
func parseLibrary(source string) (name, code string, err error) {
	if !strings.HasPrefix(source, "#!") {
		return "", "", errorf("Missing library metadata")
	}
	words, code := cutShebang(source)
	if len(words) == 0 {
		return "", "", errorf("Invalid library metadata")
	}
	named := false
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok || !strings.EqualFold(key, "name") {
			return "", "", errorf("Invalid metadata value given: %.128s", word)
		}
		if named {
			return "", "", errorf("Invalid metadata value, name argument was given multiple times")
		}
		name, named = value, true
	}
	switch engine := words[0][len("#!"):]; {
	case !named:
		return "", "", errorf("Library name was not given")
	case !validName(name):
		return "", "", errorf(badName)
	case !strings.EqualFold(engine, engineName):
		return "", "", errorf("Engine '%.128s' not found", engine)
	}
	return name, code, nil
}

const engineName = "LUA"

const badName = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long"

// validName is for libraries and functions alike.
func validName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(c rune) bool {
		return c != '_' && (c < '0' || c > '9') && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')
	})
}
