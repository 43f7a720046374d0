"""C's expressions as Python's, with brackets around everything. tidy.py takes out those that are not needed.

Fixed-point C never overflows, so Python's integers, which do not wrap, give the same bits. A cast then matters only
where `_operand` and `_binary` say so. A pointer is an array and an offset into it. A side effect becomes a statement.
"""

import keyword
from typing import NamedTuple

from pycparser import c_ast

from tsk_edge.exporters.micropython.c_program import STEPS, CProgram, Node, Type, changed_by, names_in

INTEGER, TRUTH = Type("int"), Type("bool")
_BUILT_IN = {"size_of": "abs", "larger": "max"}  # of C's library
_TAKEN = {*keyword.kwlist, *_BUILT_IN.values(), "array", "bool", "bytes", "const", "range", "self"}
_COMPARISONS = "==", "!=", "<", "<=", ">", ">="
_WRAPS = {"uint16_t": "({} & 0xFFFF)", "int16_t": "(({} + 0x8000 & 0xFFFF) - 0x8000)"}


class Value(NamedTuple):
    code: str
    type: Type = INTEGER
    offset: str | None = None  # of a pointer that may not be at its array's start

    @property
    def number(self) -> str:
        """What is counted with, or compared."""
        return self.code if self.offset is None else self.offset


def local_name(name: str) -> str:
    return f"{name}_" if name in _TAKEN else name


def _cast_type(node: Node) -> str | None:
    return getattr(node.to_type.type.type, "names", [None])[0] if isinstance(node, c_ast.Cast) else None


class Expressions:
    def __init__(self, program: CProgram, table_widths: dict[str, int]) -> None:
        self.program, self.table_widths = program, table_widths  # a table is flat, with so many entries in a row
        self.variables: dict[str, Value] = {}
        self.before: list[str] = []  # side effects, around the statement that is being written
        self.after: list[str] = []
        self.offset_parameters: set[tuple[str, int]] = set()  # by function and place: pointers that take an offset

    def value(self, node: Node) -> Value:
        match node:
            case c_ast.Constant():
                return Value(node.value.rstrip("uUlL"))
            case c_ast.ID(name="NULL"):
                return Value("None")
            case c_ast.ID() if getattr(self.program.constants.get(node.name), "value", None) == "1":
                return Value("1")  # tidy.py then drops a loop or a product
            case c_ast.ID():
                return self.variables.get(node.name) or Value(f"_{node.name.upper()}")
            case c_ast.Cast():
                return Value(self.code(node.expr))
            case c_ast.ArrayRef(name=c_ast.ArrayRef(name=c_ast.ID(name=table))) if table not in self.variables:
                row, column = self.code(node.name.subscript), self.code(node.subscript)
                return Value(f"_{table.upper()}[{row} * {self.table_widths[table]} + {column}]")
            case c_ast.ArrayRef():
                return self._entry(self.value(node.name), self.code(node.subscript))
            case c_ast.StructRef():
                struct = self.value(node.name)
                field = next(each for each in self.program.structs[struct.type.name] if each.name == node.field.name)
                return Value(f"{struct.code}.{local_name(field.name)}", self.program.type_of(field.type))
            case c_ast.UnaryOp():
                return self._unary(node)
            case c_ast.BinaryOp(op="&&" | "||"):
                is_truth = self._is_truth(node)
                return Value(self.test(node) if is_truth else f"bool({self.test(node)})", TRUTH)
            case c_ast.BinaryOp():
                return self._binary(node)
            case c_ast.TernaryOp() if not changed_by(node.iftrue) and not changed_by(node.iffalse):
                test, yes, no = self.test(node.cond), self.value(node.iftrue), self.value(node.iffalse)
                return Value(f"({yes.code} if {test} else {no.code})", yes.type)
            case c_ast.Assignment():
                return self._assignment(node)
            case c_ast.FuncCall():
                return self._call(node)
        raise self.program.untranslatable(node)

    def code(self, node: Node) -> str:
        """Of anything but a pointer with an offset."""
        value = self.value(node)
        if value.offset is not None:
            raise self.program.untranslatable(node)
        return value.code

    def test(self, node: Node) -> str:
        """Where it matters only whether the value is 0."""
        if isinstance(node, c_ast.BinaryOp) and node.op in ("&&", "||"):
            if changed_by(node.right):  # that would happen whatever the left side is
                raise self.program.untranslatable(node)
            return f"({self.test(node.left)} {'and' if node.op == '&&' else 'or'} {self.test(node.right)})"
        return self.code(node)

    def _is_truth(self, node: Node) -> bool:
        """Python's `and` and `or` give one of their sides, where C gives 0 or 1."""
        operator = getattr(node, "op", None)
        if operator in ("&&", "||"):
            return self._is_truth(node.left) and self._is_truth(node.right)
        return operator in (*_COMPARISONS, "!")

    def _entry(self, array: Value, index: str) -> Value:
        place = index if array.offset is None else f"{array.offset} + {index}"
        return Value(f"{array.code}[{place}]", Type(array.type.name, array.type.sizes[1:]))

    def _moved(self, pointer: Value, operator: str, by: str) -> Value:
        if pointer.type.name in self.program.structs:
            return self._entry(pointer, by)
        return pointer._replace(offset=f"({pointer.offset or 0} {operator} {by})")

    def _unary(self, node: c_ast.UnaryOp) -> Value:
        if node.op == "!":
            return Value(f"(not {self.test(node.expr)})", TRUTH)
        if node.op == "&" and isinstance(node.expr, c_ast.ArrayRef):
            return self._moved(self.value(node.expr.name), "+", self.code(node.expr.subscript))
        operand = self.value(node.expr)
        if node.op in STEPS:
            (self.after if node.op[0] == "p" else self.before).append(f"{operand.number} {STEPS[node.op]}= 1")
            return operand
        if node.op == "*":
            return self._entry(operand, "0")
        if node.op == "-":
            return Value(f"(-{operand.code})")
        if node.op == "&" and operand.type.name in self.program.structs:
            return operand
        raise self.program.untranslatable(node)

    def _operand(self, node: Node) -> Value:
        """Of a binary operator. Only there is a cast to 16 bits meant to drop some."""
        wrap = _WRAPS.get(_cast_type(node) or "")
        return self.value(node) if wrap is None else Value(wrap.format(self.code(node)))

    def _binary(self, node: c_ast.BinaryOp) -> Value:
        operator, left, right = node.op, self._operand(node.left), self._operand(node.right)
        if operator in ("==", "!=") and _cast_type(node.right) == "int16_t" and self.code(node.right) == left.code:
            return Value(f"({'not ' * (operator == '!=')}-32768 <= {left.code} <= 32767)", TRUTH)
        if operator == ">" and _cast_type(node.left) == "uint32_t":  # a number below 0 is then a large one
            return Value(f"(not 0 <= {left.code} <= {right.code})", TRUTH)
        if operator in _COMPARISONS and (left.offset is None) == (right.offset is None):
            return Value(f"({left.number} {operator} {right.number})", TRUTH)
        if operator in ("+", "-") and left.type.sizes and not right.type.sizes:
            return self._moved(left, operator, right.code)
        if operator == "%" or left.type.sizes or right.type.sizes:
            raise self.program.untranslatable(node)
        if operator == "/" and (left.type.name == "size_t" or names_in(node) <= self.program.constants.keys()):
            return Value(f"({left.code} // {right.code})")
        if operator == "/":
            return Value(f"_towards_zero({left.code}, {right.code})")
        if operator == "<<" and left.type.name == "unsigned long":  # it would grow for ever
            return Value(f"({left.code} << {right.code} & 0xFFFFFFFF)")
        return Value(f"({left.code} {operator} {right.code})")

    def _assignment(self, node: c_ast.Assignment) -> Value:
        targets = [self.value(node.lvalue)]
        while node.op == "=" and isinstance(node.rvalue, c_ast.Assignment) and node.rvalue.op == "=":
            node = node.rvalue
            targets.append(self.value(node.lvalue))
        if node.op in ("/=", "%=") or (node.op == "=" and targets[0].offset is not None):
            raise self.program.untranslatable(node)
        of_targets, self.after = self.after, []
        value = self.code(node.rvalue)
        self.before += [f"{' = '.join(target.number for target in targets)} {node.op} {value}", *self.after]
        self.after = of_targets
        return targets[0]

    def _call(self, node: c_ast.FuncCall) -> Value:
        name, arguments = node.name.name, []
        for place, argument in enumerate(map(self.value, node.args.exprs)):
            if argument.offset is not None:
                self.offset_parameters.add((name, place))
            arguments += [argument.code, *[argument.offset or "0"] * ((name, place) in self.offset_parameters)]
        returned = self.program.type_of(self.program.functions[name].decl.type.type)
        return Value(f"{_BUILT_IN.get(name, f'_{name}')}({', '.join(arguments)})", returned)
