package codec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRepliesThatDependOnTheProtocol(t *testing.T) {
	for resp3, want := range map[bool]string{
		false: "$-1\r\n*-1\r\n*24\r\n*3\r\n$2\r\nhi\r\n",
		true:  "_\r\n_\r\n%12\r\n~3\r\n=6\r\ntxt:hi\r\n",
	} {
		r := Reply{RESP3: resp3}
		r.Null()
		r.NullArray()
		r.Map(12)
		r.Set(3)
		r.Verbatim("hi")
		require.Equal(t, want, string(r.Buf))
	}
}

func TestTextCannotForgeAReply(t *testing.T) {
	var r Reply
	r.Error("ERR a\r\n+OK")
	r.Status("b\n:1")
	r.Bulk([]byte("\r\n"))
	require.Equal(t, "-ERR a  +OK\r\n+b :1\r\n$2\r\n\r\n\r\n", string(r.Buf))
}
