package codec

import "math"

// GeoShape is the area that GEOSEARCH covers: a circle or a box.
type GeoShape struct {
	center                GeoPoint
	box                   bool
	halfWidth, halfHeight float64 // in meters
	reach                 float64 // meters to the farthest point
}

// GeoCircle returns the circle around a valid point. The radius is in units of
// unit meters, and is not negative.
func GeoCircle(center GeoPoint, radius, unit float64) GeoShape {
	radius *= unit
	return GeoShape{center: center, halfWidth: radius, halfHeight: radius, reach: radius}
}

// GeoBox is GeoCircle for a box.
func GeoBox(center GeoPoint, width, height, unit float64) GeoShape {
	x, y := width/2, height/2
	return GeoShape{
		center: center, box: true, halfWidth: x * unit, halfHeight: y * unit,
		reach: math.Sqrt(float64(x*x)+float64(y*y)) * unit,
	}
}

// Contains reports whether p is inside and, if so, its meters from the center.
func (s *GeoShape) Contains(p GeoPoint) (distance float64, inside bool) {
	if s.box && (meridianDistance(p.Latitude, s.center.Latitude) > s.halfHeight ||
		p.Distance(GeoPoint{s.center.Longitude, p.Latitude}) > s.halfWidth) {
		return 0, false
	}
	distance = s.center.Distance(p)
	return distance, s.box || distance <= s.reach
}

// GeoRange is the scores from Min up to, but without, Max.
type GeoRange struct{ Min, Max float64 }

// MaxGeoRanges is the most that AppendRanges appends: a cell and its neighbours.
const MaxGeoRanges = 9

// AppendRanges appends the scores to search, in the order that Redis does,
// which shows in unsorted replies and with COUNT ANY.
func (s *GeoShape) AppendRanges(dst []GeoRange) []GeoRange {
	low, high := s.bounds()
	middle := s.center.cell(s.level(), maxLatitude)
	southWest, _ := middle.moved(-1, -1).corners()
	_, northEast := middle.moved(1, 1).corners()
	if middle.level > 1 && (northEast.Latitude < high.Latitude || southWest.Latitude > low.Latitude ||
		northEast.Longitude < high.Longitude || southWest.Longitude > low.Longitude) {
		middle = s.center.cell(middle.level-1, maxLatitude)
	}

	southWest, northEast = middle.corners()
	shift, start := 2*(geoLevels-middle.level), len(dst)
	for _, move := range [MaxGeoRanges]struct{ east, north int }{
		{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1},
	} {
		if middle.level > 1 && (move.north < 0 && southWest.Latitude < low.Latitude ||
			move.north > 0 && northEast.Latitude > high.Latitude ||
			move.east < 0 && southWest.Longitude < low.Longitude ||
			move.east > 0 && northEast.Longitude > high.Longitude) {
			continue // the shape ends short of that side
		}
		bits := middle.moved(move.east, move.north).bits()
		r := GeoRange{float64(bits << shift), float64((bits + 1) << shift)}
		// On the coarsest grid, opposite neighbours are one cell.
		if len(dst) == start || dst[len(dst)-1] != r {
			dst = append(dst, r)
		}
	}
	return dst
}

// bounds returns the corners of a box in degrees that holds the shape.
func (s *GeoShape) bounds() (low, high GeoPoint) {
	c := s.center
	rise := s.halfHeight / earthRadius / radiansPerDegree
	poleward := c.Latitude + rise // where a meter spans the most degrees
	if c.Latitude < 0 {
		poleward = c.Latitude - rise
	}
	run := s.halfWidth / earthRadius / preciseCos(radians(poleward)) / radiansPerDegree
	return GeoPoint{c.Longitude - run, c.Latitude - rise}, GeoPoint{c.Longitude + run, c.Latitude + rise}
}

// level guesses the finest grid on which nine cells cover the shape.
func (s *GeoShape) level() int {
	const halfEquator = 20037726.37 // in meters
	if s.reach <= 0 {
		return geoLevels
	}
	level := -1
	for span := s.reach; span < halfEquator; span *= 2 {
		level++
	}
	// Cells narrow towards the poles.
	if latitude := math.Abs(s.center.Latitude); latitude > 80 {
		level -= 2
	} else if latitude > 66 {
		level--
	}
	return min(max(level, 1), geoLevels)
}
