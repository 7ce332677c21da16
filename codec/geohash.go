package codec

import (
	"bytes"
	"math"
	"strconv"
)

// In the geo files, a conversion to float64 keeps a product from being fused
// into a sum, which would round differently on some processors.

// GeoPoint is a place on Earth, in degrees.
type GeoPoint struct{ Longitude, Latitude float64 }

const (
	maxLongitude = 180
	maxLatitude  = 85.05112878 // where the Web Mercator map ends
	geoLevels    = 26          // bits for each axis in a score

	earthRadius      = 6372797.560856 // in meters
	radiansPerDegree = math.Pi / 180
)

// Valid reports whether p is within the limits of GEOADD.
func (p GeoPoint) Valid() bool {
	return math.Abs(p.Longitude) <= maxLongitude && math.Abs(p.Latitude) <= maxLatitude
}

// Score returns the sorted-set score of a valid point.
func (p GeoPoint) Score() float64 { return float64(p.cell(geoLevels, maxLatitude).bits()) }

// GeoPointOf returns the middle of a score's cell. Any score gives a valid point.
func GeoPointOf(score float64) GeoPoint {
	// Scores that GEOADD did not make convert as they do in C on x86-64.
	var bits uint64
	switch {
	case score < 0:
		bits = uint64(int64(max(score, math.MinInt64)))
	case score < 1<<64:
		bits = uint64(score)
	}
	low, high := geoCell{x: evenBits(bits >> 1), y: evenBits(bits), level: geoLevels}.corners()
	return GeoPoint{
		Longitude: min(max((low.Longitude+high.Longitude)/2, -maxLongitude), maxLongitude),
		Latitude:  min(max((low.Latitude+high.Latitude)/2, -maxLatitude), maxLatitude),
	}
}

// AppendGeohash appends the 11 characters that GEOHASH gives for a valid point.
// They are the standard's, whose latitudes reach the poles; the last is always 0.
func AppendGeohash(dst []byte, p GeoPoint) []byte {
	const alphabet = "0123456789bcdefghjkmnpqrstuvwxyz"
	bits := p.cell(geoLevels, 90).bits()
	for shift := 2*geoLevels - 5; shift >= 0; shift -= 5 {
		dst = append(dst, alphabet[bits>>shift&31])
	}
	return append(dst, '0')
}

// AppendGeoDistance appends a distance on Earth with four decimals. Like Redis
// it scales first and then rounds, which is not quite what %.4f does.
func AppendGeoDistance(dst []byte, distance float64) []byte {
	n := int64(math.RoundToEven(distance * 1e4))
	dst = append(strconv.AppendInt(dst, n/1e4, 10), '.')
	for unit := int64(1000); unit > 0; unit /= 10 {
		dst = append(dst, '0'+byte(n/unit%10))
	}
	return dst
}

// AppendGeoCoordinate appends degrees as Redis 7.4's GEOPOS does: with 17
// decimals, less trailing zeros.
func AppendGeoCoordinate(dst []byte, degrees float64) []byte {
	dst = strconv.AppendFloat(dst, degrees, 'f', 17, 64)
	return bytes.TrimSuffix(bytes.TrimRight(dst, "0"), []byte("."))
}

// Distance returns the meters from p to q, by the haversine formula.
func (p GeoPoint) Distance(q GeoPoint) float64 {
	across := preciseSin((radians(q.Longitude) - radians(p.Longitude)) / 2)
	if across == 0 {
		return meridianDistance(p.Latitude, q.Latitude)
	}
	from, to := radians(p.Latitude), radians(q.Latitude)
	along := preciseSin((to - from) / 2)
	haversine := float64(along*along) + float64(preciseCos(from)*preciseCos(to)*across*across)
	return 2 * earthRadius * preciseAsin(min(math.Sqrt(haversine), 1))
}

func meridianDistance(from, to float64) float64 {
	return earthRadius * math.Abs(radians(to)-radians(from))
}

func radians(degrees float64) float64 { return float64(degrees * radiansPerDegree) }

// geoCell is a square of the grid that has 2^level columns and rows. Points on
// the map's east and north edges are in one more.
type geoCell struct {
	x, y  uint32
	level int
}

func (p GeoPoint) cell(level int, latitudeLimit float64) geoCell {
	cells := float64(uint32(1) << level)
	return geoCell{
		x:     uint32((p.Longitude + maxLongitude) / (2 * maxLongitude) * cells),
		y:     uint32((p.Latitude + latitudeLimit) / (2 * latitudeLimit) * cells),
		level: level,
	}
}

// corners returns the south-west and the north-east corner.
func (c geoCell) corners() (low, high GeoPoint) {
	edge := func(i uint32, limit float64) float64 {
		return float64(float64(i)/float64(uint32(1)<<c.level)*(2*limit)) - limit
	}
	return GeoPoint{edge(c.x, maxLongitude), edge(c.y, maxLatitude)},
		GeoPoint{edge(c.x+1, maxLongitude), edge(c.y+1, maxLatitude)}
}

// moved returns a neighbour. Both axes wrap around.
func (c geoCell) moved(east, north int) geoCell {
	if east != 0 {
		c.x = (c.x + uint32(east)) % (1 << c.level)
	}
	if north != 0 {
		c.y = (c.y + uint32(north)) % (1 << c.level)
	}
	return c
}

func (c geoCell) bits() uint64 { return spreadBits(c.x)<<1 | spreadBits(c.y) }

// bitRuns[i] has runs of 2^i ones and as many zeros in turn.
var bitRuns = [...]uint64{
	0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f,
	0x00ff00ff00ff00ff, 0x0000ffff0000ffff, 0x00000000ffffffff,
}

// spreadBits moves bit i to bit 2i; evenBits moves it back.
func spreadBits(n uint32) uint64 {
	v := uint64(n)
	for i := 4; i >= 0; i-- {
		v = (v | v<<(1<<i)) & bitRuns[i]
	}
	return v
}

func evenBits(v uint64) uint32 {
	v &= bitRuns[0]
	for i := range 5 {
		v = (v | v>>(1<<i)) & bitRuns[i+1]
	}
	return uint32(v)
}
