package command

import (
	"bytes"
	"math/big"
	"regexp"
	"strconv"
)

// Redis on x86 computes INCRBYFLOAT in C's 80-bit long double. These limits
// make math/big give the same digits on every machine. The exponents are those
// of big.Float.MantExp. Subnormal numbers keep too many bits here, but they are
// far too small to show in a result.
const (
	longDoubleBits        = 64
	longDoubleMaxExponent = 16384
	longDoubleMinExponent = -16445

	maxFloatText = 5*1024 - 1
	// No mantissa of maxFloatText digits brings a larger exponent back in range.
	maxWrittenExponent = 40000

	errNotFloat Error = "ERR value is not a valid float"
)

// floatSyntax is what C's strtold takes, less NaN and leading spaces. Its
// groups are infinity, then mantissa and exponent in decimal and in hexadecimal.
var floatSyntax = regexp.MustCompile(`^[+-]?(?i:(inf|infinity)` +
	`|(\d+\.?\d*|\.\d+)(?:e([+-]?\d+))?` +
	`|0x([[:xdigit:]]+\.?[[:xdigit:]]*|\.[[:xdigit:]]+)(?:p([+-]?\d+))?)$`)

func parseLongDouble(text []byte) (*big.Float, error) {
	if len(text) > maxFloatText {
		return nil, errNotFloat
	}
	groups := floatSyntax.FindSubmatch(text)
	if groups == nil {
		return nil, errNotFloat
	}
	x := new(big.Float).SetPrec(longDoubleBits)
	if groups[1] != nil {
		return x.SetInf(text[0] == '-'), nil
	}
	mantissa, exponent := groups[2], groups[3]
	if mantissa == nil {
		mantissa, exponent = groups[4], groups[5]
	}
	if len(bytes.Trim(mantissa, "0.")) == 0 {
		return x, nil
	}
	if exponent != nil {
		if n, err := strconv.Atoi(string(exponent)); err != nil || n > maxWrittenExponent || n < -maxWrittenExponent {
			return nil, errNotFloat
		}
	}
	// Going through a fraction rounds only once; big.Float's own parser rounds twice.
	exact, ok := new(big.Rat).SetString(string(text))
	if !ok {
		return nil, errNotFloat
	}
	if e := x.SetRat(exact).MantExp(nil); e > longDoubleMaxExponent || e <= longDoubleMinExponent && roundsToZero(exact) {
		return nil, errNotFloat
	}
	return x, nil
}

// roundsToZero reports whether x is at most half of the least long double.
func roundsToZero(x *big.Rat) bool {
	return new(big.Int).Lsh(x.Num(), 1-longDoubleMinExponent).CmpAbs(x.Denom()) <= 0
}

func addLongDoubles(x, y *big.Float) (sum *big.Float, finite bool) {
	if x.IsInf() || y.IsInf() {
		return nil, false
	}
	sum = new(big.Float).SetPrec(longDoubleBits).Add(x, y)
	return sum, sum.MantExp(nil) <= longDoubleMaxExponent
}

// formatLongDouble gives 17 decimals, less the trailing zeros.
func formatLongDouble(x *big.Float) []byte {
	text := bytes.TrimSuffix(bytes.TrimRight(x.Append(nil, 'f', 17), "0"), []byte("."))
	if string(text) == "-0" {
		return text[1:]
	}
	return text
}
