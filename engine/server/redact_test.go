package server

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"terrace/engine/command"
)

func TestRedacted(t *testing.T) {
	for _, c := range []struct{ row, request, want string }{
		{"get", "GET auth", "GET auth"},
		{"", "AUHT pw", "AUHT ?"},
		{"auth", "AUTH", "AUTH"},
		{"auth", "LOGIN bob pw more", "LOGIN ? ? ?"},
		{"hello", "HELLO", "HELLO"},
		{"hello", "HELLO 3 SETNAME auth Auth bob pw SETNAME b", "HELLO 3 SETNAME auth Auth ? ? SETNAME b"},
		{"hello", "HELLO 3 AUTH pw", "HELLO 3 ? ?"},
		{"hello", "HELLO AUTH bob pw", "HELLO AUTH ? ?"},
		{"acl|setuser", "ACL SETUSER bob >pw", "ACL SETUSER ? ?"},
		{"acl|getuser", "ACL GETUSER", "ACL GETUSER"},
		{"acl|dryrun", "ACL DRYRUN bob AUTH pw", "ACL DRYRUN bob AUTH ?"},
		{"config|set", "CONFIG SET hz 1 RequirePass pw primaryauth pw hz 2", "CONFIG SET hz 1 RequirePass ? primaryauth ? hz 2"},
		{"config|set", "CONFIG SET requirepass", "CONFIG SET requirepass"},
		{"config|set", "CONFIG SET requirepass two words", "CONFIG SET requirepass ? ?"},
		{"config|set", "CONFIG SET hz requirepass pw", "CONFIG SET hz requirepass ?"},
		{"config|set", "CONFIG SET requirpass pw", "CONFIG SET ? ?"},
	} {
		var cmd *command.Command
		if c.row != "" {
			cmd = &command.Command{Name: c.row}
		}
		args, space := bytes.Fields([]byte(c.request)), []byte(" ")
		shown := bytes.Join(redacted(cmd, args), space)
		assert.Equal(t, c.want, string(bytes.ReplaceAll(shown, []byte("(redacted)"), []byte("?"))))
		assert.Equal(t, c.request, string(bytes.Join(args, space)), "the request must stay as it is")
	}
}
