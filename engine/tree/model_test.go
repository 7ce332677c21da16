package tree

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var errInjected = errors.New("injected")

// testStore writes its pages out when it seals them, and loses those that are freed.
type testStore struct {
	t              testing.TB
	memory         map[PageID]*Page
	disk           map[PageID][]byte
	unsealed, next PageID
	held           bool
	bytes, reads   int
	failAt         int // the read that fails
}

func newTestStore(t testing.TB) *testStore {
	return &testStore{t: t, memory: map[PageID]*Page{}, disk: map[PageID][]byte{}, unsealed: 1, next: 1}
}

func (s *testStore) Cached(l Link) *Page { return s.memory[l.ID()] }

func (s *testStore) Load(dst []*Page, ids []PageID) ([]*Page, error) {
	if s.reads++; s.reads == s.failAt {
		return dst, errInjected
	}
	for i, id := range ids {
		if dst = append(dst, nil); i == 0 || s.disk[id] != nil {
			dst[len(dst)-1] = s.read(id)
		}
	}
	return dst, nil
}

func (s *testStore) read(id PageID) *Page {
	if p := s.memory[id]; p != nil {
		return p
	}
	p, err := Decode(id, s.disk[id])
	if err != nil {
		s.t.Fatalf("page %d: %v", id, err)
	}
	return p
}

func (s *testStore) ReadAhead(PageID)   {}
func (s *testStore) Recent(PageID) bool { return false }
func (s *testStore) ReadingAhead() bool { return false }

func (s *testStore) Hold() (PageID, PageID) { s.held = true; return s.unsealed, s.next }
func (s *testStore) Release()               { s.held = false }
func (s *testStore) Grew(n int)             { s.bytes += n }

func (s *testStore) Add(p *Page) {
	p.ID, s.memory[s.next] = s.next, p
	s.next++
	s.bytes += p.Size()
}

func (s *testStore) Free(l Link) {
	p := s.read(l.ID())
	if s.memory[p.ID] != nil {
		s.bytes -= p.Size()
	}
	delete(s.memory, p.ID)
	delete(s.disk, p.ID)
	if l.HasChildren() {
		for _, below := range p.AppendLinks(nil) {
			s.Free(below)
		}
	}
}

func (s *testStore) Pace() error {
	if s.bytes > 300<<10 {
		s.seal()
	}
	return nil
}

func (s *testStore) seal() {
	require.False(s.t, s.held)
	for id, p := range s.memory {
		s.disk[id] = p.Append(nil)
		s.bytes -= p.Size()
	}
	require.Zero(s.t, s.bytes)
	clear(s.memory)
	s.unsealed = s.next
}

type item struct{ key, value []byte }

type model struct {
	*rand.Rand
	t       *testing.T
	store   *testStore
	txn     *Txn
	tree    Tree
	items   []item
	keyed   bool
	keyLen  int
	growing bool
}

func (m *model) key() []byte {
	if !m.keyed {
		return nil
	}
	return fmt.Appendf(nil, "%0*d", m.keyLen, m.IntN(100_000))
}

func (m *model) value() []byte {
	size := m.IntN(300)
	switch m.IntN(100) {
	case 0:
		size = m.IntN(3 * chunkSize)
	case 1, 2, 3, 4:
		size = m.IntN(2 * leafSize)
	}
	return bytes.Repeat([]byte{byte(m.Uint32()), byte(m.Uint32())}, size/2)
}

func (m *model) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(m.items, key, func(it item, key []byte) int { return bytes.Compare(it.key, key) })
}

// rank favours the ends.
func (m *model) rank(n int) int { return min(max(m.IntN(n*3/2+1)-n/4, 0), n-1) }

func (m *model) edit() (err error) {
	n, c := len(m.items), m.tree.Cursor()
	switch op := m.IntN(20); {
	case n == 0 || op < 5 || op < 15 && m.growing:
		it := item{m.key(), m.value()}
		if !m.keyed {
			at := m.rank(n + 1)
			m.items = slices.Insert(m.items, at, it)
			return m.tree.InsertAt(int64(at), it.value)
		}
		at, found := m.search(it.key)
		if found {
			m.items[at] = it
		} else {
			m.items = slices.Insert(m.items, at, it)
		}
		added, err := m.tree.Put(it.key, it.value)
		require.True(m.t, err != nil || added != found)
		return err
	case op < 16:
		at := m.rank(n)
		m.items = slices.Delete(m.items, at, at+1)
		c.SeekRank(int64(at))
		return m.tree.Remove(&c)
	case op < 18:
		at := m.rank(n)
		m.items[at].value = m.value()
		c.SeekRank(int64(at))
		return m.tree.Replace(&c, m.items[at].value)
	case op < 19:
		at := m.rank(n)
		if size := len(m.items[at].value); size > 0 && size <= chunkSize {
			m.items[at].value = append(bytes.Clone(m.items[at].value[:size-1]), 7)
			c.SeekRank(int64(at))
			return m.tree.Patch(&c, size-1, []byte{7})
		}
		return nil
	}
	from, length := m.rank(n), 1+m.IntN(4)
	if !m.growing && m.IntN(10) == 0 {
		length = m.IntN(n/3 + 1)
	}
	to := min(from+length, n)
	m.items = slices.Delete(m.items, from, to)
	return m.tree.DeleteRange(int64(from), int64(to))
}

// command makes some edits, and keeps them unless they fail or it changes its mind.
func (m *model) command() {
	items, root := slices.Clone(m.items), m.tree.Root
	edits := 1 + m.IntN(20)
	m.txn.Mode, m.txn.Work = InPlace, Work{}
	if m.IntN(10) == 0 {
		edits, m.txn.Mode = 300, Mode(m.IntN(2))
	}
	if m.IntN(10) == 0 {
		m.store.failAt = m.store.reads + 1 + m.IntN(edits)
	}
	var err error
	for i := 0; i < edits && err == nil; i++ {
		err = m.edit()
	}
	if m.store.failAt = 0; err == nil && m.IntN(8) > 0 {
		m.txn.Commit()
		return
	}
	require.True(m.t, err == nil || errors.Is(err, errInjected) || errors.Is(err, ErrRetry), err)
	m.txn.Rollback()
	m.items, m.tree.Root = items, root
}

func (m *model) read() {
	require.EqualValues(m.t, len(m.items), m.tree.Len())
	if len(m.items) == 0 {
		return
	}
	at, c := m.rank(len(m.items)), m.tree.Cursor()
	var ok bool
	switch key := m.key(); {
	case !m.keyed:
		ok = c.SeekRank(int64(at))
	case m.IntN(2) == 0:
		at, _ = m.search(key)
		ok = c.Seek(key)
	default:
		at, _ = m.search(key)
		at--
		ok = c.SeekBefore(key)
	}
	for direction, steps := 1-2*m.IntN(2), 0; steps < 60 && at >= 0 && at < len(m.items); steps, at = steps+1, at+direction {
		want := m.items[at]
		if !ok || c.Rank() != int64(at) || !bytes.Equal(want.key, c.Key()) || !bytes.Equal(want.value, c.Value()) || c.ValueLen() != len(want.value) {
			m.t.Fatalf("item %d differs: %v", at, c.Err())
		}
		ok = c.Move(direction)
	}
	require.Equal(m.t, at >= 0 && at < len(m.items), ok)
}

// verify compares everything, and finds pages that are leaked or shared.
func (m *model) verify() (height int) {
	seen := map[PageID]bool{}
	require.NoError(m.t, m.tree.Check(func(id PageID) error {
		require.False(m.t, seen[id])
		seen[id] = true
		return nil
	}))
	require.Equal(m.t, len(seen), len(m.store.memory)+len(m.store.disk))
	c := m.tree.Cursor()
	for i, ok := 0, c.SeekRank(0); i < len(m.items); i, ok = i+1, c.Next() {
		if !ok || !bytes.Equal(m.items[i].key, c.Key()) || !bytes.Equal(m.items[i].value, c.Value()) {
			m.t.Fatalf("item %d differs", i)
		}
	}
	return c.height
}

func TestAgainstAModel(t *testing.T) {
	for seed, keyLen := range []int{0, 6, 600} {
		t.Run(fmt.Sprint("keys of ", keyLen), func(t *testing.T) {
			m := &model{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), t: t, store: newTestStore(t), keyed: keyLen > 0, keyLen: keyLen}
			m.txn = NewTxn(m.store)
			m.tree = m.txn.Open(Ref{})
			tallest := 0
			for i := range 1000 {
				m.growing = i%500 < 300
				m.command()
				m.txn.Mode = ByCopy
				m.read()
				if m.IntN(6) == 0 {
					m.store.seal()
				}
				if i%50 == 0 {
					tallest = max(tallest, m.verify())
				}
			}
			require.GreaterOrEqual(t, tallest, 3)
			m.verify()
			require.NoError(t, m.tree.Drop())
			m.txn.Commit()
			m.items = nil
			m.verify()
		})
	}
}

func filled(t testing.TB, n int) (*testStore, Tree) {
	store := newTestStore(t)
	txn := NewTxn(store)
	tree := txn.Open(Ref{})
	for i := range n {
		if err := tree.Append(fmt.Appendf(nil, "%08d", i), []byte("some value of a usual length")); err != nil {
			t.Fatal(err)
		}
	}
	txn.Commit()
	store.seal()
	return store, tree
}

func TestFewPagesAreRead(t *testing.T) {
	const n = 200_000
	store, tree := filled(t, n)
	require.Less(t, len(store.disk)*leafSize, int(tree.Root.Bytes)*11/10, "pages are full")

	before := store.reads
	rank, found, err := tree.Rank([]byte("00123456"))
	require.NoError(t, err)
	require.True(t, found)
	require.EqualValues(t, 123456, rank)
	require.Equal(t, 3, store.reads-before)

	before = store.reads
	copied, err := tree.Copy()
	require.NoError(t, err)
	require.EqualValues(t, n, copied.Len())
	require.Less(t, store.reads-before, len(store.disk)/20, "a walk reads ahead")

	before = store.reads
	require.NoError(t, tree.DeleteRange(10, n-10))
	require.Less(t, store.reads-before, 20)
	c := tree.Cursor()
	require.True(t, c.SeekRank(10))
	require.Equal(t, "00199990", string(c.Key()))
	require.Equal(t, 1, c.height)
}

func TestSparsePagesAreMerged(t *testing.T) {
	const n = 50_000
	store, tree := filled(t, n)
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(n)[:n*98/100] {
		_, err := tree.Delete(fmt.Appendf(nil, "%08d", i))
		require.NoError(t, err)
	}
	tree.txn.Commit()
	store.seal()
	require.Less(t, len(store.disk)*leafSize, int(tree.Root.Bytes)*5)
}

func FuzzDecode(f *testing.F) {
	store, tree := filled(f, 300)
	f.Add(store.disk[1])
	f.Add(store.disk[tree.Root.Link.ID()])
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := Decode(1, b)
		if err != nil {
			return
		}
		if !p.isBranch() {
			sought := targetOf([]byte("00000007"))
			sought.search(p.items)
			p.items.item(p.items.count() - 1)
		}
		again, err := Decode(1, p.Append(nil))
		require.NoError(t, err)
		require.Equal(t, p.ref(), again.ref())
	})
}
