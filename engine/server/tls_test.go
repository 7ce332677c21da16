package server_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/youmark/pkcs8"

	"terrace/engine/server"
	"terrace/engine/servertest"
)

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{})
	admin, other := s.Dial(), newAuthority(t)
	known, none, stranger := s.client("app"), s.client(""), s.client("")
	foreign := other.issue("app")
	stranger.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign, nil }
	accepted := func() []bool { return []bool{s.accepts(known), s.accepts(none), s.accepts(stranger)} }

	assert.Equal(t, []bool{true, false, false}, accepted())
	waitForInfo(t, admin, "failed_tls_handshakes", 2)
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-auth-clients", "optional"))
	assert.Equal(t, []bool{true, true, false}, accepted())
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-auth-clients", "no"))
	assert.Equal(t, []bool{true, true, true}, accepted())
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-auth-clients", "yes", "tls-ca-cert-file", "", "tls-ca-cert-dir", other.dir))
	assert.Equal(t, []bool{false, false, true}, accepted())
}

func TestCertificateNamesTheUser(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{}, "--requirepass", "secret")
	admin := s.Dial()
	converse(t, admin, []exchange{
		{"AUTH secret", ok}, {"ACL SETUSER app on +@all", ok}, {"ACL SETUSER urn:app on +@all", ok}, {"ACL SETUSER idle off +@all", ok},
	})
	whoami := func(name string) string { return s.dialTLS(s.client(name)).Do("ACL", "WHOAMI") }
	assert.Equal(t, noAuth, whoami("app"))
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-auth-clients-user", "CN"))
	assert.Equal(t, []string{servertest.Bulk("app"), noAuth, noAuth}, []string{whoami("app"), whoami("idle"), whoami("unknown")})
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-auth-clients-user", "URI"))
	assert.Equal(t, servertest.Bulk("urn:app"), whoami("app"))
}

func TestCertificateReload(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{})
	settings := s.client("app")
	c := s.dialTLS(settings)
	renewed := s.issue("server")
	assert.False(t, renewed.Leaf.Equal(s.state(settings).PeerCertificates[0]))
	require.Equal(t, ok, c.Do("CONFIG", "SET", "tls-cert-file", s.path("server.crt")))
	assert.True(t, renewed.Leaf.Equal(s.state(settings).PeerCertificates[0]))

	assert.Contains(t, c.Do("CONFIG", "SET", "timeout", 9, "tls-key-file", s.path("app.key")),
		"(possibly related to argument 'tls-key-file') - Unable to update TLS configuration")
	assert.Equal(t, pushed("timeout", "0"), c.Do("CONFIG", "GET", "timeout"))
	assert.True(t, renewed.Leaf.Equal(s.state(settings).PeerCertificates[0]))
}

func TestEncryptedKeys(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{})
	key := s.issue("server").PrivateKey
	modern, err := pkcs8.MarshalPrivateKey(key, []byte("sesame"), nil)
	require.NoError(t, err)
	plain, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	legacy, err := x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", plain, []byte("sesame"), x509.PEMCipherAES256) //nolint:staticcheck // an old form
	require.NoError(t, err)
	for _, block := range []*pem.Block{{Type: "ENCRYPTED PRIVATE KEY", Bytes: modern}, legacy} {
		s.write("server.key", block)
		assert.Contains(t, s.Dial().Do("CONFIG", "SET", "tls-key-file-pass", "wrong"), "tls-key-file")
		assert.Equal(t, ok, s.Dial().Do("CONFIG", "SET", "tls-key-file-pass", "sesame"))
		assert.True(t, s.accepts(s.client("app")))
	}
}

func TestProtocolsAndCiphers(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{})
	admin, modern, old := s.Dial(), s.client("app"), s.client("app")
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	assert.False(t, s.accepts(old))
	old.MaxVersion = tls.VersionTLS12
	assert.True(t, s.accepts(old))
	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-protocols", "TLSv1.3"))
	assert.Equal(t, []bool{true, false}, []bool{s.accepts(modern), s.accepts(old)})

	require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-protocols", "TLSv1.2"))
	for list, want := range map[string]uint16{
		"DHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
		"HIGH:!aNULL:!MD5:!AES:@STRENGTH":                         tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
		"!SHA1:EECDH+AES128":                                      tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
		"DEFAULT:-ALL:AES256+SHA1":                                tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	} {
		require.Equal(t, ok, admin.Do("CONFIG", "SET", "tls-ciphers", list))
		assert.Equal(t, want, s.state(modern).CipherSuite, list)
	}
}

func TestSessionsResume(t *testing.T) {
	t.Parallel()
	var clock clock
	s := startTLS(t, server.Options{Now: clock.now})
	settings := s.client("app")
	settings.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	resumed := func() []bool { return []bool{s.state(settings).DidResume, s.state(settings).DidResume} }
	assert.Equal(t, []bool{false, true}, resumed())
	clock.advance(301 * time.Second)
	assert.Equal(t, []bool{false, true}, resumed())
	require.Equal(t, ok, s.Dial().Do("CONFIG", "SET", "tls-session-caching", "no"))
	assert.Equal(t, []bool{false, false}, resumed())
}

func TestTLSSettingsThatStopTheStart(t *testing.T) {
	t.Parallel()
	a := newAuthority(t)
	_, flags := a.flags()
	for want, args := range map[string][]string{
		"needs tls-cert-file":       {"--tls-cert-file", ""},
		"tls-key-file: open":        {"--tls-key-file", a.path("absent")},
		"does not match":            {"--tls-key-file", a.path("ca.key")},
		"needs tls-ca-cert-file":    {"--tls-ca-cert-file", ""},
		"holds no PEM certificate":  {"--tls-ca-cert-file", a.path("ca.key")},
		"holds no readable PEM":     {"--tls-ca-cert-dir", t.TempDir()},
		"is none of TLSv1":          {"--tls-protocols", "SSLv3"},
		"without a gap":             {"--tls-protocols", "TLSv1.1 TLSv1.3"},
		"none of these":             {"--tls-ciphers", "RC4-MD5"},
		`"@SECLEVEL=4" cannot be`:   {"--tls-ciphers", "HIGH:@SECLEVEL=4"},
		"SHA256 cannot be turned o": {"--tls-ciphersuites", "TLS_AES_256_GCM_SHA384"},
	} {
		_, err := startBare(t, server.Options{}, slices.Concat(flags, args)...)
		assert.ErrorContains(t, err, want)
	}
}

func TestHandshakesTimeOutAndHoldUpNoOne(t *testing.T) {
	t.Parallel()
	var clock clock
	s := startTLS(t, server.Options{Now: clock.now}, "--maxclients", "2")
	silent := servertest.Dial(t, "127.0.0.1:"+s.port)
	c := s.dialTLS(s.client("app"))
	assert.Equal(t, pong, c.Do("PING"))
	assert.Equal(t, "-ERR max number of clients reached\r\n", s.dialTLS(s.client("app")).ReceiveUntilClosed())

	clock.advance(time.Minute)
	assert.Empty(t, silent.ReceiveUntilClosed())
	plain := servertest.Dial(t, "127.0.0.1:"+s.port)
	plain.Send("PING\r\n")
	assert.NotContains(t, plain.ReceiveUntilClosed(), "PONG")
	assert.Equal(t, pong, c.Do("PING"))
}

// dribble sends a byte at a time.
type dribble struct{ net.Conn }

func (d dribble) Write(p []byte) (n int, err error) {
	for ; n < len(p) && err == nil; n++ {
		_, err = d.Conn.Write(p[n : n+1])
	}
	return n, err
}

func TestRecordsArriveInPieces(t *testing.T) {
	t.Parallel()
	s := startTLS(t, server.Options{})
	settings := s.client("app")
	settings.ServerName = "127.0.0.1"
	conn := tls.Client(dribble{servertest.Dial(t, "127.0.0.1:"+s.port).Conn}, settings)
	c, text := servertest.Over(t, conn), strings.Repeat("v", 5000)
	assert.Equal(t, servertest.Bulk(text), c.Do("ECHO", text))
	c.Send("PING\r\n")
	require.NoError(t, conn.CloseWrite())
	assert.Equal(t, pong, c.ReceiveUntilClosed())
}

func TestValkeyCliOverTLSAlone(t *testing.T) {
	t.Parallel()
	cli := servertest.Tool(t, "valkey-cli")
	if help, _ := exec.Command(cli, "--help").CombinedOutput(); !strings.Contains(string(help), "--tls") {
		t.Skip("this valkey-cli has no TLS")
	}
	a := newAuthority(t)
	a.issue("app")
	port, flags := a.flags()
	_, err := startBare(t, server.Options{}, flags...)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), cli, "-h", "127.0.0.1", "-p", port,
		"--tls", "--cacert", a.path("ca.crt"), "--cert", a.path("app.crt"), "--key", a.path("app.key"))
	value := strings.Repeat("v", 100_000)
	cmd.Stdin = strings.NewReader("SET k " + value + "\nGET k\nCONFIG GET port\n")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	assert.Equal(t, "OK\n"+value+"\nport\n0\n", string(out))
}
