package sandbox

import (
	"strings"

	lua "github.com/yuin/gopher-lua"

	"terrace/engine/sandbox/luart"
)

// compileBytes is about what compiling takes for each byte of dense source.
const compileBytes = 32

func baseLoadString(L *lua.LState) int {
	source := luart.CheckString(L, 1)
	return loadSource(L, source, luart.OptString(L, 2, source))
}

func baseLoad(L *lua.LState) int {
	name, reader := luart.OptString(L, 2, "=(load)"), luart.CheckFunction(L, 1)
	var source strings.Builder
	for {
		L.SetTop(2)
		L.Push(reader)
		if raised := try(L, 0, 1); raised != nil {
			return failure(L, raised)
		}
		piece, ok := luart.ToString(L.Get(-1))
		if !ok && L.Get(-1) != lua.LNil {
			return failure(L, lua.LString(luart.Where(L, 1)+"reader function must return a string"))
		}
		if piece == "" {
			return loadSource(L, source.String(), name)
		}
		luart.Holding(L, len(piece), source.Len()+len(piece))
		source.WriteString(piece)
	}
}

func loadSource(L *lua.LState, source, name string) int {
	luart.Charge(L, len(source)*compileBytes)
	chunk, err := Compile(source, displayName(name))
	if err != nil {
		return failure(L, lua.LString(err.Error()))
	}
	return luart.Return(L, L.NewFunctionFromProto(chunk.proto))
}

func failure(L *lua.LState, message lua.LValue) int {
	L.Push(lua.LNil)
	L.Push(message)
	return 2
}

// displayName is what messages call a chunk: what follows "=" or "@", or else
// the start of its first line.
func displayName(name string) string {
	const maxLiteral, maxFile, maxSource = 59, 52, 43
	switch {
	case strings.HasPrefix(name, "="):
		return strings.Clone(name[1:min(len(name), 1+maxLiteral)])
	case strings.HasPrefix(name, "@") && len(name) > 1+maxFile:
		return "..." + name[len(name)-maxFile:]
	case strings.HasPrefix(name, "@"):
		return strings.Clone(name[1:])
	}
	shown := name[:min(len(name), maxSource)]
	if end := strings.IndexAny(shown, "\r\n"); end >= 0 {
		shown = shown[:end]
	}
	if len(shown) < len(name) {
		shown += "..."
	}
	return `[string "` + shown + `"]`
}

// chosenFunction is the first argument of getfenv or setfenv: a function, or
// the level of one on the stack.
func chosenFunction(L *lua.LState, level func() int) *lua.LFunction {
	if fn, ok := L.Get(1).(*lua.LFunction); ok {
		return fn
	}
	n := level()
	if n < 0 {
		luart.ArgError(L, 1, "level must be non-negative")
	}
	fn, ok := luart.FunctionAt(L, n)
	if !ok {
		luart.ArgError(L, 1, "invalid level")
	}
	if fn == nil {
		luart.Errorf(L, "no function environment for tail call at level %d", n)
	}
	return fn
}

func baseGetFenv(L *lua.LState) int {
	if fn := chosenFunction(L, func() int { return luart.OptInt(L, 1, 1) }); !fn.IsG {
		return luart.Return(L, fn.Env)
	}
	return luart.Return(L, L.Env)
}

func baseSetFenv(L *lua.LState) int {
	env := luart.CheckTable(L, 2)
	fn := chosenFunction(L, func() int { return luart.CheckInt(L, 1) })
	if level, ok := luart.ToNumber(L.Get(1)); ok && level == 0 {
		L.Env = env
		return 0
	}
	if fn.IsG {
		luart.Errorf(L, "'setfenv' cannot change environment of given object")
	}
	fn.Env = env
	return luart.Return(L, fn)
}
