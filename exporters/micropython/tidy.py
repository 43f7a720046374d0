"""From a literal translation to Python as a person would write it for a slow interpreter."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

_OPPOSITES = {ast.Eq: ast.NotEq, ast.Lt: ast.GtE, ast.Gt: ast.LtE}
_OPPOSITES |= {opposite: comparison for comparison, opposite in _OPPOSITES.items()}
_MASK = re.compile(r"& (\d{3,})")
_COMMENT = re.compile(r"( *)COMMENT_(ABOVE|BESIDE)\((.*)\)")
_LONGEST_INLINE = 100  # characters


class OneLiner(NamedTuple):
    """A function that only returns an expression."""

    parameters: list[str]
    expression: ast.expr


def one_liners(functions: Iterable[str]) -> dict[str, OneLiner]:
    found = {}
    for function in (ast.parse(_COMMENT.sub(r"\1pass", code)).body[-1] for code in functions):
        assert isinstance(function, ast.FunctionDef)
        match [statement for statement in function.body if not isinstance(statement, ast.Pass)]:
            case [ast.Return(ast.expr() as expression)]:
                found[function.name] = OneLiner([each.arg for each in function.args.args], expression)
    return found


def _is(node: ast.AST, number: int) -> bool:
    return isinstance(node, ast.Constant) and node.value == number


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


class _Substituted(ast.NodeTransformer):
    def __init__(self, values: Mapping[str, ast.expr]) -> None:
        self.values = values

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return deepcopy(self.values.get(node.id, node))


class _Simpler(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        node = self.generic_visit(node)
        for part in ("body", "orelse"):
            if isinstance(statements := getattr(node, part, None), list) and len(statements) > 1:
                setattr(node, part, [each for each in statements if not isinstance(each, ast.Pass)])
        match node:
            case ast.BinOp(left, ast.Add(), right) if _is(left, 0):
                return right
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.RShift(), right) if _is(right, 0):
                return left
            case ast.BinOp(left, ast.Mult(), right) if _is(right, 1) or _is(left, 0):
                return left
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [comparison], right)):
                return ast.Compare(left, [_OPPOSITES[type(comparison)]()], right)
            case ast.Call(ast.Name("range"), [start, stop, step]) if _is(step, 1):
                node.args = [stop] if _is(start, 0) else [start, stop]
            case ast.If(ast.Constant(True), body):
                return body
            case ast.For(ast.Name(counter), ast.Call(_, [stop])) if _is(stop, 1):
                if not _has(node, ast.Break, ast.Continue):
                    return self.visit(_Substituted({counter: ast.Constant(0)}).visit(ast.Module(node.body, []))).body
        return node


class _Inlined(ast.NodeTransformer):
    """In a loop, a call takes longer than the expression that it stands for."""

    def __init__(self, functions: Mapping[str, OneLiner]) -> None:
        self.functions, self.depth = functions, 0

    def visit_For(self, node: ast.AST) -> ast.AST:
        self.depth += 1
        self.generic_visit(node)
        self.depth -= 1
        return node

    visit_While = visit_For

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if not self.depth or (function := self.functions.get(ast.unparse(node.func))) is None:
            return node
        arguments = dict(zip(function.parameters, node.args, strict=True))
        uses = Counter(each.id for each in ast.walk(function.expression) if isinstance(each, ast.Name))
        if any(uses[name] != 1 and _has(argument, ast.Call) for name, argument in arguments.items()):
            return node
        inline = self.visit(_Substituted(arguments).visit(deepcopy(function.expression)))
        return inline if len(ast.unparse(inline)) <= _LONGEST_INLINE else node


def tidied(code: str, inline: Mapping[str, OneLiner] | None = None) -> str:
    """One definition. `unparse` leaves only the brackets that are needed, and then the comments come back."""
    tree = _Simpler().visit(_Inlined(inline or {}).visit(_Simpler().visit(ast.parse(code))))
    lines, beside = [], ""
    for line in filter(None, ast.unparse(tree).splitlines()):
        if (comment := _COMMENT.fullmatch(line)) is None:
            lines.append(_MASK.sub(lambda mask: f"& 0x{int(mask[1]):X}", line).replace("'", '"') + beside)
            beside = ""
        elif comment[2] == "BESIDE":
            beside = f"  # {ast.literal_eval(comment[3])}"
        else:
            lines.append(f"{comment[1]}# {ast.literal_eval(comment[3])}")
    return "\n".join(lines)
