package cjson

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// decoder builds values from the tokens of one text.
type decoder struct {
	scanner
	codec *codec
	stack luart.Stack
	depth int
}

// cjson.decode(text)
func (c *codec) decode(L *lua.LState) int {
	checkOneArgument(L)
	text := luart.CheckString(L, 1)
	if len(text) >= 2 && (text[0] == 0 || text[1] == 0) {
		luart.Errorf(L, "JSON parser does not support UTF-16 or UTF-32")
	}
	luart.Tick(L, len(text))
	d := decoder{
		scanner: scanner{L: L, text: luart.CString(text), lenient: c.decodeInvalid == on},
		codec:   c, stack: c.stack.Borrow(),
	}
	d.next()
	value := d.value()
	d.expect(tokenEnd, "the end")
	c.stack.Return(d.stack)
	return luart.Return(L, value)
}

func (d *decoder) expect(kind token, expected string) {
	if d.token != kind {
		d.fail(expected)
	}
}

func (d *decoder) fail(expected string) {
	found := d.fault
	if d.token != tokenFault {
		found = d.token.String()
	}
	luart.Errorf(d.L, "Expected %s but found %s at character %d", expected, found, d.start+1)
}

// value reads the value that starts at the current token, and moves past it.
func (d *decoder) value() (v lua.LValue) {
	switch d.token {
	case tokenString, tokenNumber, tokenBoolean, tokenNull:
		v = d.scalar
	case tokenObject:
		v = d.stack.PopMap(d.L, d.items(tokenObjectEnd, "comma or object end"))
	case tokenArray:
		array := d.stack.PopArray(d.L, d.items(tokenArrayEnd, "comma or array end"))
		if d.codec.markArrays == on {
			d.stack.Push(d.L, lua.LString(arrayMark))
			d.stack.Push(d.L, lua.LTrue)
			mark := d.stack.PopMap(d.L, 1)
			luart.Freeze(mark)
			luart.SetMetatable(d.L, array, mark)
		}
		v = array
	default:
		d.fail("value")
	}
	d.next()
	return v
}

// items stacks the elements or members up to the closing token, and counts them.
func (d *decoder) items(closer token, expected string) (count int) {
	if d.depth++; d.depth > min(d.codec.decodeDepth, maxDepth) {
		luart.Errorf(d.L, "Found too many nested data structures (%d) at character %d", d.depth, d.pos)
	}
	for d.next(); d.token != closer; count++ {
		if count > 0 {
			d.expect(tokenComma, expected)
			d.next()
		}
		if closer == tokenObjectEnd {
			d.expect(tokenString, "object key string")
			d.stack.Push(d.L, d.value())
			d.expect(tokenColon, "colon")
			d.next()
		}
		d.stack.Push(d.L, d.value())
	}
	d.depth--
	return count
}
