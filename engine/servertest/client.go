package servertest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"terrace/codec"
)

// Client is a connection that returns replies as their exact bytes, in RESP2 or
// RESP3. An argument is a string, a []byte, or anything that fmt.Sprint prints.
type Client struct {
	Conn net.Conn

	t      testing.TB
	reader *bufio.Reader
}

// Dial connects to host:port, or to the Unix socket at an absolute path.
func Dial(t testing.TB, addr string) *Client {
	t.Helper()
	network := "tcp"
	if strings.HasPrefix(addr, "/") {
		network = "unix"
	}
	conn, err := net.DialTimeout(network, addr, Patience)
	require.NoError(t, err)
	return Over(t, conn)
}

// Over makes a Client of a connection, and closes that when the test ends.
func Over(t testing.TB, conn net.Conn) *Client {
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, t: t, reader: bufio.NewReader(conn)}
}

// Close hangs up before the test's end does.
func (c *Client) Close() { c.Conn.Close() }

// Request returns a command as it is sent.
func Request(args ...any) string {
	words := make([][]byte, len(args))
	for i, arg := range args {
		if raw, ok := arg.([]byte); ok {
			words[i] = raw
		} else {
			words[i] = fmt.Append(nil, arg)
		}
	}
	return string(codec.AppendCommand(nil, words...))
}

// Bulk returns the reply that carries s.
func Bulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }

// Do sends a command and returns its reply.
func (c *Client) Do(args ...any) string {
	c.t.Helper()
	reply, err := c.Try(args...)
	require.NoError(c.t, err)
	return reply
}

// Try is Do for a connection that may break, or off the test's goroutine.
func (c *Client) Try(args ...any) (string, error) {
	if err := c.send(Request(args...)); err != nil {
		return "", err
	}
	return c.TryReceive()
}

// Pipeline sends all the commands, and then reads their replies.
func (c *Client) Pipeline(cmds [][]any) []string {
	c.t.Helper()
	var requests strings.Builder
	for _, cmd := range cmds {
		requests.WriteString(Request(cmd...))
	}
	c.Send(requests.String())
	replies := make([]string, len(cmds))
	for i := range replies {
		replies[i] = c.Receive()
	}
	return replies
}

// Send writes bytes as they are.
func (c *Client) Send(raw string) {
	c.t.Helper()
	require.NoError(c.t, c.send(raw))
}

func (c *Client) send(raw string) error {
	if err := c.Conn.SetWriteDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	_, err := io.WriteString(c.Conn, raw)
	return err
}

// Receive reads one reply.
func (c *Client) Receive() string {
	reply, err := c.TryReceive()
	if err != nil {
		c.t.Helper()
		c.t.Fatalf("reading a reply: %v, after %.200q", err, reply)
	}
	return reply
}

// TryReceive is Receive for a connection that may break, or off the test's goroutine.
func (c *Client) TryReceive() (string, error) {
	if err := c.Conn.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return "", err
	}
	var reply bytes.Buffer
	for missing := int64(1); missing > 0; missing-- {
		line, err := c.reader.ReadBytes('\n')
		reply.Write(line)
		if err != nil {
			return reply.String(), err
		}
		// Not every kind of line holds a length; -1 is a null.
		length, hasLength := codec.ParseInt(bytes.TrimSpace(line[1:]))
		switch kind := line[0]; {
		case strings.IndexByte("+-:_,#(", kind) >= 0, length == -1:
		case hasLength && strings.IndexByte("$=!", kind) >= 0:
			if _, err := io.CopyN(&reply, c.reader, length+2); err != nil {
				return reply.String(), err
			}
		case hasLength && strings.IndexByte("*~>", kind) >= 0:
			missing += length
		case hasLength && kind == '%':
			missing += 2 * length
		default:
			return reply.String(), errors.New("malformed reply")
		}
	}
	return reply.String(), nil
}

// ReceiveUntilClosed returns all that arrives before the server hangs up.
func (c *Client) ReceiveUntilClosed() string {
	c.t.Helper()
	require.NoError(c.t, c.Conn.SetReadDeadline(time.Now().Add(Patience)))
	rest, err := io.ReadAll(c.reader)
	if !errors.Is(err, syscall.ECONNRESET) {
		require.NoError(c.t, err)
	}
	return string(rest)
}

// Info returns a field of INFO, which must exist.
func (c *Client) Info(field string) string {
	c.t.Helper()
	// The keyspace section can be slow, and looks at the disk: leave it out if we can.
	request := []any{"INFO", "server", "clients", "memory", "persistence", "stats", "replication", "cpu", "cluster", "tier"}
	if strings.HasPrefix(field, "db") {
		request = []any{"INFO", "keyspace"}
	}
	reply := c.Do(request...)
	_, rest, found := strings.Cut(reply, "\r\n"+field+":")
	if !found {
		c.t.Fatalf("INFO has no field %s: %s", field, reply)
	}
	value, _, _ := strings.Cut(rest, "\r\n")
	return value
}

// InfoInt returns a field of INFO that holds an integer.
func (c *Client) InfoInt(field string) int64 {
	c.t.Helper()
	n, err := strconv.ParseInt(c.Info(field), 10, 64)
	require.NoError(c.t, err)
	return n
}
