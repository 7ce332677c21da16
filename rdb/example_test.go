package rdb_test

import (
	"bytes"
	"fmt"
	"log"

	"terrace/rdb"
)

// This writes a payload that RESTORE takes, and reads it back.
func Example() {
	var payload bytes.Buffer
	w := rdb.NewWriter(&payload)
	w.Begin(rdb.ZSet, 2)
	_ = w.Element(&rdb.Element{Member: []byte("pear"), Score: 2})
	_ = w.Element(&rdb.Element{Member: []byte("plum"), Score: 5.5})
	if err := w.EndPayload(); err != nil {
		log.Fatal(err)
	}

	r, err := rdb.OpenPayload(payload.Bytes())
	if err != nil {
		log.Fatal(err)
	}
	encoding, kind, err := r.Encoding()
	if err != nil || kind != rdb.ZSet {
		log.Fatal("not a sorted set: ", err)
	}
	err = r.Elements(encoding, func(e *rdb.Element) error {
		fmt.Printf("%s %v\n", e.Member, e.Score)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// pear 2
	// plum 5.5
}
