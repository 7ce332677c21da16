package engine

import (
	"encoding/hex"
	"encoding/json"
	"fmt"

	"terrace/disktier"
	"terrace/engine/pages"
)

const formatVersion = 2

// description is stored with each checkpoint.
type description struct {
	Version  int       `json:"version"`
	Store    string    `json:"store"`
	HashSeed [2]uint64 `json:"hashSeed"`
	// The position in the log, and the database selected there.
	Segment  uint64 `json:"segment"`
	Offset   int64  `json:"offset"`
	Selected int    `json:"selected"`

	pages.State
	LastID    disktier.DatabaseID `json:"lastId"`
	Databases []describedDatabase `json:"databases"`
	Libraries map[string][]byte   `json:"libraries,omitempty"`
}

type describedDatabase struct {
	Number int                 `json:"number"`
	ID     disktier.DatabaseID `json:"id"`
	totals
}

func (e *Engine) storeName() string { return hex.EncodeToString(e.id[:]) }

func (e *Engine) describe(c *cut) []byte {
	d := description{
		Version: formatVersion, Store: e.storeName(), HashSeed: e.seed, LastID: c.lastID, State: c.pages.State,
		Segment: c.position.Segment, Offset: c.position.Offset, Selected: c.position.DB, Libraries: c.libraries,
	}
	for i := range c.databases {
		if db := &c.databases[i]; db.live() {
			d.Databases = append(d.Databases, describedDatabase{db.number, db.id, db.totals})
		}
	}
	text, _ := json.Marshal(d) // numbers and strings cannot fail
	return text
}

// readDescription returns nil if the disk tier has no checkpoint.
func (e *Engine) readDescription() (*description, error) {
	text, err := e.disk.Description()
	if text == nil || err != nil {
		return nil, err
	}
	d := &description{}
	err = json.Unmarshal(text, d)
	if err == nil && d.Version != formatVersion {
		return nil, fmt.Errorf("it has format version %d, and this terrace reads only %d; use the terrace that wrote it", d.Version, formatVersion)
	}
	return d, err
}
