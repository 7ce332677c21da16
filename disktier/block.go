package disktier

import (
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
)

// extent is where a block lies in its table, trailer included.
type extent struct{ offset, length uint32 }

func extentOf(h block.Handle) extent {
	return extent{uint32(h.Offset), uint32(h.Length + block.TrailerLen)}
}

// unpack checks a block as it was read, and returns its contents, built in dst.
func unpack(dst, packed []byte) ([]byte, error) {
	n := len(packed) - block.TrailerLen
	if err := block.ValidateChecksum(block.ChecksumTypeCRC32c, packed, block.Handle{Length: uint64(n)}); err != nil {
		return nil, err
	}
	// Even a plain block is copied, because Pebble's decoders need it aligned.
	compression := block.CompressionIndicator(packed[n])
	size, err := block.DecompressedLen(compression, packed[:n])
	if err != nil {
		return nil, err
	}
	dst = slices.Grow(dst[:0], size)[:size]
	return dst, block.DecompressInto(compression, packed[:n], dst)
}

// blockDecoder is reused, so that blocks are unpacked into memory that the processor
// has in its cache.
type blockDecoder struct {
	contents []byte
	decoder  colblk.DataBlockDecoder
	rows     colblk.DataBlockIter
	index    colblk.IndexIter
	fences   []fence
	key      []byte
}

// fence is a block, and a place in the key order at or after the block's last key.
type fence struct {
	rank  rank
	block extent
}

// appendFences decodes an index block.
func (d *blockDecoder) appendFences(dst []fence, packed []byte) (_ []fence, err error) {
	if d.contents, err = unpack(d.contents, packed); err != nil {
		return nil, err
	}
	if err := d.index.Init(comparer, d.contents, block.NoTransforms); err != nil {
		return nil, err
	}
	for ok := d.index.First(); ok; ok = d.index.Next() {
		handle, err := d.index.BlockHandleWithProperties()
		if err != nil {
			return nil, err
		}
		dst = append(dst, fence{rankOfKey(d.index.Separator()), extentOf(handle.Handle)})
	}
	return dst, nil
}

// openData makes d.rows an iterator over a data block.
func (d *blockDecoder) openData(schema *colblk.KeySchema, packed []byte) (err error) {
	if d.contents, err = unpack(d.contents, packed); err != nil {
		return err
	}
	d.decoder.Init(schema, d.contents)
	d.rows.InitOnce(schema, comparer, nil)
	return d.rows.Init(&d.decoder, block.NoTransforms)
}

// firstFence returns the first fence of at least that rank, or len(fences).
func firstFence(fences []fence, r rank) int {
	// Hashes are spread evenly, so the guess is seldom far off. The last fence is
	// no guide: Pebble rounds it up.
	i, last := 0, len(fences)-2
	if last > 0 && r > fences[0].rank {
		share := float64(r-fences[0].rank) / float64(fences[last].rank-fences[0].rank+1)
		i = int(min(share, 1) * float64(last))
	}
	for i > 0 && fences[i-1].rank >= r {
		i--
	}
	for i < len(fences) && fences[i].rank < r {
		i++
	}
	return i
}
