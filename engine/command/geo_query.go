package command

import (
	"fmt"

	"terrace/codec"
	"terrace/engine/value"
)

// A geoForm is the layout of a search command's arguments.
type geoForm struct {
	source int // the position of the key to search; a destination comes before it
	// How many arguments after that key give the center. A radius and a unit follow them.
	// If there are none, options give the shape.
	centerArgs int
}

var (
	aroundMember = geoForm{source: 1, centerArgs: 1}
	aroundPoint  = geoForm{source: 1, centerArgs: 2}
)

func (f geoForm) options(args [][]byte) [][]byte {
	if f.centerArgs == 0 {
		return args[f.source+1:]
	}
	return args[f.source+f.centerArgs+3:]
}

// findStoreKey appends the key after the last STORE or STOREDIST.
func (f geoForm) findStoreKey(dst, args [][]byte) [][]byte {
	n := len(dst)
	for args = f.options(args); len(args) > 1; args = args[1:] {
		if is(args[0], "store") || is(args[0], "storedist") {
			dst, args = append(dst[:n], args[1]), args[1:]
		}
	}
	return dst
}

// geoQuery is a search as a client asks for it.
type geoQuery struct {
	center                codec.GeoPoint
	fromMember, fromPoint bool
	radius, width, height float64
	unit                  float64 // in meters
	byRadius, byBox       bool

	sorted, descending bool
	count              int64 // 0 for all
	anyWillDo          bool

	withDistance, withHash, withPosition bool
	stores, storesDistance               bool
	destination                          []byte
}

// parse needs the set, since Redis looks a center up as soon as it meets its name.
func (q *geoQuery) parse(c *Call, f geoForm, z *value.ZSet) (err error) {
	switch args := c.Args[f.source+1:]; {
	case f == aroundPoint:
		if q.center, err = parseGeoPoint(args[0], args[1]); err == nil {
			err = q.parseRadius(args[2:])
		}
	case f == aroundMember && z.Len() > 0:
		if err = q.centerOn(z, args[0]); err == nil {
			err = q.parseRadius(args[1:])
		}
	case f.source > 1:
		q.stores, q.destination = true, c.Args[1]
	}
	for args := f.options(c.Args); len(args) > 0 && err == nil; {
		var used int
		if used, err = q.parseOption(args); used == 0 && f.centerArgs == 0 {
			used, err = q.parseSearchOption(args, z)
		} else if used == 0 && c.Last.Flags&Write != 0 {
			used = q.parseStoreOption(args)
		}
		if args = args[used:]; used == 0 {
			return ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	return q.check(f, c.Args[0])
}

// parseOption takes an option that all forms have. Like the next two, it returns how many
// arguments that is, or 0 if the first is none of its own.
func (q *geoQuery) parseOption(args [][]byte) (used int, err error) {
	switch word := args[0]; {
	case is(word, "withdist"):
		q.withDistance = true
	case is(word, "withhash"):
		q.withHash = true
	case is(word, "withcoord"):
		q.withPosition = true
	case is(word, "any"):
		q.anyWillDo = true
	case is(word, "asc"), is(word, "desc"):
		q.sorted, q.descending = true, is(word, "desc")
	case is(word, "count") && len(args) > 1:
		if q.count, err = parseInt(args[1]); err == nil && q.count <= 0 {
			err = Error("ERR COUNT must be > 0")
		}
		return 2, err
	default:
		return 0, nil
	}
	return 1, nil
}

func (q *geoQuery) parseSearchOption(args [][]byte, z *value.ZSet) (used int, err error) {
	switch word := args[0]; {
	case is(word, "storedist") && q.stores:
		q.storesDistance = true
		return 1, nil
	case is(word, "frommember") && len(args) > 1 && !q.fromPoint:
		q.fromMember = true
		return 2, q.centerOn(z, args[1])
	case is(word, "fromlonlat") && len(args) > 2 && !q.fromMember:
		q.fromPoint = true
		q.center, err = parseGeoPoint(args[1], args[2])
		return 3, err
	case is(word, "byradius") && len(args) > 2 && !q.byBox:
		return 3, q.parseRadius(args[1:])
	case is(word, "bybox") && len(args) > 3 && !q.byRadius:
		return 4, q.parseBox(args[1:])
	}
	return 0, nil
}

func (q *geoQuery) parseStoreOption(args [][]byte) (used int) {
	if len(args) < 2 || !is(args[0], "store") && !is(args[0], "storedist") {
		return 0
	}
	q.stores, q.storesDistance, q.destination = true, is(args[0], "storedist"), args[1]
	return 2
}

func (q *geoQuery) centerOn(z *value.ZSet, member []byte) error {
	score, found, err := z.Score(member)
	if err == nil && !found && z.Len() > 0 {
		return Error("ERR could not decode requested zset member")
	}
	q.center = codec.GeoPointOf(score)
	return err
}

func (q *geoQuery) parseRadius(args [][]byte) (err error) {
	if q.radius, q.byRadius = codec.ParseDouble(args[0]); !q.byRadius {
		return Error("ERR need numeric radius")
	}
	if q.radius < 0 {
		return Error("ERR radius cannot be negative")
	}
	q.unit, err = parseGeoUnit(args[1])
	return err
}

func (q *geoQuery) parseBox(args [][]byte) (err error) {
	if q.width, q.byBox = codec.ParseDouble(args[0]); !q.byBox {
		return Error("ERR need numeric width")
	}
	if q.height, q.byBox = codec.ParseDouble(args[1]); !q.byBox {
		return Error("ERR need numeric height")
	}
	if q.width < 0 || q.height < 0 {
		return Error("ERR height or width cannot be negative")
	}
	q.unit, err = parseGeoUnit(args[2])
	return err
}

func (q *geoQuery) extras() int { return countTrue(q.withDistance, q.withHash, q.withPosition) }

// check refuses options that do not go together.
func (q *geoQuery) check(f geoForm, name []byte) error {
	const conflict = " is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
	switch search := f.centerArgs == 0; {
	case q.stores && q.extras() > 0 && search:
		return Error("ERR GEOSEARCHSTORE" + conflict)
	case q.stores && q.extras() > 0:
		return Error("ERR STORE option in GEORADIUS" + conflict)
	case search && !q.fromMember && !q.fromPoint:
		return fmt.Errorf("exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", name)
	case search && !q.byRadius && !q.byBox:
		return fmt.Errorf("exactly one of BYRADIUS and BYBOX can be specified for %s", name)
	case q.anyWillDo && q.count == 0:
		return Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

func (q *geoQuery) shape() codec.GeoShape {
	if q.byBox {
		return codec.GeoBox(q.center, q.width, q.height, q.unit)
	}
	return codec.GeoCircle(q.center, q.radius, q.unit)
}
