package tree

import (
	"errors"
	"slices"
	"sync"
)

// ErrRetry means that the command must be rolled back and run again. It is no failure,
// and must be passed up as it is.
var ErrRetry = errors.New("the command must be run again")

// Store is where one Txn's pages live.
type Store interface {
	// Cached returns a page that is in memory, or nil.
	Cached(l Link) *Page
	// Load reads pages together, and appends them to dst. It may leave any but the
	// first nil. A store that would rather read with no lock held returns ErrRetry.
	Load(dst []*Page, ids []PageID) ([]*Page, error)
	// ReadAhead asks for a page that some later command will need, and does not wait.
	ReadAhead(id PageID)
	// ReadingAhead reports whether that has been needed lately.
	ReadingAhead() bool
	// Recent reports whether a page was made since pages were last written out.
	Recent(id PageID) bool

	// Hold keeps pages from being sealed, until Release. It returns the first number
	// that is not sealed, and a number that no page has yet. The methods below need it.
	Hold() (unsealed, next PageID)
	Release()
	// Add gives a new page its number.
	Add(p *Page)
	// Grew reports a change in the Size of a page that is not sealed.
	Grew(bytes int)
	// Free gives up a page and, if the link says so, all below it.
	Free(l Link)

	// Pace waits, between Release and Hold, until there is room for more pages.
	Pace() error
}

// Editing in place needs the Store held throughout, which must be brief. A command that
// passes any of these limits goes on, or starts again, in ByCopy.
const (
	maxHeldEdits = 2048
	maxHeldBytes = 256 << 10
	maxHeldLoads = 64
)

// Mode is how a Txn edits the pages that are older than itself.
type Mode uint8

const (
	// InPlace remembers how to undo each edit.
	InPlace Mode = iota
	// ByCopy leaves them alone, and lets its own pages be written out as it goes.
	ByCopy
	// Probe ends with ErrRetry at the first edit, or after a few reads. It is for
	// finding out which pages a command will need.
	Probe
)

// Txn is the edits of one command. It is reused: Commit or Rollback ends one and begins the next.
type Txn struct {
	// Mode may be set before the first edit. It becomes ByCopy when a command proves long.
	Mode Mode
	// Cold turns Expect on. It is set at the first miss.
	Cold bool
	// Work counts what was done, until the owner resets it.
	Work Work

	store    Store
	held     bool
	editable PageID // pages from here on are edited in place,
	own      PageID // and from here on without undo; 0 before the first edit
	made     []PageID
	freed    []Link
	undo     []undo
	saved    []byte // what the undo records put back
	block    *savedBlock
	weight   int // bytes that were made or saved
	wanted   []PageID
	loaded   []*Page
}

// A savedBlock backs Txn.saved while there are edits, so that idle sessions hold none.
type savedBlock [16 << 10]byte

var savedBlocks = sync.Pool{New: func() any { return new(savedBlock) }}

// Work counts pages, except that Loads counts the times that some were missing.
type Work struct {
	Visited, Walked int // leaves: all, and those reached from a neighbour
	Made, Copied    int
	Loads           int
}

// undo takes back one edit in place.
type undo struct {
	page *Page
	kind undoKind
	at   int
	ref  Ref
	// The length of the bytes that this edit added to Txn.saved.
	saved    int
	items    leaf
	children []child
}

type undoKind uint8

const (
	undoRef undoKind = iota
	undoInsert
	undoRemove
	undoPatch
	undoRewrite
)

// NewTxn returns a Txn on the store.
func NewTxn(s Store) *Txn { return &Txn{store: s} }

// Open returns the tree with that root. The zero Ref gives a new one.
func (x *Txn) Open(root Ref) Tree { return Tree{Root: root, txn: x} }

// Edited reports whether there is anything to commit or roll back.
func (x *Txn) Edited() bool { return x.own != 0 }

// ReadingAhead reports whether it is worth calling Tree.Foresee.
func (x *Txn) ReadingAhead() bool { return x.Cold || x.store.ReadingAhead() }

// Held reports whether the Store is held.
func (x *Txn) Held() bool { return x.held }

// Reset ends a command.
func (x *Txn) Reset() { x.Mode, x.Cold, x.Work = InPlace, false, Work{} }

// Commit keeps the edits. Every tree that was edited must from now on be known by its
// new root, or have been dropped.
func (x *Txn) Commit() {
	if x.Edited() {
		x.hold()
		for _, l := range x.freed {
			x.store.Free(l)
		}
		x.end()
	}
}

// Rollback makes every tree what it was, under its old root.
func (x *Txn) Rollback() {
	if x.wanted = x.wanted[:0]; !x.Edited() {
		return
	}
	x.hold()
	for _, u := range slices.Backward(x.undo) {
		p, saved := u.page, x.saved[len(x.saved)-u.saved:]
		x.saved = x.saved[:len(x.saved)-u.saved]
		switch u.kind {
		case undoRef:
			p.children[u.at].Ref = u.ref
		case undoInsert:
			p.items = p.items.remove(u.at)
		case undoRemove:
			key, value := splitItem(saved)
			p.items = p.items.insert(u.at, key, value)
		case undoPatch:
			copy(p.items[u.at:], saved)
		case undoRewrite:
			p.items, p.children = u.items, u.children
		}
		x.remeasure(p)
	}
	for _, id := range x.made {
		x.store.Free(LinkTo(id))
	}
	x.end()
}

func (x *Txn) end() {
	x.release()
	clear(x.undo)
	x.made, x.freed, x.undo = emptied(x.made), emptied(x.freed), emptied(x.undo)
	if x.block != nil {
		savedBlocks.Put(x.block)
		x.block, x.saved = nil, nil
	}
	x.own, x.weight = 0, 0
}

// emptied drops a slice that one long command grew.
func emptied[T any](s []T) []T {
	const maxKept = 128
	if cap(s) > maxKept {
		return nil
	}
	return s[:0]
}

func (x *Txn) hold() {
	if x.held {
		return
	}
	unsealed, next := x.store.Hold()
	if x.held = true; x.own == 0 {
		x.own = next
	}
	if x.editable = unsealed; x.Mode == ByCopy {
		x.editable = max(unsealed, x.own)
	}
}

func (x *Txn) release() {
	if x.held {
		x.held = false
		x.store.Release()
	}
}

// checkLength leaves InPlace if the command has grown long.
func (x *Txn) checkLength() error {
	if x.Mode != InPlace || len(x.undo) < maxHeldEdits && x.weight < maxHeldBytes && x.Work.Loads < maxHeldLoads {
		return nil
	}
	if x.Mode = ByCopy; len(x.undo) > 0 {
		return ErrRetry
	}
	x.release()
	return nil
}

// begin and finish enclose each edit. It must make no Load between them.
func (x *Txn) begin() error {
	if x.Mode == Probe {
		return ErrRetry
	}
	if err := x.checkLength(); err != nil {
		return err
	}
	x.hold()
	return nil
}

func (x *Txn) finish() error {
	if x.Mode != ByCopy {
		return nil
	}
	x.release()
	return x.store.Pace()
}

func (x *Txn) page(l Link) (*Page, error) {
	if p := x.store.Cached(l); p != nil {
		return p, nil
	}
	pages, err := x.load(l.ID())
	if err != nil {
		return nil, err
	}
	p := pages[0]
	clear(pages)
	return p, nil
}

// load reads the pages, and after them those that are expected. The result is valid
// until the next load.
func (x *Txn) load(ids ...PageID) (pages []*Page, err error) {
	x.Cold = true
	x.Work.Loads++
	if err := x.checkLength(); err != nil {
		return nil, err
	}
	x.wanted = slices.DeleteFunc(x.wanted, func(id PageID) bool { return slices.Contains(ids, id) })
	all := slices.Insert(x.wanted, 0, ids...)
	x.loaded, err = x.store.Load(x.loaded[:0], all)
	x.wanted = all[:0]
	return x.loaded, err
}

// expect adds a page, unless it is 0, to the next load.
func (x *Txn) expect(id PageID) {
	const maxExpected = 64
	if id != 0 && len(x.wanted) < maxExpected && !slices.Contains(x.wanted, id) {
		x.wanted = append(x.wanted, id)
	}
}

// visit counts the arrival at a leaf.
func (x *Txn) visit() error {
	const maxProbed = 64
	if x.Work.Visited++; x.Mode == Probe && x.Work.Visited > maxProbed {
		return ErrRetry
	}
	return nil
}

func (x *Txn) newPage(items leaf, children []child) *Page {
	p := &Page{items: items, children: children}
	p.size = p.measure()
	x.store.Add(p)
	x.made = append(x.made, p.ID)
	x.weight += p.size
	x.Work.Made++
	return p
}

func (x *Txn) remeasure(p *Page) {
	if size := p.measure(); size != p.size {
		x.store.Grew(size - p.size)
		x.weight += max(size-p.size, 0)
		p.size = size
	}
}

func (x *Txn) free(l Link) { x.freed = append(x.freed, l) }

// note records how to undo an edit of p, unless p goes in a rollback anyway.
func (x *Txn) note(u undo, saved []byte) {
	if u.page.ID < x.own {
		if len(saved) > 0 && x.block == nil {
			x.block = savedBlocks.Get().(*savedBlock)
			x.saved = x.block[:0]
		}
		u.saved, x.saved = len(saved), append(x.saved, saved...)
		x.undo = append(x.undo, u)
		x.weight += len(saved)
	}
}

// rewrite gives a page new contents, which share no memory with the old.
func (x *Txn) rewrite(p *Page, items leaf, children []child) *Page {
	if p.ID < x.editable {
		x.free(LinkTo(p.ID))
		x.Work.Copied++
		return x.newPage(items, children)
	}
	x.note(undo{page: p, kind: undoRewrite, items: p.items, children: p.children}, nil)
	x.weight += p.size
	p.items, p.children = items, children
	x.remeasure(p)
	return p
}

// editableLeaf returns the leaf or its copy, which is about to grow by some bytes.
func (x *Txn) editableLeaf(p *Page, growth int) *Page {
	if p.ID >= x.editable {
		return p
	}
	return x.rewrite(p, p.items.withRoom(max(growth, 0)), nil)
}

func (x *Txn) editableBranch(p *Page) *Page {
	if p.ID >= x.editable {
		return p
	}
	return x.rewrite(p, nil, slices.Clone(p.children))
}
