package memtier

// Prefetcher collects memory to bring into the processor's cache. Asked for back to back, the
// walks of the page tables overlap; a lock between two would make one wait for the other.
// The zero value is ready.
type Prefetcher struct {
	addresses [96]uintptr
	n         int
}

func (p *Prefetcher) add(address uintptr) {
	if p.n == len(p.addresses) {
		p.Flush()
	}
	p.addresses[p.n] = address
	p.n++
}

// Flush asks for what has been collected. It needs no lock.
func (p *Prefetcher) Flush() {
	for _, address := range p.addresses[:p.n] {
		prefetch(address)
	}
	p.n = 0
}
