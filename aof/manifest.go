package aof

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	manifestName  = "appendonly.aof.manifest"
	segmentPrefix = "appendonly.aof."
	segmentSuffix = ".incr.aof"

	// tierLine says that the disk tier holds the start of history. Stock
	// servers do not know type t, and so refuse to load only a part.
	tierLine = "file tier seq 1 type t"

	restoreAdvice = "restore the data folder from a backup"
)

// manifest lists the segments first to last, and names their store.
type manifest struct {
	id          ID
	first, last uint64
}

func segmentName(number uint64) string {
	return segmentPrefix + strconv.FormatUint(number, 10) + segmentSuffix
}

// segmentNumber is the inverse of segmentName.
func segmentNumber(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(name, segmentPrefix), segmentSuffix), 10, 63)
	return number, err == nil && number > 0 && name == segmentName(number)
}

func segmentLine(number uint64) string {
	return fmt.Sprintf("file %s seq %d type i", segmentName(number), number)
}

func (m manifest) encode() string {
	lines := []string{identity(m.id)}
	if m.first > 1 {
		lines = append(lines, tierLine)
	}
	for number := m.first; number <= m.last; number++ {
		lines = append(lines, segmentLine(number))
	}
	return strings.Join(lines, "\n") + "\n"
}

func parseManifest(text string) (m manifest, err error) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	var rest string
	m.id, rest, err = parseIdentity(lines[0])
	if errors.Is(err, errMalformed) || rest != "" {
		return m, errors.New("it is damaged, or another server wrote it: " + restoreAdvice + ", or use another folder")
	} else if err != nil {
		return m, err
	}

	trimmed := false
	for i, line := range lines[1:] {
		if i == 0 && line == tierLine {
			trimmed = true
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(line, "file "), " ")
		number, ok := segmentNumber(name)
		switch {
		case !ok || line != segmentLine(number):
			return m, fmt.Errorf("line %d is damaged (%.80q): %s", i+2, line, restoreAdvice)
		case m.last == 0 && trimmed && number > 1:
			m.first = number
		case number != m.last+1 || m.last == 0 && trimmed:
			return m, fmt.Errorf("it has a gap: line %d lists segment %d out of sequence: %s", i+2, number, restoreAdvice)
		case m.last == 0:
			m.first = number
		}
		m.last = number
	}
	if m.last == 0 {
		return m, errors.New("it lists no segment: " + restoreAdvice)
	}
	return m, nil
}
