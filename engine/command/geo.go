package command

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"terrace/codec"
)

func geoCommands() []Command {
	const (
		unit    = "<M|KM|FT|MI>"
		order   = " [ASC|DESC] [COUNT count [ANY]]"
		with    = " [WITHCOORD] [WITHDIST] [WITHHASH]"
		store   = " [STORE destination|STOREDIST destination]"
		shape   = " <FROMMEMBER member|FROMLONLAT longitude latitude> <BYRADIUS radius " + unit + "|BYBOX width height " + unit + ">"
		around  = "key longitude latitude radius " + unit + with + order
		nearTo  = "key member radius " + unit + with + order
		mayKeep = "RO access,OW update"
	)
	return inGroup("geo", []Command{
		{Name: "geoadd", Arity: -5, Flags: Write | DenyOOM, Keys: firstArg, KeyUse: "RW update", Run: geoadd,
			Syntax: "key [NX|XX] [CH] longitude latitude member [longitude latitude member ...]", Summary: "Add places to a sorted set, with their positions as scores."},
		{Name: "geopos", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: geopos,
			Syntax: "key [member [member ...]]", Summary: "Get the longitude and latitude of places."},
		{Name: "geohash", Arity: -2, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: geohash,
			Syntax: "key [member [member ...]]", Summary: "Get the standard geohash of places."},
		{Name: "geodist", Arity: -4, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: geodist,
			Syntax: "key member1 member2 [M|KM|FT|MI]", Summary: "Measure the distance between two places."},
		{Name: "geosearch", Arity: -7, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: geoForm{source: 1}.run,
			Syntax: "key" + shape + order + with, Summary: "Find the places in a circle or a box."},
		{Name: "geosearchstore", Arity: -8, Flags: Write | DenyOOM, Keys: twoArgs, KeyUse: "OW update,RO access", Run: geoForm{source: 2}.run,
			Syntax: "destination source" + shape + order + " [STOREDIST]", Summary: "Store the places in a circle or a box under another key."},
		{Name: "georadius", Arity: -6, Flags: Write | DenyOOM, Keys: firstArg, findKeys: aroundPoint.findStoreKey, KeyUse: mayKeep, Run: aroundPoint.run,
			Syntax: around + store, Summary: "Find or store the places around a point."},
		{Name: "georadius_ro", Arity: -6, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: aroundPoint.run,
			Syntax: around, Summary: "Find the places around a point."},
		{Name: "georadiusbymember", Arity: -5, Flags: Write | DenyOOM, Keys: firstArg, findKeys: aroundMember.findStoreKey, KeyUse: mayKeep, Run: aroundMember.run,
			Syntax: nearTo + store, Summary: "Find or store the places around one of them."},
		{Name: "georadiusbymember_ro", Arity: -5, Flags: ReadOnly, Keys: firstArg, KeyUse: "RO access", Run: aroundMember.run,
			Syntax: nearTo, Summary: "Find the places around one of them."},
	})
}

func parseGeoPoint(longitude, latitude []byte) (codec.GeoPoint, error) {
	x, xOK := codec.ParseDouble(longitude)
	y, yOK := codec.ParseDouble(latitude)
	p := codec.GeoPoint{Longitude: x, Latitude: y}
	switch {
	case !xOK || !yOK:
		return p, errNotFloat
	case !p.Valid():
		return p, fmt.Errorf("invalid longitude,latitude pair %s,%s", sixDecimals(x), sixDecimals(y))
	}
	return p, nil
}

// sixDecimals is C's %f.
func sixDecimals(f float64) []byte {
	if math.IsInf(f, 0) {
		return codec.AppendDouble(nil, f)
	}
	return strconv.AppendFloat(nil, f, 'f', 6, 64)
}

// parseGeoUnit returns meters.
func parseGeoUnit(arg []byte) (float64, error) {
	switch {
	case is(arg, "m"):
		return 1, nil
	case is(arg, "km"):
		return 1000, nil
	case is(arg, "ft"):
		return 0.3048, nil
	case is(arg, "mi"):
		return 1609.34, nil
	}
	return 0, Error("ERR unsupported unit provided. please use M, KM, FT, MI")
}

func geoadd(c *Call) error {
	var o zaddOptions
	args := c.Args[2:]
	for len(args) > 0 && (is(args[0], "nx") || is(args[0], "xx") || is(args[0], "ch")) {
		o.parse(args[:1])
		args = args[1:]
	}
	if len(args) == 0 || len(args)%3 != 0 || o.OnlyNew && o.OnlyExisting {
		return ErrSyntax
	}
	var buffer [10]scoredMember
	members := buffer[:0]
	for ; len(args) > 0; args = args[3:] {
		p, err := parseGeoPoint(args[0], args[1])
		if err != nil {
			return err
		}
		members = append(members, scoredMember{p.Score(), args[2]})
	}
	return c.addScored(c.Args[1], members, o)
}

func geopos(c *Call) error {
	c.Reply.Array(len(c.Args) - 2)
	return c.replyForScores((*codec.Reply).NullArray, replyPosition)
}

func replyPosition(r *codec.Reply, score float64) {
	p := codec.GeoPointOf(score)
	r.Array(2)
	for _, degrees := range [...]float64{p.Longitude, p.Latitude} {
		if r.RESP3 {
			r.Buf = append(codec.AppendGeoCoordinate(append(r.Buf, ','), degrees), '\r', '\n')
		} else {
			var text [codec.MaxDoubleLen]byte
			r.Bulk(codec.AppendGeoCoordinate(text[:0], degrees))
		}
	}
}

func replyDistance(r *codec.Reply, distance float64) {
	var text [codec.MaxDoubleLen]byte
	r.Bulk(codec.AppendGeoDistance(text[:0], distance))
}

func geohash(c *Call) error {
	c.Reply.Array(len(c.Args) - 2)
	return c.replyForScores((*codec.Reply).Null, func(r *codec.Reply, score float64) {
		var text [11]byte
		r.Bulk(codec.AppendGeohash(text[:0], codec.GeoPointOf(score)))
	})
}

func geodist(c *Call) (err error) {
	unit := 1.0
	if len(c.Args) > 5 {
		return ErrSyntax
	}
	if len(c.Args) == 5 {
		if unit, err = parseGeoUnit(c.Args[4]); err != nil {
			return err
		}
	}
	z, err := c.openZSet(c.Args[1])
	if err != nil {
		return err
	}
	// Both are looked up even if the first meets a cold page, so that one wait serves both.
	from, hasFrom, fromErr := z.Score(c.Args[2])
	to, hasTo, toErr := z.Score(c.Args[3])
	if hasFrom && hasTo {
		replyDistance(&c.Reply, codec.GeoPointOf(from).Distance(codec.GeoPointOf(to))/unit)
	} else {
		c.Reply.Null()
	}
	return cmp.Or(fromErr, toErr)
}
