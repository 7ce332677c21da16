package sandbox

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// Chunk is compiled source. It is immutable, and any VM can load it.
type Chunk struct{ proto *lua.FunctionProto }

// Compile compiles source. Messages call it name, such as "user_script".
func Compile(source, name string) (*Chunk, error) {
	tree, err := parse.Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, err
	}
	proto, err := lua.Compile(tree, name)
	return &Chunk{proto}, err
}
