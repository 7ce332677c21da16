package codec

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomEntry(r *rand.Rand) string {
	switch r.IntN(8) {
	case 0, 1, 2:
		return fmt.Sprint(int64(r.Uint64()) >> r.IntN(64))
	case 3:
		return strings.Repeat("\xff", []int{0, 63, 64, 125, 126, 4095, 4096, 16378}[r.IntN(8)])
	}
	return fmt.Sprint("f", r.IntN(20))
}

// requireReadsAs checks every way of reading l against want.
func requireReadsAs(t *testing.T, l Listpack, want []string) {
	require.NoError(t, CheckListpack(l))
	require.Equal(t, len(want), l.Len())
	var digits [20]byte
	at := l.First()
	for i, text := range want {
		require.Equal(t, text, string(l.Text(at, &digits)))
		require.Equal(t, at, l.Seek(i))
		require.Equal(t, at, l.Prev(l.Next(at)))
		for skip := range 3 {
			first := 0
			for first < len(want) && want[first] != text {
				first += skip + 1
			}
			require.Equal(t, l.Skip(l.First(), first), l.Find(l.First(), []byte(text), skip))
		}
		at = l.Next(at)
	}
	require.Equal(t, l.End(), at)
	require.Equal(t, l.End(), l.Seek(len(want)))
}

func TestListpackAgainstModel(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	l, model := NewListpack(nil), []string{}
	for range 1500 {
		i, a, b := r.IntN(len(model)+1), randomEntry(r), randomEntry(r)
		switch op := r.IntN(4); {
		case op == 0 || i == len(model):
			size := len(l) + ListpackEntrySize([]byte(a)) + ListpackEntrySize([]byte(b))
			l, model = l.Insert(l.Seek(i), []byte(a), []byte(b)), slices.Insert(model, i, a, b)
			require.Len(t, l, size)
		case op == 1:
			l, model[i] = l.Replace(l.Seek(i), []byte(a)), a
		case op == 2:
			n := r.Int64() >> r.IntN(64)
			l, model[i] = l.ReplaceInt(l.Seek(i), n), fmt.Sprint(n)
		default:
			n := r.IntN(6)
			l, model = l.Delete(l.Seek(i), n), slices.Delete(model, i, min(i+n, len(model)))
		}
		requireReadsAs(t, l, model)
	}
}

func TestListpackCountsPastItsHeader(t *testing.T) {
	l := NewListpack(nil)
	for i := range int64(70000) {
		l = l.AppendInt(i)
	}
	require.Equal(t, 70000, l.Len())
	n, _ := l.Int(l.Seek(69000))
	require.EqualValues(t, 69000, n)
	requireReadsAs(t, l.Delete(l.First(), 69998), []string{"69998", "69999"})
}

func TestPackedFormatsDoNotAllocate(t *testing.T) {
	buf, name, number := make([]byte, 0, 256), []byte("name"), []byte("1.25e-30")
	reply := Reply{Buf: make([]byte, 0, 256)}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		var digits [20]byte
		l := NewListpack(buf).AppendInt(1 << 40).Append(name)
		l = l.Insert(l.First(), name, number)
		l = l.Replace(l.Find(l.First(), name, 1), number).Delete(l.First(), 2)
		reply.Buf = reply.Buf[:0]
		reply.Bulk(l.Text(l.First(), &digits))
		f, _ := ParseDouble(number)
		reply.Double(f)
		reply.BulkInt(7)
		NewIntset(buf).Add(1 << 40)
		_, _, _ = NewHyperLogLog(buf).Add(name, 3000)
	}))
}

func FuzzListpack(f *testing.F) {
	f.Add([]byte(NewListpack(nil).Append([]byte("a")).AppendInt(-5000).Append(make([]byte, 130))[listpackHeader:]))
	f.Add([]byte("\xf0\x01\x00\x00\x00a\x06\xe0\x01a\x03\xff")) // tags longer than needed
	f.Add([]byte("\xf0\xff\xff"))
	f.Fuzz(func(t *testing.T, body []byte) {
		size := len(body) + listpackHeader
		l := append(Listpack{byte(size), byte(size >> 8), 0, 0, 0xff, 0xff}, body...)
		if CheckListpack(l) != nil || size > 512 {
			return
		}
		var texts []string
		for at := l.First(); at < l.End(); at = l.Next(at) {
			texts = append(texts, string(l.Text(at, new([20]byte))))
		}
		requireReadsAs(t, l, texts)
	})
}

func BenchmarkListpackFind(b *testing.B) {
	l := NewListpack(nil)
	for i := range 64 {
		l = l.Append(fmt.Append(nil, "field:", i)).Append(fmt.Append(nil, "some value ", i))
	}
	name := []byte("field:63")
	for b.Loop() {
		l.Find(l.First(), name, 1)
	}
}
