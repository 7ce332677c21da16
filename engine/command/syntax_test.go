package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// outline shows the tree, with ? for optional and + for multiple.
func outline(arguments []argument) string {
	var words []string
	for _, a := range arguments {
		word := a.kind
		if len(a.parts) > 0 {
			word += "(" + outline(a.parts) + ")"
		}
		if a.token != "" {
			word = a.token + ":" + word
		}
		if a.multiple {
			word += "+"
		}
		if a.optional {
			word += "?"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestParseSyntax(t *testing.T) {
	for syntax, want := range map[string]string{
		"":                          "",
		"key value":                 "key string",
		"key [key ...]":             "key+",
		"[name [name ...]]":         "string+?",
		"key value [key value ...]": "block(key string)+",
		"key [NX|EX seconds] [GET]": "key oneof(NX:pure-token EX:string)? GET:pure-token?",
		"<ON|OFF>":                  "oneof(ON:pure-token OFF:pure-token)",
		"[BY <ID id|ALL>]":          "BY:oneof(ID:string ALL:pure-token)?",
		"[version [AUTH user pw]]":  "block(string block(AUTH:pure-token string string)?)?",
	} {
		require.Equal(t, want, outline(parseSyntax(syntax)), syntax)
	}
}
