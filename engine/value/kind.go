package value

// Type is what TYPE tells.
type Type uint8

// The types.
const (
	TypeNone Type = iota
	TypeString
	TypeList
	TypeHash
	TypeSet
	TypeZSet
	TypeStream
	TypeBloom
)

func (t Type) String() string {
	return [...]string{"none", "string", "list", "hash", "set", "zset", "stream", "MBbloom--"}[t]
}

// Kind is a value's type and form. Its numbers are stored on disk, and are below 32.
type Kind uint8

// The first three kinds of string hold the string's plain text.
const (
	None Kind = iota
	StringInt
	StringEmbedded
	StringRaw
	StringPaged
	ListPacked
	ListPaged
	HashPacked
	HashPaged
	HashPackedTimed
	HashPagedTimed
	SetInts
	SetPacked
	SetPaged
	ZSetPacked
	ZSetPaged
	StreamPaged
	BloomPacked
	BloomPaged
)

var kinds = [...]struct {
	of           Type
	encoding     string
	paged, timed bool
}{
	StringInt:       {of: TypeString, encoding: "int"},
	StringEmbedded:  {of: TypeString, encoding: "embstr"},
	StringRaw:       {of: TypeString, encoding: "raw"},
	StringPaged:     {of: TypeString, encoding: "raw", paged: true},
	ListPacked:      {of: TypeList, encoding: "listpack"},
	ListPaged:       {of: TypeList, encoding: "quicklist", paged: true},
	HashPacked:      {of: TypeHash, encoding: "listpack"},
	HashPaged:       {of: TypeHash, encoding: "hashtable", paged: true},
	HashPackedTimed: {of: TypeHash, encoding: "listpackex", timed: true},
	HashPagedTimed:  {of: TypeHash, encoding: "hashtable", paged: true, timed: true},
	SetInts:         {of: TypeSet, encoding: "intset"},
	SetPacked:       {of: TypeSet, encoding: "listpack"},
	SetPaged:        {of: TypeSet, encoding: "hashtable", paged: true},
	ZSetPacked:      {of: TypeZSet, encoding: "listpack"},
	ZSetPaged:       {of: TypeZSet, encoding: "skiplist", paged: true},
	StreamPaged:     {of: TypeStream, encoding: "stream", paged: true},
	BloomPacked:     {of: TypeBloom, encoding: "raw"},
	BloomPaged:      {of: TypeBloom, encoding: "raw", paged: true},
}

// Type returns the type that the kind is a form of.
func (k Kind) Type() Type { return kinds[k].of }

// Encoding returns the name that OBJECT ENCODING gives.
func (k Kind) Encoding() string { return kinds[k].encoding }

// Paged reports whether a head of the kind starts with the roots of trees.
func (k Kind) Paged() bool { return kinds[k].paged }

// Timed reports whether a head of the kind ends with FieldDeadlines.
func (k Kind) Timed() bool { return kinds[k].timed }
