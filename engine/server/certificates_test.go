package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

// An authority issues certificates, and keeps them in a folder as NAME.crt and NAME.key.
type authority struct {
	t    *testing.T
	dir  string
	root tls.Certificate
}

func newAuthority(t *testing.T) *authority {
	a := &authority{t: t, dir: t.TempDir()}
	a.root = a.issue("ca")
	a.issue("server")
	return a
}

func (a *authority) path(name string) string { return filepath.Join(a.dir, name) }

func (a *authority) write(name string, block *pem.Block) {
	require.NoError(a.t, os.WriteFile(a.path(name), pem.EncodeToMemory(block), 0o600))
}

// issue signs the first certificate with its own key.
func (a *authority) issue(name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(a.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		URIs:      []*url.URL{{Scheme: "urn", Opaque: name}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), BasicConstraintsValid: true,
	}
	parent, signer := a.root.Leaf, a.root.PrivateKey
	if parent == nil {
		template.IsCA, parent, signer = true, template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	require.NoError(a.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(a.t, err)
	a.write(name+".crt", &pem.Block{Type: "CERTIFICATE", Bytes: der})
	a.write(name+".key", &pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	issued, err := tls.LoadX509KeyPair(a.path(name+".crt"), a.path(name+".key"))
	require.NoError(a.t, err)
	return issued
}

// client returns the settings of a client that trusts the authority; "" has no certificate.
func (a *authority) client(name string) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool()}
	c.RootCAs.AddCert(a.root.Leaf)
	if name != "" {
		c.Certificates = []tls.Certificate{a.issue(name)}
	}
	return c
}

// flags are those of a server on a free port.
func (a *authority) flags() (port string, flags []string) {
	l := listenOnLoopback(a.t)
	l.Close()
	return portOf(l.Addr()), []string{"--bind", "127.0.0.1", "--tls-port", portOf(l.Addr()),
		"--tls-cert-file", a.path("server.crt"), "--tls-key-file", a.path("server.key"), "--tls-ca-cert-file", a.path("ca.crt")}
}

type tlsServer struct {
	*servertest.Server
	*authority
	port string
}

func startTLS(t *testing.T, o server.Options, args ...string) *tlsServer {
	a := newAuthority(t)
	port, flags := a.flags()
	return &tlsServer{servertest.StartWith(t, o, append(flags, args...)...), a, port}
}

func (s *tlsServer) dialTLS(settings *tls.Config) *servertest.Client {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+s.port, settings)
	require.NoError(s.t, err)
	return servertest.Over(s.t, conn)
}

// try returns the state of a new connection after a PING.
func (s *tlsServer) try(settings *tls.Config) (tls.ConnectionState, error) {
	conn, err := tls.Dial("tcp", "127.0.0.1:"+s.port, settings)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer conn.Close()
	_, err = servertest.Over(s.t, conn).Try("PING")
	return conn.ConnectionState(), err
}

func (s *tlsServer) state(settings *tls.Config) tls.ConnectionState {
	state, err := s.try(settings)
	require.NoError(s.t, err)
	return state
}

func (s *tlsServer) accepts(settings *tls.Config) bool {
	_, err := s.try(settings)
	return err == nil
}
