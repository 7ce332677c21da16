package codec

import "errors"

// ErrBadZipmap says that bytes are not a well-formed zipmap.
var ErrBadZipmap = errors.New("malformed zipmap")

// ListpackFromZipmap checks a zipmap of under 2 GiB, the small hash of Redis before 2.6, and
// returns its fields and values in a listpack that reuses buf. A zipmap is a count u8, which
// means nothing from zipLong on; pairs; and a terminator. A pair is
//
//	size | field | size | unused bytes u8 | value | those bytes
func ListpackFromZipmap(buf, b []byte) (Listpack, error) {
	if len(b) < 2 || b[len(b)-1] != zipEnd {
		return nil, ErrBadZipmap
	}
	l, count := NewListpack(buf), 0
	for rest := b[1 : len(b)-1]; len(rest) > 0; count++ {
		fieldSize, field, ok := cutZipSize(rest)
		if !ok || fieldSize > uint64(len(field)) {
			return nil, ErrBadZipmap
		}
		valueSize, value, ok := cutZipSize(field[fieldSize:])
		if !ok || len(value) == 0 || valueSize+uint64(value[0]) >= uint64(len(value)) {
			return nil, ErrBadZipmap
		}
		l, rest = l.Append(field[:fieldSize]).Append(value[1:][:valueSize]), value[1+valueSize+uint64(value[0]):]
	}
	if b[0] < zipLong && int(b[0]) != count {
		return nil, ErrBadZipmap
	}
	return l, nil
}
