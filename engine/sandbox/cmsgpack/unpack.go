package cmsgpack

import (
	"math"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

const (
	// maxDepth bounds recursion. Redis runs out of Lua stack about there.
	maxDepth = 4000
	tooMany  = "too many return values at once; use unpack_one or unpack_limit instead."
)

// unpack returns all the values in the first argument or, given a limit or an
// offset, the offset of the rest (-1 at the end) and so many values.
func (c *codec) unpack(L *lua.LState, limit, offset int) int {
	data := luart.CheckString(L, 1)
	if offset < 0 || limit < 0 {
		// Redis gives the length for the limit.
		luart.Errorf(L, "Invalid request to unpack with offset of %d and limit of %d.", int32(offset), len(data))
	}
	if offset > len(data) {
		luart.Errorf(L, "Start offset %d greater than input length %d.", int32(offset), len(data))
	}
	all := limit == 0 && offset == 0
	d := decoder{L: L, rest: data[offset:], stack: c.stack.Borrow()}
	L.SetTop(1)
	count := 0
	for ; d.rest != "" && (all || count < limit); count++ {
		luart.CheckStack(L, 1, tooMany)
		L.Push(d.value(0))
	}
	c.stack.Return(d.stack)
	if all {
		return count
	}
	next := len(data) - len(d.rest)
	if d.rest == "" {
		next = -1
	}
	L.Replace(1, luart.Int(next))
	return 1 + count
}

// decoder trusts no length: a table is made only once its contents are read.
type decoder struct {
	L     *lua.LState
	rest  string
	stack luart.Stack
}

func (d *decoder) take(n uint64) string {
	if n > uint64(len(d.rest)) {
		luart.Errorf(d.L, "Missing bytes in input.")
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) uint(size uint64) (n uint64) {
	for _, c := range []byte(d.take(size)) {
		n = n<<8 | uint64(c)
	}
	return n
}

func (d *decoder) value(depth int) lua.LValue {
	tag := d.take(1)[0]
	switch {
	case tag < fixMap || tag >= fixNegative:
		return luart.Int(int(int8(tag)))
	case tag < fixArray:
		return d.pairs(uint64(tag-fixMap), depth)
	case tag < fixString:
		return d.array(uint64(tag-fixArray), depth)
	case tag < tagNil:
		return lua.LString(d.take(uint64(tag - fixString)))
	}
	switch tag {
	case tagNil:
		return lua.LNil
	case tagFalse, tagTrue:
		return lua.LBool(tag == tagTrue)
	case tagFloat32:
		return lua.LNumber(math.Float32frombits(uint32(d.uint(4))))
	case tagFloat64:
		return lua.LNumber(math.Float64frombits(d.uint(8)))
	case tagUint8, tagUint8 + 1, tagUint8 + 2, tagUint8 + 3:
		return luart.Int(int(d.uint(1 << (tag - tagUint8)))) // negative from 2^63 on, as in Redis
	case tagInt8, tagInt8 + 1, tagInt8 + 2, tagInt8 + 3:
		size := uint64(1) << (tag - tagInt8)
		return luart.Int(int(d.uint(size)<<(64-8*size)) >> (64 - 8*size))
	case tagString8, tagString8 + 1, tagString8 + 2:
		return lua.LString(d.take(d.uint(1 << (tag - tagString8))))
	case tagArray16, tagArray16 + 1:
		return d.array(d.uint(2<<(tag-tagArray16)), depth)
	case tagMap16, tagMap16 + 1:
		return d.pairs(d.uint(2<<(tag-tagMap16)), depth)
	}
	luart.Errorf(d.L, "Bad data format in input.")
	return nil
}

// nested stacks a value inside a table at the depth.
func (d *decoder) nested(depth int) {
	if depth+1 >= maxDepth {
		luart.Errorf(d.L, "stack overflow (%s)", tooMany)
	}
	d.stack.Push(d.L, d.value(depth+1))
}

func (d *decoder) array(count uint64, depth int) lua.LValue {
	for range count {
		d.nested(depth)
	}
	return d.stack.PopArray(d.L, int(count))
}

func (d *decoder) pairs(count uint64, depth int) lua.LValue {
	for range count {
		d.nested(depth)
		d.nested(depth)
	}
	return d.stack.PopMap(d.L, int(count))
}
