package rdb_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"terrace/codec"
	"terrace/rdb"
)

func payloadOf(v rdb.Version, body string) []byte {
	b := binary.LittleEndian.AppendUint16([]byte(body), uint16(v))
	return binary.LittleEndian.AppendUint64(b, rdb.Checksum(0, b))
}

// text frames a string of under 16 KB.
func text(s string) string { return string([]byte{0x40 | byte(len(s)>>8), byte(len(s))}) + s }

// pack is a framed listpack of words.
func pack(words string) string {
	l := codec.NewListpack(nil)
	for word := range strings.FieldsSeq(words) {
		l = l.Append([]byte(word))
	}
	return text(string(l))
}

// zip is a framed ziplist of short words.
func zip(words string) string {
	var entries []byte
	last, all := 0, strings.Fields(words)
	for _, word := range all {
		entries, last = append(append(entries, byte(last), byte(len(word))), word...), 2+len(word)
	}
	b := binary.LittleEndian.AppendUint32(nil, uint32(11+len(entries)))
	b = binary.LittleEndian.AppendUint32(b, uint32(10+len(entries)-last))
	return text(string(binary.LittleEndian.AppendUint16(b, uint16(len(all)))) + string(entries) + "\xff")
}

func le(n int64) string { return string(binary.LittleEndian.AppendUint64(nil, uint64(n))) }

// id5 is the ID 5-0.
const id5 = "\x00\x00\x00\x00\x00\x00\x00\x05" + "\x00\x00\x00\x00\x00\x00\x00\x00"

// transcript writes down all that a Reader shows.
type transcript struct{ strings.Builder }

func (s *transcript) note(format string, args ...any) error {
	_, err := fmt.Fprintf(s, format+";", args...)
	return err
}

func (s *transcript) Node(master rdb.StreamID, _ codec.Listpack) error {
	return s.note("node%v", master)
}
func (s *transcript) State(state rdb.StreamState) error { return s.note("%v", state) }
func (s *transcript) Group(g rdb.Group) error {
	return s.note("%s%v%d", g.Name, g.LastID, g.EntriesRead)
}
func (s *transcript) Pending(p rdb.Pending) error { return s.note("%v", p) }
func (s *transcript) Consumer(c rdb.Consumer) error {
	return s.note("%s %d %d", c.Name, c.SeenAt, c.ActiveAt)
}
func (s *transcript) Owned(id rdb.StreamID) error    { return s.note("owned%v", id) }
func (s *transcript) Released(id rdb.StreamID) error { return s.note("released%v", id) }

func transcribe(r *rdb.Reader) (string, error) {
	var s transcript
	e, kind, err := r.Encoding()
	switch {
	case err != nil:
	case kind == rdb.String:
		err = r.String(func(part []byte) error {
			_, err := s.Write(part)
			return err
		})
	case kind == rdb.Stream:
		err = r.Stream(e, &s)
	case kind == rdb.Module:
		module, _ := r.Module()
		err = s.note("%v", module)
		for item := (rdb.Item{Kind: rdb.ItemText}); item.Kind != rdb.ItemEnd && err == nil; {
			item, err = r.Item()
			_ = s.note("%d %v %s", item.Integer, item.Float, item.Text)
		}
	default:
		err = r.Elements(e, func(e *rdb.Element) error {
			switch kind {
			case rdb.ZSet:
				return s.note("%s=%v", e.Member, e.Score)
			case rdb.Hash:
				return s.note("%s=%s@%d", e.Member, e.Value, e.Deadline)
			}
			return s.note("%s", e.Member)
		})
	}
	if err == nil {
		err = r.End()
	}
	return s.String(), err
}

// read requires the same outcome from a payload and from a source that trickles.
func read(t *testing.T, v rdb.Version, body string) (string, error) {
	r, err := rdb.OpenPayload(payloadOf(v, body))
	require.NoError(t, err)
	got, err := transcribe(r)
	trickled, trickledErr := transcribe(rdb.NewReader(iotest.OneByteReader(strings.NewReader(body)), v))
	require.Equal(t, err == nil, trickledErr == nil, "%q: %v, %v", body, err, trickledErr)
	if err == nil {
		require.Equal(t, got, trickled)
	}
	return got, err
}

type sample struct {
	version    rdb.Version
	body, want string
}

// streamNodes holds 5-0, the deleted 6-0, and 7-0 with other fields.
func streamNodes() string {
	return "\x01" + text(id5) + pack("2 1 1 f 0  2 0 0 v 4  3 1 0 v 4  0 2 0 1 g w 6")
}

func samples() []sample {
	const state, group = "\x02\x08\x00" + "\x05\x00\x06\x00\x03", "\x01\x01g\x07\x00"
	const producers = "\x3f\x3f\x01\x01p\x01\x01i\x05\x00\x01\x00"
	const head = "node{5 0};{2 3 {5 0} {8 0} {6 0}};g{7 0}3;{{5 0} 99 2};"
	pending, owned := "\x01"+id5+le(99)+"\x02", "\x01"+id5
	modern := streamNodes() + state + group + "\x03" + pending + "\x01\x01c" + le(100)
	return []sample{
		{1, "\x00\x03abc", "abc"},
		{1, "\x00\xc0\xff", "-1"},
		{1, "\x00\xc1\x00\x80", "-32768"},
		{1, "\x00\xc2\xff\xff\xff\x7f", "2147483647"},
		{1, "\x00\xc3\x06\x06\x02abc\x20\x02", "abcabc"},
		{1, "\x00\x80\x00\x00\x00\x01a", "a"},
		{8, "\x00\x81\x00\x00\x00\x00\x00\x00\x00\x01a", "a"},
		{1, "\x01\x03\x01a\xc0\x07\xc3\x04\x04\x00b\x20\x00", "a;7;bbbb;"},
		{1, "\x02\x02\x01a\x00", "a;;"},
		{1, "\x03\x03\x01a\x031.5\x01b\xfe\x01c\xff", "a=1.5;b=+Inf;c=-Inf;"},
		{1, "\x04\x01\x01f\xc0\x01", "f=1@0;"},
		{8, "\x05\x01\x01a" + le(0x3ff8<<48), "a=1.5;"},
		{8, "\x07\x81" + "\x00\x10\x83\x10\x51\x87\x20\x05" + "\x02\x07\x03\x00\x00\xc0\x3f\x05\x01x\x00", "{ABCDEFGHI 5};7 0 ;0 1.5 ;0 0 x;0 0 ;"},
		{2, "\x09" + text("\x01\x01f\x01\x00v\xff"), "f=v@0;"},
		{2, "\x0a" + zip("a b"), "a;b;"},
		{2, "\x0b" + text("\x02\x00\x00\x00\x02\x00\x00\x00\xff\xff\x09\x00"), "-1;9;"},
		{2, "\x0c" + zip("b 1 a 2.5 c 2.5"), "b=1;a=2.5;c=2.5;"},
		{4, "\x0d" + zip("f v g w"), "f=v@0;g=w@0;"},
		{7, "\x0e\x03" + zip("a b") + zip("") + zip("c"), "a;b;c;"},
		{10, "\x10" + pack("f 1 2 v"), "f=1@0;2=v@0;"},
		{10, "\x11" + pack("a -inf 7 3"), "a=-Inf;7=3;"},
		{10, "\x12\x02\x02" + pack("a 1") + "\x01\x05plain", "a;1;plain;"},
		{11, "\x14" + pack("a 1"), "a;1;"},
		{12, "\x16\x02\x3f\x01f\x01v\x00\x01g\x01w", "f=v@63;g=w@0;"},
		{12, "\x17" + pack("f v 63 g w 0"), "f=v@63;g=w@0;"},
		{12, "\x18" + le(60) + "\x02\x04\x01f\x01v\x00\x01g\x01w", "f=v@63;g=w@0;"},
		{12, "\x19" + le(63) + pack("f v 63 g w 0"), "f=v@63;g=w@0;"},
		{80, "\x16\x02\x01f\x01v" + le(63) + "\x01g\x01w" + le(-1), "f=v@63;g=w@0;"},
		{9, "\x0f" + streamNodes() + "\x02\x08\x00" + group + pending + "\x01\x01c" + le(100) + owned,
			"node{5 0};{2 2 {5 0} {8 0} {0 0}};g{7 0}-1;{{5 0} 99 2};c 100 100;owned{5 0};"},
		{10, "\x13" + modern + owned, head + "c 100 100;owned{5 0};"},
		{11, "\x15" + modern + le(-1) + owned, head + "c 100 -1;owned{5 0};"},
		{13, "\x1a" + modern + le(-1) + owned + producers, head + "c 100 -1;owned{5 0};"},
		{14, "\x1b" + modern + le(-1) + "\x00" + owned + producers, head + "c 100 -1;released{5 0};"},
	}
}

func TestEveryEncodingAndEveryCutOfIt(t *testing.T) {
	for _, s := range samples() {
		got, err := read(t, s.version, s.body)
		require.NoError(t, err, "%q", s.body)
		require.Equal(t, s.want, got)
		for size := range len(s.body) {
			_, err := read(t, s.version, s.body[:size])
			require.ErrorAs(t, err, new(*rdb.FormatError), "%q", s.body[:size])
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	const huge, noGroups = "\x81\x00\x00\x7f\xff\xff\xff\xff\xff", "\x01\x09\x00\x00"
	node := func(words string) string { return "\x0f\x01" + text(id5) + pack(words) + noGroups }
	for _, s := range []sample{
		{11, "\x00\x01ab", "offset 3: bytes follow"},
		{11, "\x00\x82", "unknown encoding"},
		{11, "\x00" + huge, "ends early"},
		{11, "\x01" + huge, "ends early"},
		{11, "\x01\x81\xff\x00\x00\x00\x00\x00\x00\x00", "out of range"},
		{11, "\x01\x01" + huge, "an element of more than 536870912 bytes"},
		{11, "\x00\xc3\x02" + huge + "\x00a", "LZF"},
		{11, "\x00\xc3\x02\x02\x00a", "LZF"},
		{11, "\x00\xc3\x04\x02\x00a\x20\x00", "LZF"},
		{11, "\x00\xc3\x02\x03\x20\x00", "LZF"},
		{11, "\x02\x00", "empty"},
		{11, "\x12\x01\x02" + pack(""), "empty"},
		{11, "\x12\x01\x03\x01a", "unknown kind"},
		{11, "\x03\x01\x01a\xfd", "not a number"},
		{11, "\x05\x01\x01a" + le(-1), "not a number"},
		{11, "\x11" + pack("a nan"), "not a number"},
		{11, "\x11" + pack("a 2 b 1"), "out of order"},
		{11, "\x11" + pack("b 1 a 1"), "out of order"},
		{11, "\x10" + pack("a b c"), "within an element"},
		{11, "\x10\x01a", "listpack"},
		{11, "\x0b" + text("\x02\x00\x00\x00\x02\x00\x00\x00\x01\x00\x01\x00"), "intset"},
		{12, "\x17" + pack("f v soon"), "deadline"},
		{80, "\x16\x01\x01f\x01v" + le(-2), "deadline"},
		{11, "\x16\x00", "value type 22 of RDB version 11 is not supported"},
		{80, "\x18", "value type 24 of RDB version 80 is not supported"},
		{14, "\x1c", "array type is not supported"},
		{11, "\x08", "value type 8 is not supported"},
		{11, "\x0f\x01\x01k", "not an ID"},
		{11, node(""), "malformed node"},
		{11, node("2 0 1 f 0  2 0 0 v 4"), "malformed node"},
		{11, node("1 0 1 f 0  2 0 0 v 5"), "malformed node"},
		{11, node("1 0 1 f 0  2 0 0 v"), "malformed node"},
		{11, node("1 0 1 f 0  2 x 0 v 4"), "malformed node"},
		{11, node("1 0 1 f 0  0 0 0 -1 2"), "malformed node"},
		{11, node("1 0 1 f 0  2 -5 0 v 4"), "malformed node"},
		{11, node("2 0 1 f 0  2 1 0 v 4  2 1 0 v 4"), "malformed node"},
		{11, node("2 0 1 f 0  2 0 0 v 4  2 1 0 v 4"), "does not fit"},
		{11, node("1 0 1 f 0  2 5 0 v 4"), "does not fit"},
		{11, "\x0f\x00\x00\x00\x00\x01\x01g\x00\x00\x02" + strings.Repeat(id5+le(0)+"\x01", 2), "out of order"},
	} {
		_, err := read(t, s.version, s.body)
		require.ErrorContains(t, err, s.want, "%q", s.body)
	}
}

func TestFooter(t *testing.T) {
	require.Equal(t, uint64(0xe9c6d914c4b8d9ca), rdb.Checksum(rdb.Checksum(0, []byte("1234")), []byte("56789")))
	sound := payloadOf(rdb.Valkey9, "\x00\x01a")
	for _, bad := range [][]byte{sound[:9], sound[2:], payloadOf(0, ""), payloadOf(15, ""), payloadOf(81, "")} {
		_, err := rdb.OpenPayload(bad)
		require.ErrorIs(t, err, rdb.ErrPayload)
	}
	rdb.Relabel(sound, rdb.Common)
	require.Equal(t, payloadOf(rdb.Common, "\x00\x01a"), sound)
}

func TestFunctions(t *testing.T) {
	sources := [][]byte{[]byte("first"), bytes.Repeat([]byte("second"), 20_000)}
	got, err := rdb.RestoreFunctions(rdb.DumpFunctions(sources), 1<<20)
	require.NoError(t, err)
	require.Equal(t, sources, got)
	for _, tooMany := range [][][]byte{sources, make([][]byte, 10_000)} {
		_, err = rdb.RestoreFunctions(rdb.DumpFunctions(tooMany), 120_000)
		require.EqualError(t, err, "the libraries pass 120000 bytes together")
	}
	for body, want := range map[string]string{"\xf5\x05a": "Failed loading", "\xf6": "Pre-GA", "\x00\x01a": "not a function"} {
		_, err := rdb.RestoreFunctions(payloadOf(rdb.Common, body), 1<<20)
		require.ErrorContains(t, err, want)
	}
}

func TestErrorsOfSourceAndSinkAreKept(t *testing.T) {
	broken := errors.New("broken")
	_, err := transcribe(rdb.NewReader(io.MultiReader(strings.NewReader("\x00\x05a"), iotest.ErrReader(broken)), rdb.Common))
	require.ErrorIs(t, err, broken)

	source, sink := io.Pipe()
	source.CloseWithError(broken)
	w := rdb.NewWriter(sink)
	require.ErrorIs(t, w.String(make([]byte, 1<<20)), broken)
	require.ErrorIs(t, w.EndPayload(), broken)
}

func TestLongValuesTakeConstantMemory(t *testing.T) {
	const matches, elements = 200_000, 500_000
	header := binary.BigEndian.AppendUint32([]byte("\x00\xc3\x80"), 2+3*matches)
	header = binary.BigEndian.AppendUint32(append(header, 0x80), 1+264*matches)
	compressed := string(header) + "\x00a" + strings.Repeat("\xe0\xff\x00", matches)
	list := string(binary.BigEndian.AppendUint32([]byte("\x01\x80"), elements)) + strings.Repeat("\x07element", elements)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r, w, size := rdb.NewReader(io.MultiReader(strings.NewReader(compressed), strings.NewReader(list)), rdb.Common), rdb.NewWriter(io.Discard), 0
	_, _, err := r.Encoding()
	require.NoError(t, err)
	w.BeginString(1 + 264*matches)
	require.NoError(t, r.String(func(part []byte) error {
		size += bytes.Count(part, []byte("a"))
		return w.Part(part)
	}))
	e, _, _ := r.Encoding()
	w.Begin(rdb.List, elements)
	require.NoError(t, r.Elements(e, w.Element))
	require.NoError(t, r.End())
	runtime.ReadMemStats(&after)
	require.Equal(t, 1+264*matches, size)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
}

func FuzzReader(f *testing.F) {
	for _, s := range samples() {
		f.Add(s.version == rdb.Valkey9, s.body)
	}
	f.Fuzz(func(t *testing.T, valkey bool, body string) {
		v := rdb.Redis88
		if valkey {
			v = rdb.Valkey9
		}
		_, _ = read(t, v, body)
	})
}
