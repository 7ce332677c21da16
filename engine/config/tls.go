package config

import (
	"slices"
	"strings"
)

// TLS holds the tls-* settings.
type TLS struct {
	Port                             int // 0 means no TLS
	CertFile, KeyFile, KeyFilePass   string
	CACertFile, CACertDir            string
	AuthClients, AuthClientsUser     string
	Protocols, Ciphers, CipherSuites string
	SessionCaching                   bool
	SessionTimeout                   int // seconds
}

var tlsSettings = []*setting{{
	name: "tls-port", initial: "0", kind: portNumber, traits: fixed,
	field: func(c *Config) any { return &c.TLS.Port },
	doc:   "TCP port for TLS; 0 turns TLS off.",
}, {
	name: "tls-cert-file", kind: anyText,
	field: func(c *Config) any { return &c.TLS.CertFile },
	doc:   "The server's certificate and any intermediates, in PEM.",
}, {
	name: "tls-key-file", kind: anyText,
	field: func(c *Config) any { return &c.TLS.KeyFile },
	doc:   "The certificate's private key, in PEM.",
}, {
	name: "tls-key-file-pass", kind: anyText, traits: secret,
	field: func(c *Config) any { return &c.TLS.KeyFilePass },
	doc:   "The password of an encrypted key.",
}, {
	name: "tls-ca-cert-file", kind: anyText,
	field: func(c *Config) any { return &c.TLS.CACertFile },
	doc:   "The authorities that sign clients' certificates, in PEM.",
}, {
	name: "tls-ca-cert-dir", kind: anyText,
	field: func(c *Config) any { return &c.TLS.CACertDir },
	doc:   "A folder of such files.",
}, {
	name: "tls-auth-clients", initial: "yes", kind: oneOf("no yes optional"),
	field: func(c *Config) any { return &c.TLS.AuthClients },
	doc:   "Whether a client needs a certificate: `yes`, `optional` or `no`.",
}, {
	name: "tls-auth-clients-user", initial: "off", kind: oneOf("cn uri off"),
	field: func(c *Config) any { return &c.TLS.AuthClientsUser },
	doc:   "Log a client in as the user that its certificate names: `cn`, `uri` or `off`.",
}, {
	name: "tls-protocols", kind: anyText,
	field: func(c *Config) any { return &c.TLS.Protocols },
	doc:   "The versions to allow; empty means `TLSv1.2 TLSv1.3`.",
}, {
	name: "tls-ciphers", kind: anyText,
	field: func(c *Config) any { return &c.TLS.Ciphers },
	doc:   "The ciphers to allow up to TLS 1.2, as an OpenSSL list.",
}, {
	name: "tls-ciphersuites", kind: anyText,
	field: func(c *Config) any { return &c.TLS.CipherSuites },
	doc:   "The suites of TLS 1.3. A list that leaves out one of the three is refused.",
}, {
	name: "tls-session-caching", initial: "yes", kind: yesNo,
	field: func(c *Config) any { return &c.TLS.SessionCaching },
	doc:   "Let clients resume sessions with tickets.",
}, {
	name: "tls-session-cache-timeout", initial: "300", kind: count,
	field: func(c *Config) any { return &c.TLS.SessionTimeout },
	doc:   "Seconds for which a ticket is accepted.",
}}

// OnTLSChange has load called whenever Set names a tls-* setting, even with its old value, and
// nothing else is wrong. An error from it fails the Set. It must not call Set or Rewrite.
func (s *Store) OnTLSChange(load func(*Config) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loadTLS = load
}

func (s *Store) reloadTLS(names []string, next *Config) error {
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "tls-") })
	if i < 0 || s.loadTLS == nil {
		return nil
	}
	if err := s.loadTLS(next); err != nil {
		return setFailed(names[i], "Unable to update TLS configuration: "+err.Error())
	}
	return nil
}
