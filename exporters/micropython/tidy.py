"""From literal translation to Python as a person would write it."""

import ast
import re

_OPPOSITES = {ast.Eq: ast.NotEq, ast.Lt: ast.GtE, ast.Gt: ast.LtE}
_OPPOSITES |= {opposite: comparison for comparison, opposite in _OPPOSITES.items()}
_MASK = re.compile(r"& (\d{3,})")
_COMMENT = re.compile(r"( *)COMMENT_(ABOVE|BESIDE)\((.*)\)")


def _is(node: ast.AST, number: int) -> bool:
    return isinstance(node, ast.Constant) and node.value == number


class _Simpler(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        node = self.generic_visit(node)
        match node:
            case ast.BinOp(left, ast.Add(), right) if _is(left, 0):
                return right
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.RShift(), right) if _is(right, 0):
                return left
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [comparison], right)):
                return ast.Compare(left, [_OPPOSITES[type(comparison)]()], right)
            case ast.Call(ast.Name("range"), [start, stop, step]) if _is(step, 1):
                node.args = [stop] if _is(start, 0) else [start, stop]
            case ast.If(ast.Constant(True), body):
                return body
        for part in ("body", "orelse"):
            if isinstance(statements := getattr(node, part, None), list) and len(statements) > 1:
                setattr(node, part, [each for each in statements if not isinstance(each, ast.Pass)])
        return node


def tidied(code: str) -> str:
    """One definition. `unparse` leaves only the brackets that are needed, and then the comments come back."""
    tree = _Simpler().visit(ast.parse(code))
    assert isinstance(tree, ast.Module)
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
