package rdb

import (
	"encoding/binary"
	"math"
	"strings"
)

// ModuleType names the type of a module's value.
type ModuleType struct {
	Name   string // nine letters, digits, - or _
	Layout int    // the module's own version, below 1024
}

const (
	moduleAlphabet   = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	moduleLayoutBits = 10
)

// ItemKind says what an Item holds.
type ItemKind uint8

// The kinds. A value's last item is an ItemEnd.
const (
	ItemEnd ItemKind = iota
	ItemSigned
	ItemUnsigned
	ItemFloat
	ItemDouble
	ItemText
)

// Item is one of the things that a module's value is made of.
type Item struct {
	Kind    ItemKind
	Integer uint64 // or the bits of a signed one
	Float   float64
	Text    []byte // valid until the next item
}

// Module reads the start of a module's value. Item reads the rest.
func (r *Reader) Module() (ModuleType, error) {
	id := r.number()
	var name [9]byte
	for i := range name {
		name[i] = moduleAlphabet[id<<(6*i)>>(64-6)]
	}
	return ModuleType{string(name[:]), int(id % (1 << moduleLayoutBits))}, r.err
}

// Item reads the next item of a module's value.
func (r *Reader) Item() (Item, error) {
	kind := r.number()
	item := Item{Kind: ItemKind(min(kind, math.MaxUint8))}
	switch item.Kind {
	case ItemEnd:
	case ItemSigned, ItemUnsigned:
		item.Integer = r.number()
	case ItemFloat:
		item.Float = float64(math.Float32frombits(uint32(r.littleEndian(4))))
	case ItemDouble:
		item.Float = math.Float64frombits(r.littleEndian(8))
	case ItemText:
		item.Text = r.text(&r.first)
	default:
		r.fail("an item of a module's value is of an unknown kind")
	}
	return item, r.err
}

// BeginModule starts a module's value. Its items must follow.
func (w *Writer) BeginModule(t ModuleType) {
	var id uint64
	for _, letter := range t.Name {
		id = id<<6 | uint64(strings.IndexRune(moduleAlphabet, letter))
	}
	w.begin(ModuleValue)
	w.number(id<<moduleLayoutBits | uint64(t.Layout))
}

// Item writes the next item of a module's value.
func (w *Writer) Item(item Item) error {
	switch w.number(uint64(item.Kind)); item.Kind {
	case ItemSigned, ItemUnsigned:
		w.number(item.Integer)
	case ItemFloat:
		w.buffer = binary.LittleEndian.AppendUint32(w.buffer, math.Float32bits(float32(item.Float)))
	case ItemDouble:
		w.littleEndian(math.Float64bits(item.Float))
	case ItemText:
		w.text(item.Text)
	}
	return w.done()
}
