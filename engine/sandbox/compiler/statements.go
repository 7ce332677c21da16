package compiler

import (
	"slices"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"

	"terrace/engine/sandbox/luart"
)

type loop struct {
	firstLocal int
	breaks     []int
}

func (f *function) statements(list []ast.Stmt) {
	if f.blocks++; f.blocks > maxBlocks {
		f.fail("chunk has too many syntax levels")
	}
	for _, s := range list {
		f.reach(s)
		f.statement(s)
		f.line = max(f.line, s.LastLine())
		f.occupy(len(f.locals))
	}
	f.blocks--
}

func (f *function) statement(s ast.Stmt) {
	switch s := s.(type) {
	case *ast.LocalAssignStmt:
		// Only "local function" has a last line. Its name is in scope inside it.
		if s.LastLine() != 0 {
			f.declare(s.Names...)
			f.value(s.Exprs[0], len(f.locals)-1)
			return
		}
		f.pushAdjusted(s.Exprs, len(s.Names))
		f.declare(s.Names...)
	case *ast.AssignStmt:
		if len(s.Lhs) == 1 && len(s.Rhs) == 1 {
			f.assign(s.Lhs[0], s.Rhs[0])
		} else {
			f.assignAll(s.Lhs, s.Rhs)
		}
	case *ast.FuncDefStmt:
		f.define(s)
	case *ast.FuncCallStmt:
		f.call(s.Expr.(*ast.FuncCallExpr), lua.OP_CALL, 0)
	case *ast.DoBlockStmt:
		f.block(s.Stmts)
	case *ast.IfStmt:
		f.branch(s)
	case *ast.WhileStmt:
		f.looping(func() { f.while(s) })
	case *ast.RepeatStmt:
		f.looping(func() { f.repeat(s) })
	case *ast.NumberForStmt:
		f.looping(func() { f.count(s) })
	case *ast.GenericForStmt:
		f.looping(func() { f.iterate(s) })
	case *ast.BreakStmt:
		if f.loop == nil {
			f.fail("no loop to break")
		}
		f.closeUpvalues(f.loop.firstLocal)
		f.loop.breaks = append(f.loop.breaks, f.jump())
	case *ast.ReturnStmt:
		f.leave(s.Exprs)
	default: // a label
		f.fail("unexpected symbol near ':'")
	}
}

// closeUpvalues lets closures keep the locals from first on.
func (f *function) closeUpvalues(first int) {
	if slices.ContainsFunc(f.locals[first:], func(l local) bool { return l.captured }) {
		f.emit(lua.OP_CLOSE, first, 0, 0)
	}
}

func (f *function) endScope(first int) {
	f.closeUpvalues(first)
	f.locals = f.locals[:first]
	f.occupy(first)
}

func (f *function) block(list []ast.Stmt) {
	first := len(f.locals)
	f.statements(list)
	f.endScope(first)
}

func (f *function) assign(target, value ast.Expr) {
	switch target := target.(type) {
	case *ast.AttrGetExpr:
		f.operate(luart.OpStore, 0, target.Object, target.Key, value)
	case *ast.IdentExpr:
		if r := f.findLocal(target.Value); r >= 0 {
			f.value(value, r)
		} else {
			f.storeVariable(target.Value, f.register(value))
		}
	}
}

func (f *function) storeVariable(name string, from int) {
	if r := f.findLocal(name); r >= 0 {
		f.move(r, from)
	} else if i := f.findUpvalue(name); i >= 0 {
		f.emit(lua.OP_SETUPVAL, from, i, 0)
	} else {
		base := f.pushConstant(luart.OpStoreGlobal)
		f.move(f.reserve(), from)
		f.pushConstant(text(name))
		f.callOperator(base, 0)
	}
}

// assignAll evaluates everything first, and then stores from right to left.
func (f *function) assignAll(targets, values []ast.Expr) {
	for _, target := range targets {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			f.push(field.Object)
			f.push(field.Key)
		}
	}
	firstValue := f.free
	f.pushAdjusted(values, len(targets))
	object := firstValue
	for i, target := range slices.Backward(targets) {
		switch target := target.(type) {
		case *ast.IdentExpr:
			f.storeVariable(target.Value, firstValue+i)
		case *ast.AttrGetExpr:
			object -= 2
			f.storeField(object, object+1, firstValue+i)
			f.name(target.Object)
		}
	}
}

func (f *function) storeField(object, key, value int) {
	base := f.pushConstant(luart.OpStore)
	for _, r := range [...]int{object, key, value} {
		f.move(f.reserve(), r)
	}
	f.callOperator(base, 0)
}

func (f *function) define(s *ast.FuncDefStmt) {
	if s.Name.Func != nil {
		f.assign(s.Name.Func, s.Func)
	} else {
		object, key, value := f.register(s.Name.Receiver), f.pushConstant(text(s.Name.Method)), f.reserve()
		f.closure(s.Func, true, value)
		f.storeField(object, key, value)
		f.name(s.Name.Receiver)
	}
	f.proto.DbgSourcePositions[f.next()-1] = s.Line()
}

// branch walks a chain of elseifs, which the parser has nested, without recursion.
func (f *function) branch(s *ast.IfStmt) {
	var exits []int
	for {
		skips := f.jumpIf(s.Condition, false, nil)
		f.block(s.Then)
		if len(s.Else) > 0 {
			exits = append(exits, f.jump())
		}
		f.land(skips...)
		if len(s.Else) != 1 {
			break
		}
		inner, ok := s.Else[0].(*ast.IfStmt)
		if !ok {
			break
		}
		s = inner
	}
	f.block(s.Else)
	f.land(exits...)
}

func (f *function) looping(compile func()) {
	outer := f.loop
	f.loop = &loop{firstLocal: len(f.locals)}
	compile()
	f.land(f.loop.breaks...)
	f.locals = f.locals[:f.loop.firstLocal]
	f.loop = outer
}

func (f *function) while(s *ast.WhileStmt) {
	start := f.next()
	f.ticking(func() {
		f.loop.breaks = f.jumpIf(s.Condition, false, nil)
		f.block(s.Stmts)
	})
	f.aim(start, f.jump())
}

// The condition of a repeat sees the locals of its body.
func (f *function) repeat(s *ast.RepeatStmt) {
	start, first := f.next(), len(f.locals)
	f.ticking(func() {
		f.statements(s.Stmts)
		done := f.jumpIf(s.Condition, true, nil)
		f.closeUpvalues(first)
		f.aim(start, f.jump())
		f.land(done...)
		f.endScope(first)
	})
}

func (f *function) count(s *ast.NumberForStmt) {
	base := f.free
	bounds := []ast.Expr{s.Init, s.Limit, s.Step}
	if s.Step == nil {
		bounds[2] = &ast.NumberExpr{Value: "1"}
	}
	if slices.ContainsFunc(bounds, func(e ast.Expr) bool { _, constant := f.fold(e); return !constant }) {
		f.pushConstant(luart.OpForBounds)
		f.pushAdjusted(bounds, 3)
		f.callOperator(base, 3)
	} else {
		f.pushAdjusted(bounds, 3)
	}
	f.declare("(for index)", "(for limit)", "(for step)")
	prepare := f.emit(lua.OP_FORPREP, base, 0, 0)
	f.round([]string{s.Name}, s.Stmts)
	f.land(prepare)
	f.aim(prepare+1, f.emitAt(s.Line(), lua.OP_FORLOOP, base, 0, 0))
}

func (f *function) iterate(s *ast.GenericForStmt) {
	base := f.free
	f.pushAdjusted(s.Exprs, 3)
	f.declare("(for generator)", "(for state)", "(for control)")
	f.occupy(base + 6) // for calling the generator
	enter := f.jump()
	f.round(s.Names, s.Stmts)
	f.land(enter)
	f.emitAt(s.Line(), lua.OP_TFORLOOP, base, 0, len(s.Names))
	f.nameAs("local '(for generator)'")
	f.aim(enter+1, f.jump())
}

// round compiles the body of a for, whose variables are new each time.
func (f *function) round(variables []string, body []ast.Stmt) {
	first := len(f.locals)
	f.declare(variables...)
	f.ticking(func() { f.statements(body) })
	f.endScope(first)
}

func (f *function) leave(results []ast.Expr) {
	if len(results) == 1 {
		if call, ok := results[0].(*ast.FuncCallExpr); ok && !call.AdjustRet {
			f.call(call, lua.OP_TAILCALL, lua.MultRet)
			return
		}
		if !isOpen(results[0]) {
			f.emit(lua.OP_RETURN, f.register(results[0]), 2, 0)
			return
		}
	}
	base := f.free
	f.emit(lua.OP_RETURN, base, f.pushAll(results, base), 0)
}
