package codec

import "strings"

// AppendQuoted appends text in double quotes and in printable ASCII, as MONITOR shows an
// argument. SplitArgs reads it back.
func AppendQuoted(dst, text []byte) []byte {
	const special, letters, digits = "\"\\\n\r\t\a\b", `"\nrtab`, "0123456789abcdef"
	dst = append(dst, '"')
	for _, c := range text {
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(special, c); i >= 0 {
			dst = append(dst, '\\', letters[i])
		} else {
			dst = append(dst, '\\', 'x', digits[c>>4], digits[c&15])
		}
	}
	return append(dst, '"')
}
