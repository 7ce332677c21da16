package luart

import (
	"math"
	"math/big"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Operators are what compiled code calls where gopher-lua's instruction is
// wrong or knows no limits. They hold no state, and are not a level of the stack.
var (
	// OpTick(bytes) starts each function and each round of a loop, which
	// allocates about so much in instructions that cannot charge for it.
	OpTick = operator(tick)
	// OpStore(object, key, value) is object[key] = value.
	OpStore = operator(store)
	// OpStoreGlobal(value, name) is name = value.
	OpStoreGlobal = operator(storeGlobal)
	// OpStoreItems(table, first, ...) stores a constructor's items.
	OpStoreItems = operator(storeItems)
	// OpConcat(...) joins its arguments.
	OpConcat = operator(concat)
	// OpLength(v) is #v.
	OpLength = operator(length)
	// OpForBounds(start, limit, step) returns them as numbers.
	OpForBounds = operator(forBounds)
	// OpModulo(a, b) is a % b.
	OpModulo = Arithmetic("__mod")
	// OpPower(a, b) is a ^ b.
	OpPower = Arithmetic("__pow")

	// Operators numbers them, for string.dump.
	Operators = []*lua.LFunction{OpTick, OpStore, OpStoreGlobal, OpStoreItems, OpConcat, OpLength, OpForBounds, OpModulo, OpPower}
)

func operator(f lua.LGFunction) *lua.LFunction { return &lua.LFunction{IsG: true, GFunction: f} }

func isOperator(fn *lua.LFunction) bool { return fn.Env == nil }

// Return pushes v and returns 1, for a Go function with one result.
func Return(L *lua.LState, v lua.LValue) int {
	L.Push(v)
	return 1
}

func tick(L *lua.LState) int {
	m := meterOf(L)
	m.building = 0
	bytes := int(Arguments(L)[0].(lua.LNumber))
	if bytes > m.credit {
		checkNesting(L)
	}
	m.spend(bytes, 0)
	return 0
}

func store(L *lua.LState) int {
	args := Arguments(L)
	assign(L, args[0], args[1], args[2])
	return 0
}

func storeGlobal(L *lua.LState) int {
	assign(L, threadOf(L).currentFrame.Parent.Fn.Env, L.Get(2), L.Get(1))
	return 0
}

func assign(L *lua.LState, object, key, value lua.LValue) {
	operand := 0
	for range lua.MaxTableGetLoop {
		handler := Metamethod(L, object, "__newindex")
		if t, ok := object.(*lua.LTable); ok {
			if handler == lua.LNil || Get(t, key) != lua.LNil {
				Set(L, t, key, value)
				return
			}
		} else if handler == lua.LNil {
			operandError(L, "index", operand, object)
		}
		if handler.Type() == lua.LTFunction {
			Apply(L, handler, object, key, value)
			return
		}
		object, operand = handler, unnamed
	}
	runError(L, "loop in settable")
}

func storeItems(L *lua.LState) int {
	args := Arguments(L)
	h, first, items := tableOf(args[0].(*lua.LTable)), int(args[1].(lua.LNumber)), args[2:]
	end := first - 1 + len(items)
	if end > cap(h.array) && first > 1 { // more may follow
		h.array = slices.Grow(h.array, end-len(h.array))
		allocate(L, len(items)*slotBytes)
	}
	h.resize(L, max(end, len(h.array)))
	copy(h.array[first-1:], items)
	return 0
}

func binaryMetamethod(L *lua.LState, a, b lua.LValue, event string) lua.LValue {
	if handler := Metamethod(L, a, event); handler != lua.LNil {
		return handler
	}
	return Metamethod(L, b, event)
}

// concat works from the right, as Lua does, and joins each run of strings and
// numbers at once.
func concat(L *lua.LState) int {
	for n := L.GetTop(); n > 1; {
		args := Arguments(L)[:n]
		first := n
		for first > 0 && lua.LVCanConvToString(args[first-1]) {
			first--
		}
		if first < n-1 {
			args[first] = Join(L, args[first:], "")
			n = first + 1
		} else {
			handler := binaryMetamethod(L, args[n-2], args[n-1], "__concat")
			if handler == lua.LNil {
				culprit := n - 2
				if lua.LVCanConvToString(args[culprit]) {
					culprit++
				}
				operandError(L, "concatenate", culprit, args[culprit])
			}
			n--
			L.Replace(n, Apply(L, handler, args[n-1], args[n]))
		}
	}
	return Return(L, L.Get(1))
}

// Join concatenates strings and numbers.
func Join(L *lua.LState, values []lua.LValue, separator string) lua.LValue {
	const usualNumber = 14
	size := len(separator) * max(len(values)-1, 0)
	for _, v := range values {
		if s, ok := v.(lua.LString); ok {
			size += len(s)
		} else {
			size += usualNumber
		}
	}
	allocate(L, size)
	var joined strings.Builder
	joined.Grow(size)
	for i, v := range values {
		if i > 0 && separator != "" {
			joined.WriteString(separator)
		}
		if s, ok := v.(lua.LString); ok {
			joined.WriteString(string(s))
		} else {
			var digits [24]byte
			joined.Write(AppendNumber(digits[:0], float64(v.(lua.LNumber))))
		}
	}
	return lua.LString(joined.String())
}

func length(L *lua.LState) int {
	switch v := Arguments(L)[0].(type) {
	case lua.LString:
		PushNumber(L, float64(len(v)))
	case *lua.LTable:
		PushNumber(L, float64(Len(v)))
	default:
		handler := Metamethod(L, v, "__len")
		if handler == lua.LNil {
			operandError(L, "get length of", 0, v)
		}
		L.Push(Apply(L, handler, v, lua.LNil))
	}
	return 1
}

func forBounds(L *lua.LState) int {
	args := Arguments(L)
	for i, role := range [...]string{"initial value", "limit", "step"} {
		if _, ok := args[i].(lua.LNumber); ok {
			continue
		}
		f, ok := ToNumber(args[i])
		if !ok {
			runError(L, "'for' "+role+" must be a number")
		}
		args[i] = Number(f)
	}
	return 3
}

const arithmetic = "perform arithmetic on"

// Calculation returns what an arithmetic event does to numbers.
func Calculation(event string) func(a, b float64) float64 {
	return calculations[event]
}

var calculations = map[string]func(a, b float64) float64{
	"__add": func(a, b float64) float64 { return a + b },
	"__sub": func(a, b float64) float64 { return a - b },
	"__mul": func(a, b float64) float64 { return a * b },
	"__div": func(a, b float64) float64 { return a / b },
	"__unm": func(a, _ float64) float64 { return -a },
	// The conversion keeps the compiler from fusing the last two steps.
	"__mod": func(a, b float64) float64 { return a - float64(math.Floor(a/b)*b) },
	"__pow": Pow,
}

// Arithmetic returns the operator for an event such as "__add".
func Arithmetic(event string) *lua.LFunction {
	calculate := Calculation(event)
	return operator(func(L *lua.LState) int {
		a, b := L.Get(1), L.Get(-1)
		x, aIsNumber := ToNumber(a)
		y, bIsNumber := ToNumber(b)
		if aIsNumber && bIsNumber {
			return Return(L, Number(calculate(x, y)))
		}
		handler := binaryMetamethod(L, a, b, event)
		if handler == lua.LNil && aIsNumber {
			operandError(L, arithmetic, 1, b)
		} else if handler == lua.LNil {
			operandError(L, arithmetic, 0, a)
		}
		return Return(L, Apply(L, handler, a, b))
	})
}

// Pow is C's pow. For a whole exponent math.Pow rounds at every step, so that
// 10^-5 or 10^25 would not equal the literal.
func Pow(x, y float64) float64 {
	rough := math.Pow(x, y)
	exact := x == 2 || y == 2 || x == math.Trunc(x) && y >= 0 && math.Abs(rough) < 1<<53
	switch {
	case math.IsNaN(rough) && !math.IsNaN(x) && !math.IsNaN(y):
		return math.Copysign(rough, -1)
	case exact || y != math.Trunc(y) || math.Abs(y) > 1<<20 || rough == 0 || math.IsNaN(rough) || math.IsInf(rough, 0) || y == 0 || math.IsInf(x, 0):
		return rough
	}
	const precision = 128
	product, square := big.NewFloat(1).SetPrec(precision), big.NewFloat(x).SetPrec(precision)
	for n := int(math.Abs(y)); n > 0; n >>= 1 {
		if n&1 != 0 {
			product.Mul(product, square)
		}
		square.Mul(square, square)
	}
	if y < 0 {
		product.Quo(big.NewFloat(1), product)
	}
	f, _ := product.Float64()
	return f
}
