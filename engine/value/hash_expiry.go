package value

// ExpireFields removes up to limit expired fields from a timed hash, which has at least one.
// It returns the new head and the fields.
func (x *Context) ExpireFields(h Head, now int64, limit int) (Head, [][]byte, error) {
	panic("value: no command makes a timed hash")
}
