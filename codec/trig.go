package codec

import (
	"math"
	"math/big"
)

// Package math's sine and arcsine are often off in the last bit, where C's are
// nearly always the nearest double, and GEOSEARCHSTORE STOREDIST shows that bit.
// The functions here carry extra precision, and so round as C's do.

// doubleDouble is the sum of two doubles, the second a correction to the first.
type doubleDouble struct{ high, low float64 }

const anglesPerRadian = 128

// angleTable holds the sine and cosine of i/anglesPerRadian, up to pi.
var angleTable = func() (table [403]struct{ sin, cos doubleDouble }) {
	number := func(f float64) *big.Float { return big.NewFloat(f).SetPrec(160) }
	// One step's cosine and sine are the even and odd terms of a series.
	step, term := [2]*big.Float{number(0), number(0)}, number(1)
	for n := range 20 {
		step[n%2].Add(step[n%2], term)
		if term.Quo(term, number(float64(n+1)*anglesPerRadian)); n%2 == 1 {
			term.Neg(term)
		}
	}
	split := func(f *big.Float) (d doubleDouble) {
		d.high, _ = f.Float64()
		d.low, _ = number(0).Sub(f, number(d.high)).Float64()
		return d
	}
	times := func(a, b *big.Float) *big.Float { return number(0).Mul(a, b) }
	sin, cos := number(0), number(1)
	for i := range table {
		table[i].sin, table[i].cos = split(sin), split(cos)
		sin, cos = number(0).Add(times(sin, step[0]), times(cos, step[1])),
			number(0).Sub(times(cos, step[0]), times(sin, step[1]))
	}
	return table
}()

// rotate returns a*cos(d) + b*sin(d) for d within half a step of the table.
func rotate(a, b doubleDouble, d float64) doubleDouble {
	square := d * d
	cosLessOne := square * math.FMA(square, math.FMA(square, -1.0/720, 1.0/24), -0.5)
	sinLessD := d * square * math.FMA(square, math.FMA(square, -1.0/5040, 1.0/120), -1.0/6)
	product := float64(b.high * d)
	high := a.high + product
	absorbed := high - a.high
	low := (a.high - (high - absorbed)) + (product - absorbed) + math.FMA(b.high, d, -product)
	low += math.FMA(b.low, d, a.low)
	return doubleDouble{high, math.FMA(a.high, cosLessOne, math.FMA(b.high, sinLessD, low))}
}

// nearestAngle splits x, from 0 to pi, into a row of the table and the rest.
func nearestAngle(x float64) (sin, cos doubleDouble, rest float64) {
	i := int(x*anglesPerRadian + 0.5)
	return angleTable[i].sin, angleTable[i].cos, x - float64(i)/anglesPerRadian
}

func preciseSin(x float64) float64 {
	if !(math.Abs(x) <= math.Pi) {
		return math.Sin(x)
	}
	sum := rotate(nearestAngle(math.Abs(x)))
	return math.Copysign(sum.high+sum.low, x)
}

func preciseCos(x float64) float64 {
	if !(math.Abs(x) <= math.Pi) {
		return math.Cos(x)
	}
	sin, cos, rest := nearestAngle(math.Abs(x))
	sum := rotate(cos, sin, -rest)
	return sum.high + sum.low
}

// preciseAsin refines math.Asin with a step of Newton's method.
func preciseAsin(x float64) float64 {
	y := math.Asin(x)
	if !(0 < x && x < 1) {
		return y
	}
	sin := rotate(nearestAngle(y))
	return y + (x-sin.high-sin.low)/math.Sqrt((1-x)*(1+x))
}
