package sandbox

import (
	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/compiler"
)

// Chunk is compiled source. It is immutable, and any VM can load it.
type Chunk struct{ proto *lua.FunctionProto }

// Compile compiles source. Messages call it name, such as "user_script".
func Compile(source, name string) (*Chunk, error) {
	proto, err := compiler.Compile(source, name)
	if err != nil {
		return nil, err
	}
	return &Chunk{proto}, nil
}
