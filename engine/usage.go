package engine

// SetUsage says how a key that the command has just Set was used elsewhere. As in Redis,
// an LFU policy takes only the frequency, and any other only the idle time; -1 is not known.
func (s *Session) SetUsage(key []byte, idleSeconds int64, frequency int) {
	if p := s.locate(key); p.entry.Found() && !s.probing {
		p.stripe.shard.SetUsage(&p.entry, s.clock, idleSeconds, frequency)
	}
}
