package memtier

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// Four equal groups fill the memory, and then a quarter of it must go.
func TestPoliciesChooseWhatIsDemoted(t *testing.T) {
	const perGroup = 4000
	groups := []struct {
		name     string
		uses     int
		usedAt   Clock
		expireAt int64
	}{
		{"old and often", 30, 10, 0},
		{"new and once", 0, 400, 0},
		{"old and often, due late", 30, 100, 9000},
		{"new and once, due soon", 0, 300, 5000},
	}
	// The share of each group that stays: at least the figure, or at most its negation.
	for policy, want := range map[string][4]float64{
		"allkeys-lru":     {-0.35, 0.97, 0.6, 0.9},
		"allkeys-lfu":     {0.95, 0.5, 0.95, -0.35},
		"allkeys-random":  {-0.85, -0.85, -0.85, -0.85},
		"volatile-lru":    {1, 1, -0.15, 0.7},
		"volatile-lfu":    {1, 1, 0.7, -0.15},
		"volatile-ttl":    {1, 1, 0.7, -0.15},
		"volatile-random": {1, 1, -0.6, -0.6},
		"noeviction":      {0.97, 0.7, 0.97, -0.2},
	} {
		t.Run(policy, func(t *testing.T) {
			f := newFixture(t, 1<<30, policy, testHash)
			for _, g := range groups {
				for i := range perGroup {
					f.promote(fmt.Sprint(g.name, i), 200, g.expireAt, g.usedAt)
					for range g.uses {
						f.touch(fmt.Sprint(g.name, i), g.usedAt)
					}
				}
			}
			for f.index.Live() > 3*perGroup {
				require.True(t, f.shard.demoteSome(500))
			}
			for n, g := range groups {
				stayed := 0.0
				for i := range perGroup {
					if f.touch(fmt.Sprint(g.name, i), 500) {
						stayed++
					}
				}
				if want[n] > 0 {
					require.GreaterOrEqual(t, stayed/perGroup, want[n], g.name)
				} else {
					require.LessOrEqual(t, stayed/perGroup, -want[n], g.name)
				}
			}
			// Once the keys with a TTL are gone, the others go too.
			for f.shard.demoteSome(500) {
			}
			require.Zero(t, f.index.Live())
		})
	}
}

func TestDefaultPolicyResistsAScan(t *testing.T) {
	const hot = 8000 // about half of what fits
	survivors := func(policy string) (n int) {
		f := newFixture(t, 2<<20, policy, testHash)
		for i := range hot {
			f.promote(fmt.Sprint("hot", i), 100, 0, 0)
			for range 3 {
				f.touch(fmt.Sprint("hot", i), 0)
			}
		}
		for i := range 6 * hot {
			f.promote(fmt.Sprint("scan", i), 100, 0, Clock(i/100))
		}
		for i := range hot {
			if f.touch(fmt.Sprint("hot", i), 0) {
				n++
			}
		}
		return n
	}
	require.Greater(t, survivors("noeviction"), hot*9/10)
	require.Less(t, survivors("allkeys-lru"), hot/10)
}
