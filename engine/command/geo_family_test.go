package command_test

import (
	"fmt"
	"strings"
	"testing"
)

// geoPoint is mostly in one town, so that small searches find something.
func geoPoint(g *generator) []any {
	if g.IntN(4) == 0 {
		return []any{fmt.Sprint(g.Float64()*360 - 180), fmt.Sprint(g.Float64()*170 - 85)}
	}
	return []any{fmt.Sprint(10 + g.NormFloat64()/10), fmt.Sprint(60 + g.NormFloat64()/10)}
}

func geoLength(g *generator) []any { return []any{g.IntN(1 << g.IntN(16))} }

// geoFamily leaves out STOREDIST, whose last bit depends on the peer's C library.
var geoFamily = family{
	name: "geo",
	templates: []string{
		"GEOADD geokey places", "GEOADD geokey condition? CH? places", "GEOPOS geokey member member?", "GEOHASH geokey member member?",
		"GEODIST geokey member member unit?", "ZREM geokey member", "ZRANGE key 0 -1 WITHSCORES", "ZREMRANGEBYRANK geokey offset -1",
		"GEORADIUS geokey point length unit order? count? WITHDIST? WITHHASH?", "GEORADIUS_RO geokey point length unit WITHCOORD? count?",
		"GEORADIUS geokey point length unit count? STORE key", "GEORADIUSBYMEMBER geokey member length unit STORE key order?",
		"GEORADIUSBYMEMBER_RO geokey member length unit order? WITHDIST?", "GEOSEARCH geokey center shape order? count? WITHDIST? WITHHASH?",
		"GEOSEARCH geokey shape center WITHCOORD", "GEOSEARCHSTORE key geokey center shape order? count?",
	},
	words: map[string]func(*generator) []any{
		"geokey": zsetWord(func(g *generator) string { return g.pick("geo0", "geo1", "geo2") }),
		"member": zsetWord(zsetMember),
		"places": zsetPairs(geoPoint),
		"point":  geoPoint,
		"length": geoLength,
		"unit":   zsetWord(func(g *generator) string { return g.pick("m", "KM", "km", "ft", "mi") }),
		"order":  zsetWord(func(g *generator) string { return g.pick("ASC", "DESC") }),
		"count":  func(g *generator) []any { return []any{"COUNT", g.IntN(20), "ANY"}[:2+g.IntN(2)] },
		"center": func(g *generator) []any {
			if g.IntN(2) == 0 {
				return []any{"FROMMEMBER", zsetMember(g)}
			}
			return append([]any{"FROMLONLAT"}, geoPoint(g)...)
		},
		"shape": func(g *generator) []any {
			if g.IntN(2) == 0 {
				return []any{"BYRADIUS", geoLength(g)[0], "km"}
			}
			return []any{"BYBOX", geoLength(g)[0], geoLength(g)[0], "mi"}
		},
	},
	comparable: func(_ []any, reply string) string {
		if strings.HasPrefix(reply, "-ERR member ") { // Valkey's words for it
			return "-ERR could not decode requested zset member\r\n"
		}
		return reply
	},
}

func TestGeoWorkload(t *testing.T) { geoFamily.test(t) }
