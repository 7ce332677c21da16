// Package compiler turns Lua 5.1 source into prototypes for gopher-lua's
// interpreter.
//
// The parser is gopher-lua's, but not the code generator: lua.Compile gets
// multiple assignments, some logical expressions, long constructors and break
// wrong, is quadratic in constants, and does not record what an error message
// should call a value. Where an instruction differs from Lua's or cannot be
// limited, the code here calls one of luart's operators instead.
package compiler

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/ast"
	"github.com/yuin/gopher-lua/parse"

	"terrace/engine/sandbox/luart"
)

const (
	maxLocals    = 200
	maxUpvalues  = 60
	maxRegisters = 250
	maxBlocks    = 200
	// maxDepth bounds recursion over expressions. It is more than Lua's 200
	// because a+b+c and a.b.c are as deep as they are long.
	maxDepth = 4000
)

// The parser reserves goto, which is a name in Lua 5.1, and takes any comment
// that starts with "[=" for a long one. A mask is put in such text wherever it
// stands, and taken out of names and strings.
const mask = "_8f1c6b0e52d7a394"

var falseLongComment = regexp.MustCompile(`--(\[=+([^=\[]|$))`)

func masked(source string) string {
	if strings.Contains(source, "--[=") {
		source = falseLongComment.ReplaceAllString(source, "--"+mask+"$1")
	}
	return strings.ReplaceAll(source, "goto", "goto"+mask)
}

// syntaxError is what the generator panics with.
type syntaxError struct{ error }

// unit is one chunk being compiled.
type unit struct {
	name          string
	line          int // of the last thing that was compiled
	blocks, depth int
	folded        map[ast.Expr]folding
}

// Compile compiles a chunk that messages call name.
func Compile(source, name string) (proto *lua.FunctionProto, err error) {
	u := &unit{name: name, line: 1, folded: map[ast.Expr]folding{}}
	defer func() {
		if raised := recover(); raised != nil {
			failure, ok := raised.(syntaxError)
			if !ok {
				panic(raised)
			}
			proto, err = nil, failure.error
		}
	}()
	tree, err := parse.Parse(strings.NewReader(u.screen(masked(source))), name)
	if err != nil {
		u.failToParse(err, source)
	}
	main := &ast.FunctionExpr{ParList: &ast.ParList{HasVargs: true}, Stmts: tree}
	return u.compileFunction(nil, main, false).proto, nil
}

func original(text string) string { return strings.ReplaceAll(text, mask, "") }

func (u *unit) fail(format string, args ...any) {
	panic(syntaxError{fmt.Errorf("%s:%d: %s", u.name, u.line, original(fmt.Sprintf(format, args...)))})
}

// failToParse gives the parser's error the form of Lua's.
func (u *unit) failToParse(err error, source string) {
	var failure *parse.Error
	if !errors.As(err, &failure) {
		u.fail("%v", err)
	}
	u.line = failure.Pos.Line
	near := original(failure.Token)
	near = near[:min(len(near), 80)]
	if u.line == parse.EOF {
		u.line, near = 1+strings.Count(source, "\n"), "<eof>"
	}
	problem := failure.Message
	switch problem {
	case "syntax error", "Invalid token", "Invalid '~' token":
		problem = "unexpected symbol"
	case "parse error":
		problem = "'=' expected"
	case "unterminated string":
		problem = "unfinished string"
	case "unterminated multiline string":
		problem = "unfinished long string"
	case "invalid multiline comment":
		problem = "unfinished long comment"
	case "invalid multiline string":
		problem = "invalid long string delimiter"
	case "illegal hexadecimal number":
		problem = "malformed number"
	}
	u.fail("%s near '%s'", problem, near)
}

// reach moves the current line on to where node starts.
func (u *unit) reach(node ast.PositionHolder) { u.line = max(u.line, node.Line()) }

func (u *unit) descend() {
	if u.depth++; u.depth > maxDepth {
		u.fail("chunk has too many syntax levels")
	}
}

func (u *unit) ascend() { u.depth-- }

// folding is the value of an expression, if it is a constant number.
type folding struct {
	value    float64
	constant bool
}

var arithmeticEvents = map[string]string{"+": "__add", "-": "__sub", "*": "__mul", "/": "__div", "%": "__mod", "^": "__pow"}

func (u *unit) fold(e ast.Expr) (float64, bool) {
	known, ok := u.folded[e]
	if ok {
		return known.value, known.constant
	}
	u.descend()
	defer u.ascend()
	switch e := e.(type) {
	case *ast.NumberExpr:
		value, ok := luart.ParseNumber(e.Value)
		if !ok {
			u.reach(e)
			u.fail("malformed number near '%s'", e.Value)
		}
		return value, true
	case *ast.UnaryMinusOpExpr:
		value, constant := u.fold(e.Expr)
		known = folding{-value, constant}
	case *ast.ArithmeticOpExpr:
		a, aIsConstant := u.fold(e.Lhs)
		b, bIsConstant := u.fold(e.Rhs)
		if aIsConstant && bIsConstant {
			value := luart.Calculation(arithmeticEvents[e.Operator])(a, b)
			known = folding{value, !math.IsNaN(value)}
		}
	default:
		return 0, false
	}
	u.folded[e] = known
	return known.value, known.constant
}
