// Package config reads, changes and rewrites the server's settings, in Redis's
// syntax. One table (settings.go) feeds the file parser, the flags, CONFIG and
// the help text.
//
// A Store is safe for concurrent use. Readers take no lock: every change
// publishes a new Config, which no one may modify, slices included.
package config

import (
	"path/filepath"
	"strconv"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"

	"terrace/engine/value"
)

// Config is an immutable snapshot of the settings that have an effect. Its
// paths are absolute, or empty when unset.
type Config struct {
	File string // the config file

	Bind           []string // may hold "*", "::*" and a leading "-"; empty means no TCP
	Port           int      // 0 means no TCP
	UnixSocket     string
	UnixSocketPerm uint32
	ProtectedMode  bool
	RequirePass    string
	Renames        [][2]string // rename-command's old and new names, in order

	Users            []UserLine // as they were at the start
	ACLFile          string
	ACLPubSubDefault string
	ACLLogMaxLen     int
	EnableDebug      string // no, yes or local, like the next
	EnableProtected  string

	MaxClients             int
	Timeout                int // seconds
	TCPKeepAlive           int // seconds
	ProtoMaxBulkLen        int64
	ClientQueryBufferLimit int64
	BusyReplyThreshold     int64 // milliseconds
	OutputLimits           OutputLimits
	MaxMemoryClients       Share

	TLS TLS

	Dir            string
	DBFilename     string // a name within Dir, like the next two
	RDBDialect     string
	AppendDirname  string
	AppendFilename string
	PidFile        string
	LogFile        string
	LogLevel       string
	Databases      int

	MaxMemory        int64 // never 0
	MaxMemoryPolicy  string
	MaxMemorySamples int
	LFULogFactor     int
	LFUDecayTime     int // minutes
	Hz               int

	Limits value.Limits

	SlowlogThreshold   int64 // microseconds; negative means off
	SlowlogMaxLen      int64
	LatencyThreshold   int64 // milliseconds; 0 means off
	LatencyTracking    bool
	LatencyPercentiles []string

	KeyspaceEvents       string // see ExpandEventClasses
	TrackingTableMaxKeys int64

	AppendOnly          bool
	AppendFsync         string
	DiskDirectIO        bool
	DebugDemoteInterval int // milliseconds
}

// OutputLimit bounds the unsent replies of one client. Zero means no limit.
type OutputLimit struct {
	Hard, Soft  int64
	SoftSeconds int
}

// OutputLimits has the limit of each class of client.
type OutputLimits struct{ Normal, Replica, PubSub OutputLimit }

// A Share is an amount of memory, given in bytes or in percent.
type Share struct{ Bytes, Percent int64 }

// Of returns the bytes, a percentage being one of total.
func (s Share) Of(total int64) int64 { return s.Bytes + total/100*s.Percent }

// values holds the canonical text of every setting that was given.
type values map[*setting]string

func (v values) of(s *setting) string {
	if value, given := v[s]; given {
		return value
	}
	return s.initial
}

// path resolves a relative path as Redis does, whose dir setting changes the
// working directory.
func (v values) path(workDir, path string) string {
	if dir, given := v[byName["dir"]]; given {
		workDir = dir
	}
	return absolute(workDir, path)
}

func absolute(base, path string) string {
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// assign stores a canonical value, which cannot fail to parse, in a field of Config.
func assign(field any, value string) {
	switch field := field.(type) {
	case *string:
		*field = value
	case *[]string:
		*field = strings.Fields(value)
	case *bool:
		*field = value == "yes"
	case *int:
		*field, _ = strconv.Atoi(value)
	case *int64:
		*field, _ = strconv.ParseInt(value, 10, 64)
	case *uint32:
		mode, _ := strconv.ParseUint(value, 8, 32)
		*field = uint32(mode)
	case *Share:
		if digits, isPercent := strings.CutSuffix(value, "%"); isPercent {
			assign(&field.Percent, digits)
		} else {
			assign(&field.Bytes, digits)
		}
	case *OutputLimits:
		for i, limit := range []*OutputLimit{&field.Normal, &field.Replica, &field.PubSub} {
			*limit, _ = parseOutputLimit(strings.Fields(value)[4*i+1:])
		}
	default:
		panic("config: a setting's field has an unknown type")
	}
}

// automaticMemory is half of the machine's memory, or of the container's if that is less.
func automaticMemory() int64 {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil && limit > 0 {
		total = min(total, limit)
	}
	return max(int64(total/2), minMemory)
}
