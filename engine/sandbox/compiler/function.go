package compiler

import (
	"fmt"
	"math/bits"
	"slices"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"terrace/engine/sandbox/luart"
)

// The fields of an instruction.
const (
	maxB        = 1<<9 - 1
	maxBx       = 1<<18 - 1
	jumpBias    = maxBx >> 1
	constantBit = 1 << 8 // in B or C: a constant, not a register
)

// What instructions allocate, about. A tick reports the sum since the last.
const (
	instructionBytes = 8
	objectBytes      = 128
	slotBytes        = 16
	argTableBytes    = 16 << 10
)

type local struct {
	name     string
	captured bool
	used     bool
}

type upvalue struct {
	name    string
	isLocal bool // of the enclosing function; otherwise one of its upvalues
	index   int
}

// function is a prototype being built. Local i lives in register i, and
// temporaries are a stack above the locals. The interpreter relies on that: a
// call wipes the registers above its results.
type function struct {
	*unit
	parent    *function
	proto     *lua.FunctionProto
	constants map[lua.LValue]int
	locals    []local
	upvalues  []upvalue
	free      int // the first free register
	loop      *loop
	usesDots  bool
	allocates int
	moves     int // how many of the last instructions are moves
}

func (u *unit) compileFunction(parent *function, e *ast.FunctionExpr, isMethod bool) *function {
	proto := &lua.FunctionProto{SourceName: u.name, LineDefined: e.Line(), LastLineDefined: e.LastLine()}
	f := &function{unit: u, parent: parent, proto: proto, constants: map[lua.LValue]int{}}
	if isMethod {
		f.declare("self")
	}
	f.declare(e.ParList.Names...)
	proto.NumParameters = uint8(len(f.locals))
	hasArg := e.ParList.HasVargs && parent != nil
	if e.ParList.HasVargs {
		proto.IsVarArg = lua.VarArgIsVarArg
	}
	if hasArg {
		f.declare("arg")
	}
	f.ticking(func() {
		f.statements(e.Stmts)
		if hasArg && f.locals[proto.NumParameters].used && !f.usesDots {
			proto.IsVarArg |= lua.VarArgNeedsArg
			f.allocates += argTableBytes
		}
	})
	u.line = max(u.line, e.LastLine())
	f.emit(lua.OP_RETURN, 0, 1, 0)
	proto.NumUpvalues = uint8(len(f.upvalues))
	proto.NumUsedRegisters += 2 // a tail call loses the last, and "..." takes one
	luart.IndexNames(proto)
	return f
}

func (f *function) failOverLimit(limit int, what string) {
	who := "main function"
	if f.parent != nil {
		who = fmt.Sprintf("function at line %d", f.proto.LineDefined)
	}
	f.fail("%s has more than %d %s", who, limit, what)
}

// declare brings locals into scope, in the registers after the present ones.
func (f *function) declare(names ...string) {
	if len(f.locals)+len(names) > maxLocals {
		f.failOverLimit(maxLocals, "local variables")
	}
	for _, name := range names {
		f.locals = append(f.locals, local{name: name})
	}
	f.occupy(len(f.locals))
}

// occupy makes the registers below n the ones in use.
func (f *function) occupy(n int) {
	if n > maxRegisters {
		f.fail("function or expression too complex")
	}
	f.free = n
	f.proto.NumUsedRegisters = max(f.proto.NumUsedRegisters, uint8(n))
}

func (f *function) reserve() int {
	f.occupy(f.free + 1)
	return f.free - 1
}

// findLocal returns a register, or -1.
func (f *function) findLocal(name string) int {
	for i := range slices.Backward(f.locals) {
		if f.locals[i].name == name {
			f.locals[i].used = true
			return i
		}
	}
	return -1
}

// findUpvalue returns the index of an upvalue, or -1 for a global.
func (f *function) findUpvalue(name string) int {
	if i := slices.IndexFunc(f.upvalues, func(u upvalue) bool { return u.name == name }); i >= 0 || f.parent == nil {
		return i
	}
	found := upvalue{name: name, isLocal: true, index: f.parent.findLocal(name)}
	if found.index >= 0 {
		f.parent.locals[found.index].captured = true
	} else if found.isLocal, found.index = false, f.parent.findUpvalue(name); found.index < 0 {
		return -1
	}
	if len(f.upvalues) == maxUpvalues {
		f.failOverLimit(maxUpvalues, "upvalues")
	}
	f.upvalues = append(f.upvalues, found)
	return len(f.upvalues) - 1
}

func (f *function) constant(v lua.LValue) int {
	i, ok := f.constants[v]
	if !ok {
		if i = len(f.proto.Constants); i > maxBx {
			f.fail("constant table overflow")
		}
		f.constants[v] = i
		f.proto.Constants = append(f.proto.Constants, v)
	}
	return i
}

func (f *function) next() int { return len(f.proto.Code) }

// emit appends an instruction and returns its address. For one with a Bx, b
// is that and c is 0.
func (f *function) emit(op, a, b, c int) int {
	f.proto.Code = append(f.proto.Code, uint32(op<<26|a<<18|c<<9|b))
	f.proto.DbgSourcePositions = append(f.proto.DbgSourcePositions, f.line)
	f.allocates += instructionBytes
	f.moves = 0
	return f.next() - 1
}

// emitAt is emit for an instruction that belongs to an earlier line.
func (f *function) emitAt(line, op, a, b, c int) int {
	pc := f.emit(op, a, b, c)
	f.proto.DbgSourcePositions[pc] = line
	return pc
}

// move copies a register. The first of several moves runs them all.
func (f *function) move(to, from int) {
	if to == from {
		return
	}
	earlier := f.moves % maxB
	pc := f.emit(lua.OP_MOVE, to, from, 0)
	if f.moves = earlier + 1; earlier > 0 {
		first := &f.proto.Code[pc-earlier]
		*first = *first&(0xff<<18|maxB) | uint32(lua.OP_MOVEN<<26|earlier<<9)
	}
}

func (f *function) load(to int, v lua.LValue) { f.emit(lua.OP_LOADK, to, f.constant(v), 0) }

// pushConstant loads v into a new register.
func (f *function) pushConstant(v lua.LValue) int {
	r := f.reserve()
	f.load(r, v)
	return r
}

// callOperator calls the operator in register base with all that is above it.
func (f *function) callOperator(base, results int) {
	f.emit(lua.OP_CALL, base, f.free-base, results+1)
	f.occupy(base + results)
}

// name records what errors should call the operands of the last instruction.
func (f *function) name(operands ...ast.Expr) {
	for _, e := range operands {
		f.nameAs(f.describe(e))
	}
}

func (f *function) nameAs(description string) {
	f.proto.DbgCalls = append(f.proto.DbgCalls, lua.DbgCall{Name: original(description), Pc: f.next() - 1})
}

func (f *function) describe(e ast.Expr) string {
	switch e := e.(type) {
	case *ast.IdentExpr:
		if f.findLocal(e.Value) >= 0 {
			return "local '" + e.Value + "'"
		}
		if f.findUpvalue(e.Value) >= 0 {
			return "upvalue '" + e.Value + "'"
		}
		return "global '" + e.Value + "'"
	case *ast.AttrGetExpr:
		if key, ok := e.Key.(*ast.StringExpr); ok {
			return "field '" + key.Value + "'"
		}
		return "field '?'"
	}
	return ""
}

// jump emits a jump that aim must complete.
func (f *function) jump() int { return f.emit(lua.OP_JMP, 0, 0, 0) }

func (f *function) aim(target int, jumps ...int) {
	for _, pc := range jumps {
		distance := target - pc - 1
		if max(distance, -distance) > jumpBias {
			f.fail("control structure too long")
		}
		f.proto.Code[pc] |= uint32(distance + jumpBias)
	}
}

// land aims jumps at the next instruction.
func (f *function) land(jumps ...int) { f.aim(f.next(), jumps...) }

// ticking compiles the body of a function or loop behind a tick, which is where
// a script is stopped and its memory is looked at.
func (f *function) ticking(body func()) {
	base := f.pushConstant(luart.OpTick)
	amount := f.emit(lua.OP_LOADK, f.reserve(), 0, 0)
	f.callOperator(base, 0)
	outer := f.allocates
	f.allocates = instructionBytes
	body()
	// Powers of two need few constants.
	f.proto.Code[amount] |= uint32(f.constant(lua.LNumber(int(1) << bits.Len(uint(f.allocates)))))
	f.allocates = outer
}
