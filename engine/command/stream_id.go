package command

import (
	"math"
	"slices"

	"terrace/engine/value"
)

const errBadStreamID Error = "ERR Invalid stream ID specified as stream command argument"

func parseStreamID(arg []byte) (value.StreamID, error) { return parseIDWithSeq(arg, 0) }

func parseIDWithSeq(arg []byte, defaultSeq uint64) (value.StreamID, error) {
	id, ok := value.ParseStreamID(arg, defaultSeq)
	if !ok {
		return id, errBadStreamID
	}
	return id, nil
}

// parseIDOrEdge also takes "-" and "+".
func parseIDOrEdge(arg []byte, defaultSeq uint64) (value.StreamID, error) {
	switch string(arg) {
	case "-":
		return value.StreamID{}, nil
	case "+":
		return value.MaxStreamID(), nil
	}
	return parseIDWithSeq(arg, defaultSeq)
}

// parseIDBound also takes "(id", which stands for the ID that inward gives.
func parseIDBound(arg []byte, defaultSeq uint64, inward func(value.StreamID) (value.StreamID, bool), none Error) (value.StreamID, error) {
	if len(arg) < 2 || arg[0] != '(' {
		return parseIDOrEdge(arg, defaultSeq)
	}
	id, err := parseIDWithSeq(arg[1:], defaultSeq)
	id, ok := inward(id)
	if err == nil && !ok {
		err = none
	}
	return id, err
}

func parseStreamStart(arg []byte) (value.StreamID, error) {
	return parseIDBound(arg, 0, value.StreamID.Next, "ERR invalid start ID for the interval")
}

func parseStreamInterval(start, end []byte) (from, to value.StreamID, err error) {
	if from, err = parseStreamStart(start); err == nil {
		to, err = parseIDBound(end, math.MaxUint64, value.StreamID.Prev, "ERR invalid end ID for the interval")
	}
	return from, to, err
}

// appendStreamIDs stops at the first argument that is no ID.
func appendStreamIDs(ids []value.StreamID, args [][]byte) []value.StreamID {
	for _, arg := range args {
		id, ok := value.ParseStreamID(arg, 0)
		if !ok {
			break
		}
		ids = append(ids, id)
	}
	return ids
}

// expectIDs comes before the look-up at an index, and announces the IDs in batches.
func expectIDs(ids []value.StreamID, i int, expect func(value.StreamID)) {
	const batch = 64
	if i%batch == 0 && len(ids) > 1 {
		for _, id := range ids[i:min(i+batch, len(ids))] {
			expect(id)
		}
	}
}

// idText formats an ID for an effect.
func (c *Call) idText(id value.StreamID) []byte {
	start := len(c.numbers)
	c.numbers = id.AppendText(c.numbers)
	return slices.Clip(c.numbers[start:])
}

func (c *Call) replyID(id value.StreamID) {
	var text [value.MaxStreamIDLen]byte
	c.Reply.Bulk(id.AppendText(text[:0]))
}
