package codec

import (
	"math"
	"math/big"
	"math/bits"
)

// Redis prints doubles with Loitsch's Grisu2. Its digits always read back as the
// same double, but they are not always the fewest or the nearest, as strconv's
// are, so replies match only if we take the same steps.

// wideFloat is mantissa * 2^exponent.
type wideFloat struct {
	mantissa uint64
	exponent int
}

const firstPower, powerStep = -348, 8

// powersOfTen holds 10^(firstPower + i*powerStep), rounded to 64 bits.
var powersOfTen = func() (powers [87]wideFloat) {
	for i := range powers {
		k := int64(firstPower + i*powerStep)
		exact := new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(max(k, -k)), nil))
		if k < 0 {
			exact.Inv(exact)
		}
		f := new(big.Float).SetPrec(64).SetRat(exact)
		exponent := f.MantExp(f)
		mantissa, _ := f.SetMantExp(f, 64).Uint64()
		powers[i] = wideFloat{mantissa, exponent - 64}
	}
	return powers
}()

// mulHigh returns the upper half of a*b, rounded.
func mulHigh(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high + low>>63
}

// grisu2 appends to an empty slice the digits for which digits * 10^scale reads
// as f, which is finite and above zero.
func grisu2(digits []byte, f float64) (_ []byte, scale int) {
	const hiddenBit = 1 << 52
	raw := math.Float64bits(f)
	mantissa, exponent := raw%hiddenBit, -1074
	if raw >= hiddenBit {
		mantissa, exponent = mantissa|hiddenBit, int(raw>>52)-1075
	}
	// Whatever is less than halfway to f's neighbours reads as f.
	shift := bits.LeadingZeros64(mantissa)
	mantissa, exponent = mantissa<<shift, exponent-shift
	above := uint64(1) << (shift - 1)
	below := above
	if mantissa == 1<<63 && raw >= hiddenBit {
		below /= 2
	}

	// Scale by a power of ten that leaves 32 to 60 bits of fraction.
	i := (int(float64(-(exponent+len(powersOfTen)))*(math.Ln2/math.Ln10)) - firstPower) / powerStep
	for exponent+powersOfTen[i].exponent+64 < -60 {
		i++
	}
	for exponent+powersOfTen[i].exponent+64 > -32 {
		i--
	}
	power := powersOfTen[i]
	point := uint(-(exponent + power.exponent + 64))
	upper := mulHigh(mantissa+above, power.mantissa) - 1
	width := upper - (mulHigh(mantissa-below, power.mantissa) + 1)
	distance := upper - mulHigh(mantissa, power.mantissa)
	scale = -(firstPower + i*powerStep)

	// Take the upper bound's digits until what is left is within the interval.
	whole, fraction := uint32(upper>>point), upper&(1<<point-1)
	unit, places := uint32(1), 0
	for unit <= whole/10 {
		unit, places = unit*10, places+1
	}
	for ; unit > 0; unit, places = unit/10, places-1 {
		digits, whole = append(digits, '0'+byte(whole/unit)), whole%unit
		if rest := uint64(whole)<<point + fraction; rest <= width {
			return lowerLastDigit(digits, rest, uint64(unit)<<point, distance, width), scale + places
		}
	}
	for {
		fraction, width, distance, scale = fraction*10, width*10, distance*10, scale-1
		digits, fraction = append(digits, '0'+byte(fraction>>point)), fraction&(1<<point-1)
		if fraction < width {
			return lowerLastDigit(digits, fraction, 1<<point, distance, width), scale
		}
	}
}

// lowerLastDigit moves digits nearer to the exact value, a step at a time.
// Measured down from the upper bound, they are at rest, the exact value is at
// distance, and the lower bound is at width.
func lowerLastDigit(digits []byte, rest, step, distance, width uint64) []byte {
	for rest < distance && width-rest >= step && (rest+step < distance || distance-rest > rest+step-distance) {
		digits[len(digits)-1]--
		rest += step
	}
	return digits
}
