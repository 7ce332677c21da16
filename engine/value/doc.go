// Package value says what Redis's data types mean, in either of their forms: small and
// in Redis's own bytes, or large and in trees of pages.
//
// A command opens a value from its Head, through a Context; reads or edits it; and asks
// it for its new Head. An absent key's zero Head opens as an empty value, and a value that
// has become empty gives a zero Head. Opening copies the head's bytes, so a value stays
// readable after its key is unlocked.
//
// Any method that can read a page returns an error, which the caller must pass up without
// storing the value: the command's edits are then rolled back. Nothing here is safe for
// concurrent use. Bytes that a value shows are read-only, and valid until its next edit.
package value
