package sandbox

import (
	"math"
	"time"

	lua "github.com/yuin/gopher-lua"
	"golang.org/x/sys/unix"

	"terrace/engine/sandbox/luart"
)

func openMath(L *lua.LState) *lua.LTable {
	const radiansPerDegree = math.Pi / 180
	generator := rand48(0x1234ABCD330E)
	library := luart.NewLibrary(L, map[string]lua.LGFunction{
		"abs": unary(math.Abs, 1), "ceil": unary(math.Ceil, 1), "floor": unary(math.Floor, 1),
		"sqrt": unary(math.Sqrt, -1), "exp": unary(math.Exp, 1), "log": unary(math.Log, 1), "log10": unary(log10, 1),
		"sin": unary(math.Sin, -1), "cos": unary(math.Cos, -1), "tan": unary(math.Tan, -1),
		"asin": unary(math.Asin, 1), "acos": unary(math.Acos, 1), "atan": unary(math.Atan, 1),
		"sinh": unary(math.Sinh, 1), "cosh": unary(math.Cosh, 1), "tanh": unary(math.Tanh, 1),
		"deg":   unary(func(x float64) float64 { return x / radiansPerDegree }, 1),
		"rad":   unary(func(x float64) float64 { return x * radiansPerDegree }, 1),
		"atan2": binary(math.Atan2), "pow": binary(luart.Pow), "fmod": binary(fmod), "mod": binary(fmod),
		"modf": mathModf, "frexp": mathFrexp, "ldexp": mathLdexp,
		"min":    extreme(func(x, best float64) bool { return x < best }),
		"max":    extreme(func(x, best float64) bool { return x > best }),
		"random": generator.random, "randomseed": generator.seed,
	})
	library.RawSetString("pi", lua.LNumber(math.Pi))
	library.RawSetString("huge", lua.LNumber(math.Inf(1)))
	return library
}

// unary wraps f. Outside its domain the result is a NaN with the sign that
// glibc gives it, which shows as "nan" or "-nan".
func unary(f func(float64) float64, nanSign float64) lua.LGFunction {
	return func(L *lua.LState) int {
		x := luart.CheckNumber(L, 1)
		y := f(x)
		if math.IsNaN(y) && !math.IsNaN(x) {
			y = math.Copysign(y, nanSign)
		}
		return luart.Return(L, luart.Number(y))
	}
}

func binary(f func(x, y float64) float64) lua.LGFunction {
	return func(L *lua.LState) int {
		return luart.Return(L, luart.Number(f(luart.CheckNumber(L, 1), luart.CheckNumber(L, 2))))
	}
}

// log10 is exact for powers of ten, which scripts use to count digits.
func log10(x float64) float64 {
	y := math.Log10(x)
	if whole := math.Round(y); math.Abs(whole) < 400 && math.Pow10(int(whole)) == x {
		return whole
	}
	return y
}

func fmod(x, y float64) float64 {
	if y == 0 || math.IsInf(x, 0) {
		return math.Copysign(math.NaN(), -1)
	}
	return math.Mod(x, y)
}

func mathModf(L *lua.LState) int {
	x := luart.CheckNumber(L, 1)
	whole, fraction := math.Modf(x)
	if math.IsInf(x, 0) {
		fraction = math.Copysign(0, x)
	}
	luart.PushNumber(L, whole)
	luart.PushNumber(L, fraction)
	return 2
}

func mathFrexp(L *lua.LState) int {
	fraction, exponent := math.Frexp(luart.CheckNumber(L, 1))
	luart.PushNumber(L, fraction)
	luart.PushNumber(L, float64(exponent))
	return 2
}

func mathLdexp(L *lua.LState) int {
	return luart.Return(L, luart.Number(math.Ldexp(luart.CheckNumber(L, 1), luart.CheckInt(L, 2))))
}

func extreme(beats func(x, best float64) bool) lua.LGFunction {
	return func(L *lua.LState) int {
		best := luart.CheckNumber(L, 1)
		for i := 2; i <= L.GetTop(); i++ {
			if x := luart.CheckNumber(L, i); beats(x, best) {
				best = x
			}
		}
		return luart.Return(L, luart.Number(best))
	}
}

// rand48 is the state of POSIX's lrand48, which Redis gives to scripts. As in
// Redis 7, one run goes on where the last has stopped.
type rand48 uint64

func (r *rand48) seed(L *lua.LState) int {
	*r = rand48(uint32(luart.CheckInt(L, 1)))<<16 | 0x330E
	return 0
}

func (r *rand48) random(L *lua.LState) int {
	*r = (*r*0x5DEECE66D + 0xB) & (1<<48 - 1)
	fraction := float64(*r>>17%math.MaxInt32) / math.MaxInt32
	low, top := 1, L.GetTop()
	switch top {
	case 0:
		return luart.Return(L, lua.LNumber(fraction))
	case 1:
	case 2:
		low = luart.CheckInt(L, 1)
	default:
		luart.Errorf(L, "wrong number of arguments")
	}
	high := luart.CheckInt(L, top)
	if low > high {
		luart.ArgError(L, top, "interval is empty")
	}
	return luart.Return(L, luart.Number(math.Floor(fraction*float64(high-low+1))+float64(low)))
}

func openOS(L *lua.LState) *lua.LTable {
	return luart.NewLibrary(L, map[string]lua.LGFunction{"clock": osClock})
}

// osClock is the processor time of the process, in seconds.
func osClock(L *lua.LState) int {
	var used unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used); err != nil {
		luart.Errorf(L, "cannot read the clock: %v", err)
	}
	return luart.Return(L, lua.LNumber(time.Duration(used.Nano()).Truncate(time.Microsecond).Seconds()))
}
