package script

import (
	"container/list"
	"crypto/sha1"
	"encoding/hex"
	"sync"

	"terrace/engine/sandbox"
)

// maxEvalScripts is how many scripts that came only with EVAL are kept.
const maxEvalScripts = 500

// A script is a compiled body in the cache.
type script struct {
	sha   string
	body  string
	flags flags
	chunk *sandbox.Chunk
	bytes int64

	// Under cache.mu.
	order *list.List
	place *list.Element
}

// cache holds scripts by digest, and by body so that EVAL need not compute one.
type cache struct {
	mu     sync.Mutex
	bySHA  map[string]*script
	byBody map[string]*script
	// Least recently used first. Those of SCRIPT LOAD go only when memory is short.
	evaluated, loaded list.List
	bytes             int64
	evicted           uint64
}

func sha1Hex(text string) string {
	sum := sha1.Sum(bytesOf(text))
	return hex.EncodeToString(sum[:])
}

// find returns nil for an unknown digest. It counts as a use if touch is set.
func (c *cache) find(sha []byte, touch bool) *script {
	var folded [2 * sha1.Size]byte
	if len(sha) != len(folded) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.bySHA[string(sha)]
	if s == nil {
		s = c.bySHA[string(appendLower(folded[:0], sha))]
	}
	if s != nil && touch {
		s.order.MoveToBack(s.place)
	}
	return s
}

func (c *cache) findBody(body []byte) *script {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.byBody[string(body)]
	if s != nil {
		s.order.MoveToBack(s.place)
	}
	return s
}

// add keeps a script, perhaps one that is there already, and evicts others to stay within room.
func (c *cache) add(s *script, loaded bool, room int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.bySHA[s.sha]; old != nil {
		loaded = loaded || old.order == &c.loaded
		c.remove(old)
	}
	for c.evaluated.Len() > 0 && (c.bytes+s.bytes > room || !loaded && c.evaluated.Len() >= maxEvalScripts) {
		c.evictFrom(&c.evaluated)
	}
	for c.loaded.Len() > 0 && c.bytes+s.bytes > room {
		c.evictFrom(&c.loaded)
	}
	if c.bySHA == nil {
		c.bySHA, c.byBody = make(map[string]*script), make(map[string]*script)
	}
	if s.order = &c.evaluated; loaded {
		s.order = &c.loaded
	}
	s.place = s.order.PushBack(s)
	c.bySHA[s.sha], c.byBody[s.body] = s, s
	c.bytes += s.bytes
}

func (c *cache) evictFrom(order *list.List) {
	c.remove(order.Front().Value.(*script))
	c.evicted++
}

func (c *cache) remove(s *script) {
	s.order.Remove(s.place)
	delete(c.bySHA, s.sha)
	delete(c.byBody, s.body)
	c.bytes -= s.bytes
}

func (c *cache) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bySHA, c.byBody, c.bytes = nil, nil, 0
	c.evaluated.Init()
	c.loaded.Init()
}

func appendLower(dst, text []byte) []byte {
	for _, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
