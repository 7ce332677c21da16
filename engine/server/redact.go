package server

import (
	"slices"

	"terrace/engine/command"
	"terrace/engine/config"
)

// redacted returns a request as MONITOR and SLOWLOG may show it: args itself, or a
// copy without passwords. It goes by the row, so a renamed command is covered, and
// it trusts no syntax. cmd is nil for an unknown command.
func redacted(cmd *command.Command, args [][]byte) [][]byte {
	if cmd == nil {
		return hideFrom(args, 1)
	}
	switch cmd.Name {
	case "auth":
		return hideFrom(args, 1)
	case "acl|setuser", "acl|getuser", "acl|deluser":
		return hideFrom(args, 2)
	case "acl|dryrun": // the line that it tries may be an AUTH
		return hideFrom(args, 4)
	case "hello":
		return redactedHello(args)
	case "config|set":
		return redactedSettings(args)
	}
	return args
}

// hideFrom returns a copy of args that shows only the first n.
func hideFrom(args [][]byte, n int) [][]byte {
	shown := slices.Clone(args)
	hide(shown[min(n, len(shown)):])
	return shown
}

func hide(args [][]byte) {
	for i := range args {
		args[i] = []byte("(redacted)")
	}
}

func redactedHello(args [][]byte) [][]byte {
	if len(args) > 1 && keyword(args[1]) == "auth" { // the version was left out
		return hideFrom(args, 2)
	}
	shown := slices.Clone(args)
	for options := shown[min(2, len(shown)):]; len(options) > 0; {
		switch option := keyword(options[0]); {
		case option == "setname" && len(options) >= 2:
			options = options[2:]
		case option == "auth" && len(options) >= 3:
			hide(options[1:3])
			options = options[3:]
		default:
			hide(options)
			return shown
		}
	}
	return shown
}

func redactedSettings(args [][]byte) [][]byte {
	shown := slices.Clone(args)
	for i := 2; i < len(args); i += 2 {
		switch known, secret := config.Describe(string(args[i])); {
		case !known: // a misspelled name, or a word of a password that lacks its quotes
			hide(shown[i:])
			return shown
		case secret:
			hide(shown[i+1 : min(i+2, len(args))])
		}
	}
	return shown
}
