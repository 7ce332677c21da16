package engine

// Libraries returns the source of each library of functions, by name. It is read-only.
func (s *Session) Libraries() map[string][]byte { return *s.engine.libraries.Load() }

// SetLibraries replaces them all, and keeps the map. It needs LockAll.
func (s *Session) SetLibraries(sources map[string][]byte) {
	const replayPerLibraryChange = 2_000_000 // it is compiled and run
	s.engine.libraries.Store(&sources)
	s.changed = true
	s.unpublished.replay += replayPerLibraryChange
}
