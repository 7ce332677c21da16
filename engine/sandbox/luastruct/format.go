package luastruct

import (
	"math"
	"math/bits"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	maxIntegerSize = 32
	nativeAlign    = 8
)

// format reads the options of a format string one by one. Sizes and the default
// byte order are those of x86-64, whatever the machine.
type format struct {
	L         *lua.LState
	rest      string
	bigEndian bool
	align     int

	option byte
	size   int
}

func formatArg(L *lua.LState) format {
	text := luart.CheckString(L, 1)
	luart.Tick(L, len(text))
	return format{L: L, rest: luart.CString(text), align: 1}
}

// next moves to the following option, if there is one.
func (f *format) next() bool {
	if f.rest == "" {
		return false
	}
	f.option, f.rest = f.rest[0], f.rest[1:]
	switch f.option {
	case 'b', 'B', 'x':
		f.size = 1
	case 'h', 'H':
		f.size = 2
	case 'f':
		f.size = 4
	case 'l', 'L', 'T', 'd':
		f.size = 8
	case 'c':
		f.size = f.number(1)
	case 'i', 'I':
		if f.size = f.number(4); f.size > maxIntegerSize {
			luart.Errorf(f.L, "integral size %d is larger than limit of %d", f.size, maxIntegerSize)
		}
	default:
		f.size = 0
	}
	return true
}

func (f *format) number(fallback int) int {
	n, digits := 0, 0
	for ; digits < len(f.rest) && f.rest[digits]-'0' < 10; digits++ {
		if n = n*10 + int(f.rest[digits]-'0'); n > math.MaxInt32 {
			luart.Errorf(f.L, "integral size overflow")
		}
	}
	if digits == 0 {
		return fallback
	}
	f.rest = f.rest[digits:]
	return n
}

// padding returns the bytes to skip before the option's value, at an offset.
// The mask is the C library's, odd as it is for sizes that are no power of two.
func (f *format) padding(offset int) int {
	if f.size == 0 || f.option == 'c' {
		return 0
	}
	unit := min(f.size, f.align)
	return (unit - offset&(unit-1)) & (unit - 1)
}

// control obeys an option that stands for no value.
func (f *format) control() {
	switch f.option {
	case ' ':
	case '<', '>':
		f.bigEndian = f.option == '>'
	case '!':
		if f.align = f.number(nativeAlign); bits.OnesCount(uint(f.align)) != 1 {
			luart.Errorf(f.L, "alignment %d is not a power of 2", f.align)
		}
	default:
		luart.ArgError(f.L, 1, "invalid format option '"+string([]byte{f.option})+"'")
	}
}

// shift returns the place, in bits, of the value's ith byte.
func (f *format) shift(i int) int {
	if f.bigEndian {
		i = f.size - 1 - i
	}
	return 8 * i
}

// appendBits appends the option's value. Past 8 bytes it has zeros, whatever its sign.
func (f *format) appendBits(out []byte, value uint64) []byte {
	for i := range f.size {
		out = append(out, byte(value>>f.shift(i)))
	}
	return out
}

// bits reads the option's value from the start of data.
func (f *format) bits(data string) (value uint64) {
	for i := range f.size {
		value |= uint64(data[i]) << f.shift(i)
	}
	return value
}

// signed is bits with the sign extended. The sign's place wraps around at 64
// bits, as a shift in C does on x86-64.
func (f *format) signed(data string) int64 {
	value, sign := f.bits(data), ^uint64(0)<<((8*f.size-1)&63)
	if value&sign != 0 {
		value |= sign
	}
	return int64(value)
}
