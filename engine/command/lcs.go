package command

import (
	"errors"
	"math/bits"
	"slices"

	"terrace/engine/value"
)

func lcsCommands() []Command {
	return inGroup("string", []Command{
		{Name: "lcs", Arity: -3, Flags: ReadOnly, Keys: twoArgs, KeyUse: "RO access", Run: lcs,
			Syntax:  "key1 key2 [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
			Summary: "Find a longest subsequence that two strings have in common."},
	})
}

type lcsOptions struct {
	lengthOnly, indexes, withLengths bool
	minLength                        int64
}

func parseLCSOptions(args [][]byte) (o lcsOptions, err error) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case is(arg, "len"):
			o.lengthOnly = true
		case is(arg, "idx"):
			o.indexes = true
		case is(arg, "withmatchlen"):
			o.withLengths = true
		case is(arg, "minmatchlen") && i+1 < len(args):
			i++
			if o.minLength, err = parseInt(args[i]); err != nil {
				return o, err
			}
		default:
			return o, ErrSyntax
		}
	}
	if o.lengthOnly && o.indexes {
		return o, Error("ERR If you want both the length and indexes, please just use IDX.")
	}
	return o, nil
}

func lcs(c *Call) error {
	var both [2]value.String
	for i := range both {
		var err error
		if both[i], err = c.openString(c.Args[1+i]); errors.Is(err, errWrongType) {
			return Error("ERR The specified keys must contain string values")
		} else if err != nil {
			return err
		}
	}
	o, err := parseLCSOptions(c.Args[3:])
	if err != nil {
		return err
	}
	// Redis's limit is on its table of four bytes a cell.
	if both[0].Len()+1 > c.MaxBulk/4/(both[1].Len()+1) {
		return Error("ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len")
	}
	var a, b []byte
	if both[0].Len() > 0 && both[1].Len() > 0 {
		if a, err = both[0].Bytes(); err != nil {
			return err
		}
		if b, err = both[1].Bytes(); err != nil {
			return err
		}
	}

	runs := commonRuns(a, b)
	var common []byte
	for _, r := range slices.Backward(runs) {
		common = append(common, a[r.inA:r.inA+r.length]...)
	}
	switch {
	case o.lengthOnly:
		c.Reply.Int(int64(len(common)))
	case o.indexes:
		c.Reply.Map(2)
		c.Reply.BulkString("matches")
		c.replyRuns(runs, o)
		c.Reply.BulkString("len")
		c.Reply.Int(int64(len(common)))
	default:
		c.Reply.Bulk(common)
	}
	return nil
}

func (c *Call) replyRuns(runs []run, o lcsOptions) {
	runs = slices.DeleteFunc(runs, func(r run) bool { return int64(r.length) < o.minLength })
	fields := 2
	if o.withLengths {
		fields++
	}
	c.Reply.Array(len(runs))
	for _, r := range runs {
		c.Reply.Array(fields)
		for _, start := range []int{r.inA, r.inB} {
			c.Reply.Array(2)
			c.Reply.Int(int64(start))
			c.Reply.Int(int64(start + r.length - 1))
		}
		if o.withLengths {
			c.Reply.Int(int64(r.length))
		}
	}
}

// A run is a stretch of the common subsequence that is unbroken in both strings.
type run struct{ inA, inB, length int }

// commonRuns returns the longest common subsequence that Redis picks, from its
// last run to its first.
func commonRuns(a, b []byte) []run {
	words := (len(b) + 63) / 64
	rows := lcsRows(a, b, words)
	var runs []run
	for i, j := len(a)-1, len(b)-1; i >= 0 && j >= 0; {
		switch {
		case a[i] == b[j]:
			length := 0
			for ; i >= 0 && j >= 0 && a[i] == b[j]; i, j = i-1, j-1 {
				length++
			}
			runs = append(runs, run{i + 1, j + 1, length})
		case rows[i*words+j/64]>>(j%64)&1 == 0: // b[j] is needed, so a[i] is not
			i--
		default:
			j--
		}
	}
	return runs
}

// lcsRows is the usual table of lengths at one bit a cell, filled 64 cells at
// a time. Bit j of row i is clear if b[:j+1] has more in common with a[:i+1]
// than b[:j] has.
func lcsRows(a, b []byte, words int) []uint64 {
	var places [256][]uint64 // for each byte of a, where b has it
	for _, c := range a {
		if places[c] == nil {
			places[c] = make([]uint64, words)
		}
	}
	for j, c := range b {
		if places[c] != nil {
			places[c][j/64] |= 1 << (j % 64)
		}
	}

	rows := make([]uint64, len(a)*words)
	above := slices.Repeat([]uint64{^uint64(0)}, words)
	for i, c := range a {
		row := rows[i*words:][:words]
		var sum, carry uint64
		for w, matches := range places[c] {
			sum, carry = bits.Add64(above[w], above[w]&matches, carry)
			row[w] = sum | above[w]&^matches
		}
		above = row
	}
	return rows
}
