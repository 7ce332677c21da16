// Package tlsconfig turns Redis's tls-* settings into a crypto/tls configuration. A setting
// that Go cannot honour is an error if ignoring it would allow more than it says.
package tlsconfig

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/youmark/pkcs8"

	"terrace/engine/config"
)

// ForServer reads the files that the settings name. now ages the sessions.
func ForServer(s config.TLS, now func() time.Time) (_ *tls.Config, err error) {
	c := &tls.Config{DynamicRecordSizingDisabled: true, SessionTicketsDisabled: !s.SessionCaching}
	if c.MinVersion, c.MaxVersion, err = versions(s.Protocols); err != nil {
		return nil, fmt.Errorf("tls-protocols: %w", err)
	}
	if c.MinVersion < tls.VersionTLS13 && s.Ciphers != "" {
		if c.CipherSuites, err = ciphers(s.Ciphers); err != nil {
			return nil, fmt.Errorf("tls-ciphers: %w", err)
		}
	}
	if c.MaxVersion == tls.VersionTLS13 && s.CipherSuites != "" {
		if err := checkCipherSuites(s.CipherSuites); err != nil {
			return nil, fmt.Errorf("tls-ciphersuites: %w", err)
		}
	}
	certificate, err := loadCertificate(s)
	if err != nil {
		return nil, err
	}
	c.Certificates = []tls.Certificate{certificate}
	if s.AuthClients != "no" {
		if c.ClientAuth = tls.RequireAndVerifyClientCert; s.AuthClients == "optional" {
			c.ClientAuth = tls.VerifyClientCertIfGiven
		}
		if c.ClientCAs, err = loadAuthorities(s); err != nil {
			return nil, err
		}
	}
	limitSessions(c, time.Duration(s.SessionTimeout)*time.Second, now)
	return c, nil
}

func loadCertificate(s config.TLS) (tls.Certificate, error) {
	if s.CertFile == "" || s.KeyFile == "" {
		return tls.Certificate{}, errors.New("tls-port needs tls-cert-file and tls-key-file")
	}
	chain, err := os.ReadFile(s.CertFile)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("tls-cert-file: %w", err)
	}
	key, err := os.ReadFile(s.KeyFile)
	if err == nil {
		key, err = decryptKey(key, []byte(s.KeyFilePass))
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("tls-key-file: %w", err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
	}
	return certificate, nil
}

// decryptKey returns PEM text with the key in the clear. OpenSSL has written two encrypted forms.
func decryptKey(text, password []byte) ([]byte, error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var der []byte
		var err error
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY":
			var key any
			if key, err = pkcs8.ParsePKCS8PrivateKey(block.Bytes, password); err == nil {
				der, err = x509.MarshalPKCS8PrivateKey(key)
			}
		case x509.IsEncryptedPEMBlock(block): //nolint:staticcheck // the form is weak, but such files exist
			der, err = x509.DecryptPEMBlock(block, password) //nolint:staticcheck // likewise
		default:
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("the key is encrypted, and tls-key-file-pass does not open it: %w", err)
		}
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), nil
	}
	return text, nil
}

// loadAuthorities never returns a nil pool, which would mean every authority that the system trusts.
func loadAuthorities(s config.TLS) (*x509.CertPool, error) {
	if s.CACertFile == "" && s.CACertDir == "" {
		return nil, errors.New("checking clients' certificates needs tls-ca-cert-file or tls-ca-cert-dir; set one, or tls-auth-clients no")
	}
	pool := x509.NewCertPool()
	if s.CACertFile != "" {
		if err := addAuthorities(pool, s.CACertFile); err != nil {
			return nil, fmt.Errorf("tls-ca-cert-file: %w", err)
		}
	}
	if s.CACertDir == "" {
		return pool, nil
	}
	entries, err := os.ReadDir(s.CACertDir)
	if err != nil {
		return nil, fmt.Errorf("tls-ca-cert-dir: %w", err)
	}
	found := false
	for _, entry := range entries {
		found = addAuthorities(pool, filepath.Join(s.CACertDir, entry.Name())) == nil || found
	}
	if !found {
		return nil, fmt.Errorf("tls-ca-cert-dir: %s holds no readable PEM certificate", s.CACertDir)
	}
	return pool, nil
}

func addAuthorities(pool *x509.CertPool, path string) error {
	text, err := os.ReadFile(path)
	if err == nil && !pool.AppendCertsFromPEM(text) {
		return fmt.Errorf("%s holds no PEM certificate", path)
	}
	return err
}

// limitSessions writes the time into each ticket, and resumes none that is older than lifetime.
func limitSessions(c *tls.Config, lifetime time.Duration, now func() time.Time) {
	c.WrapSession = func(cs tls.ConnectionState, session *tls.SessionState) ([]byte, error) {
		session.Extra = [][]byte{binary.BigEndian.AppendUint64(nil, uint64(now().Unix()))}
		return c.EncryptTicket(cs, session)
	}
	c.UnwrapSession = func(ticket []byte, cs tls.ConnectionState) (*tls.SessionState, error) {
		session, err := c.DecryptTicket(ticket, cs)
		if session != nil && now().Sub(time.Unix(int64(binary.BigEndian.Uint64(session.Extra[0])), 0)) > lifetime {
			session = nil
		}
		return session, err
	}
}

// versions reads a list such as "TLSv1.2 TLSv1.3".
func versions(list string) (lowest, highest uint16, err error) {
	known := map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	chosen := make(map[uint16]bool)
	lowest = tls.VersionTLS13
	for word := range strings.FieldsSeq(list) {
		version, found := known[strings.ToLower(word)]
		if !found {
			return 0, 0, fmt.Errorf("%q is none of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3", word)
		}
		chosen[version], lowest, highest = true, min(lowest, version), max(highest, version)
	}
	switch {
	case len(chosen) == 0:
		return tls.VersionTLS12, tls.VersionTLS13, nil
	case len(chosen) != int(highest-lowest)+1:
		return 0, 0, errors.New("the versions must follow one another without a gap")
	}
	return lowest, highest, nil
}
