package compiler

import (
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"terrace/engine/sandbox/luart"
)

func text(s string) lua.LValue { return lua.LString(original(s)) }

// literal returns the value of e if it is a constant, or Go's nil.
func (f *function) literal(e ast.Expr) lua.LValue {
	f.reach(e)
	switch e := e.(type) {
	case *ast.NilExpr:
		return lua.LNil
	case *ast.TrueExpr:
		return lua.LTrue
	case *ast.FalseExpr:
		return lua.LFalse
	case *ast.StringExpr:
		return text(e.Value)
	}
	if n, constant := f.fold(e); constant {
		return lua.LNumber(n)
	}
	return nil
}

// localOf returns the register of e if it is a local, or -1.
func (f *function) localOf(e ast.Expr) int {
	f.reach(e)
	if name, ok := e.(*ast.IdentExpr); ok {
		return f.findLocal(name.Value)
	}
	return -1
}

// push evaluates e into a new register.
func (f *function) push(e ast.Expr) int {
	f.value(e, f.free)
	return f.reserve()
}

// register is push, unless e is a local.
func (f *function) register(e ast.Expr) int {
	if r := f.localOf(e); r >= 0 {
		return r
	}
	return f.push(e)
}

// operand is register, unless e is a constant that an instruction can name.
func (f *function) operand(e ast.Expr) int {
	if v := f.literal(e); v != nil && f.constant(v) < constantBit {
		return f.constant(v) | constantBit
	}
	return f.register(e)
}

// value evaluates e into register to, which is a local or the first free one.
// It writes to a local only at the very end.
func (f *function) value(e ast.Expr, to int) {
	if v := f.literal(e); v != nil {
		f.load(to, v)
		return
	}
	f.descend()
	base := f.free
	if !f.compute(e, to) {
		f.move(to, base)
	}
	f.occupy(base)
	f.ascend()
}

// compute reports whether it has put e in register to. If not, e is in the
// first register that was free.
func (f *function) compute(e ast.Expr, to int) bool {
	switch e := e.(type) {
	case *ast.IdentExpr:
		f.variable(e.Value, to)
	case *ast.AttrGetExpr:
		op := lua.OP_GETTABLE
		if _, named := e.Key.(*ast.StringExpr); named {
			op = lua.OP_GETTABLEKS
		}
		f.emit(op, to, f.register(e.Object), f.operand(e.Key))
		f.name(e.Object)
	case *ast.FunctionExpr:
		f.closure(e, false, to)
	case *ast.UnaryMinusOpExpr:
		f.emit(lua.OP_UNM, to, f.register(e.Expr), 0)
		f.name(e.Expr)
	case *ast.UnaryNotOpExpr:
		f.emit(lua.OP_NOT, to, f.register(e.Expr), 0)
	case *ast.RelationalOpExpr:
		holds := f.jumpIf(e, true, nil)
		f.emit(lua.OP_LOADBOOL, to, 0, 1)
		f.land(holds...)
		f.emit(lua.OP_LOADBOOL, to, 1, 0)
	case *ast.ArithmeticOpExpr:
		return f.arithmetic(e, to)
	default:
		f.computeOnTop(e)
		return false
	}
	return true
}

func (f *function) computeOnTop(e ast.Expr) {
	switch e := e.(type) {
	case *ast.UnaryLenOpExpr:
		f.operate(luart.OpLength, 1, e.Expr)
	case *ast.StringConcatOpExpr:
		f.concat(e)
	case *ast.TableExpr:
		f.table(e)
	case *ast.LogicalOpExpr:
		r := f.push(e.Lhs)
		f.emit(lua.OP_TEST, r, 0, flag(e.Operator == "or"))
		decided := f.jump()
		f.occupy(r)
		f.push(e.Rhs)
		f.land(decided)
	default:
		f.pushResults(e, 1)
	}
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (f *function) variable(name string, to int) {
	if r := f.findLocal(name); r >= 0 {
		f.move(to, r)
	} else if i := f.findUpvalue(name); i >= 0 {
		f.emit(lua.OP_GETUPVAL, to, i, 0)
	} else {
		f.emit(lua.OP_GETGLOBAL, to, f.constant(text(name)), 0)
	}
}

var arithmeticInstructions = map[string]int{"+": lua.OP_ADD, "-": lua.OP_SUB, "*": lua.OP_MUL, "/": lua.OP_DIV}

func (f *function) arithmetic(e *ast.ArithmeticOpExpr, to int) bool {
	op, direct := arithmeticInstructions[e.Operator]
	switch {
	case direct:
		f.emit(op, to, f.operand(e.Lhs), f.operand(e.Rhs))
		f.name(e.Lhs, e.Rhs)
	case e.Operator == "%":
		f.operate(luart.OpModulo, 1, e.Lhs, e.Rhs)
	default:
		f.operate(luart.OpPower, 1, e.Lhs, e.Rhs)
	}
	return direct
}

// operate calls an operator. Like an instruction, it reads locals only after
// its other operands have been evaluated.
func (f *function) operate(operator *lua.LFunction, results int, operands ...ast.Expr) {
	base := f.reserve()
	for _, e := range operands {
		if f.localOf(e) >= 0 {
			f.reserve()
		} else {
			f.push(e)
		}
	}
	for i, e := range operands {
		if r := f.localOf(e); r >= 0 {
			f.move(base+1+i, r)
		}
	}
	f.load(base, operator)
	f.callOperator(base, results)
	f.name(operands...)
}

func (f *function) concat(e *ast.StringConcatOpExpr) {
	var parts []ast.Expr
	for more := true; more; {
		last := e.Rhs
		parts = append(parts, e.Lhs)
		if e, more = last.(*ast.StringConcatOpExpr); !more {
			parts = append(parts, last)
		}
	}
	base := f.pushConstant(luart.OpConcat)
	for _, part := range parts {
		f.push(part)
	}
	f.callOperator(base, 1)
	f.name(parts...)
}

func (f *function) closure(e *ast.FunctionExpr, isMethod bool, to int) {
	inner := f.compileFunction(f, e, isMethod)
	if len(f.proto.FunctionPrototypes) > maxBx {
		f.fail("constant table overflow")
	}
	f.emit(lua.OP_CLOSURE, to, len(f.proto.FunctionPrototypes), 0)
	f.proto.FunctionPrototypes = append(f.proto.FunctionPrototypes, inner.proto)
	for _, u := range inner.upvalues {
		if u.isLocal {
			f.emit(lua.OP_MOVE, 0, u.index, 0)
		} else {
			f.emit(lua.OP_GETUPVAL, 0, u.index, 0)
		}
	}
	f.allocates += objectBytes * (1 + len(inner.upvalues))
}

// jumpIf appends to jumps those that are taken if e is as true as wanted.
func (f *function) jumpIf(e ast.Expr, wanted bool, jumps []int) []int {
	if v := f.literal(e); v != nil {
		if lua.LVAsBool(v) == wanted {
			return append(jumps, f.jump())
		}
		return jumps
	}
	f.descend()
	defer f.ascend()
	defer f.occupy(f.free)
	switch e := e.(type) {
	case *ast.UnaryNotOpExpr:
		return f.jumpIf(e.Expr, !wanted, jumps)
	case *ast.LogicalOpExpr:
		if (e.Operator == "or") == wanted {
			return f.jumpIf(e.Rhs, wanted, f.jumpIf(e.Lhs, wanted, jumps))
		}
		decided := f.jumpIf(e.Lhs, !wanted, nil)
		jumps = f.jumpIf(e.Rhs, wanted, jumps)
		f.land(decided...)
		return jumps
	case *ast.RelationalOpExpr:
		f.compare(e, wanted)
	default:
		f.emit(lua.OP_TEST, f.register(e), 0, flag(wanted))
	}
	return append(jumps, f.jump())
}

// compare skips the next instruction unless e is as true as wanted.
func (f *function) compare(e *ast.RelationalOpExpr, wanted bool) {
	a, b := f.operand(e.Lhs), f.operand(e.Rhs)
	switch e.Operator {
	case "==", "~=":
		f.emit(lua.OP_EQ, flag(wanted == (e.Operator == "==")), a, b)
	case "<":
		f.emit(lua.OP_LT, flag(wanted), a, b)
	case "<=":
		f.emit(lua.OP_LE, flag(wanted), a, b)
	case ">":
		f.emit(lua.OP_LT, flag(wanted), b, a)
	case ">=":
		f.emit(lua.OP_LE, flag(wanted), b, a)
	}
}

// table builds a table in a new register.
func (f *function) table(e *ast.TableExpr) {
	items, named := 0, 0
	for _, field := range e.Fields {
		if _, ok := field.Key.(*ast.StringExpr); ok {
			named++
		} else if field.Key == nil {
			items++
		}
	}
	t := f.reserve()
	f.emit(lua.OP_NEWTABLE, t, min(items, maxB), min(named, maxB))
	f.allocates += objectBytes + items*slotBytes
	// The instruction for items cannot charge for an unknown number of them,
	// make way for other whole keys, or count far.
	open := items > 0 && e.Fields[len(e.Fields)-1].Key == nil && isOpen(e.Fields[len(e.Fields)-1].Value)
	direct := !open && items+named == len(e.Fields) && items <= maxB*lua.FieldsPerFlush

	stored, waiting := 0, 0
	for i, field := range e.Fields {
		if field.Key != nil {
			base := f.pushConstant(luart.OpStore)
			f.move(f.reserve(), t)
			f.push(field.Key)
			f.push(field.Value)
			f.callOperator(base, 0)
		} else {
			if waiting == 0 && !direct {
				f.pushConstant(luart.OpStoreItems)
				f.move(f.reserve(), t)
				f.pushConstant(lua.LNumber(stored + 1))
			}
			if open && i == len(e.Fields)-1 {
				f.pushResults(field.Value, lua.MultRet)
				f.emit(lua.OP_CALL, t+1, 0, 1)
				return
			}
			f.push(field.Value)
			waiting++
		}
		if waiting == lua.FieldsPerFlush || waiting > 0 && i == len(e.Fields)-1 {
			if direct {
				f.emit(lua.OP_SETLIST, t, waiting, stored/lua.FieldsPerFlush+1)
			} else {
				f.callOperator(t+1, 0)
			}
			f.occupy(t + 1)
			stored, waiting = stored+waiting, 0
		}
	}
}
