package compiler

import (
	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
)

// isOpen reports whether e can have any number of values.
func isOpen(e ast.Expr) bool {
	switch e := e.(type) {
	case *ast.FuncCallExpr:
		return !e.AdjustRet
	case *ast.Comma3Expr:
		return !e.AdjustRet
	}
	return false
}

// pushResults pushes count values of a call or "...", or all for lua.MultRet.
func (f *function) pushResults(e ast.Expr, count int) {
	f.reach(e)
	base := f.free
	f.occupy(base + max(count, 1))
	f.occupy(base)
	if call, ok := e.(*ast.FuncCallExpr); ok {
		f.call(call, lua.OP_CALL, count)
	} else {
		if f.proto.IsVarArg == 0 {
			f.fail("cannot use '...' outside a vararg function near '...'")
		}
		f.usesDots = true
		f.emit(lua.OP_VARARG, base, count+1, 0)
	}
	f.occupy(base + max(count, 0))
}

// pushAdjusted evaluates a list and leaves exactly count values.
func (f *function) pushAdjusted(list []ast.Expr, count int) {
	end := f.free + count
	for i, e := range list {
		if i == len(list)-1 && isOpen(e) {
			f.pushResults(e, max(end-f.free, 0))
		} else {
			f.push(e)
		}
	}
	missing := f.free
	f.occupy(end)
	if missing < end {
		f.emit(lua.OP_LOADNIL, missing, end-1, 0)
	}
}

// pushAll pushes every value of a list. It returns how an instruction counts
// the registers from first on: one more than there are, or 0 if that is open.
func (f *function) pushAll(list []ast.Expr, first int) int {
	for i, e := range list {
		if i == len(list)-1 && isOpen(e) {
			f.pushResults(e, lua.MultRet)
			return 0
		}
		f.push(e)
	}
	return f.free - first + 1
}

func (f *function) call(e *ast.FuncCallExpr, op, results int) {
	f.descend()
	defer f.ascend()
	base, callee := f.free, ""
	if e.Func != nil {
		f.push(e.Func)
		callee = f.describe(e.Func)
	} else {
		f.emit(lua.OP_SELF, base, f.register(e.Receiver), f.operand(&ast.StringExpr{Value: e.Method}))
		f.name(e.Receiver)
		f.occupy(base + 2)
		callee = "method '" + e.Method + "'"
	}
	line := f.line
	f.emitAt(line, op, base, f.pushAll(e.Args, base+1), results+1)
	f.nameAs(callee)
}
