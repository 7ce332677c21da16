// Package tree is the counted copy-on-write B+tree under every large value.
//
// A Tree is a sequence of items, each a key and a value. It is either sorted by its
// keys, bytewise, or has only empty keys and is addressed by position. Every branch
// knows how many items lie below it, so rank and position cost O(log n).
//
// Pages are numbered from one counter. A page is edited in place until the Store seals
// it; after that an edit makes a copy under a new number, and frees the old one. A Txn
// groups one command's edits, to any number of trees, and can take them all back.
//
// Nothing here is safe for concurrent use: whoever holds a key's lock owns its trees.
// Sealed pages may be read by anyone. The keys and values that a tree shows are
// read-only, and valid until its next edit; so they must be copied before they are
// passed to an edit of the same tree.
package tree
