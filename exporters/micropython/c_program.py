"""Fixed-point C, parsed: its constants, structs, functions and comments."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from pycparser import CParser, c_ast

from tsk_edge.errors import TskEdgeError

Node: TypeAlias = c_ast.Node
STEPS = {"++": "+", "p++": "+", "--": "-", "p--": "-"}  # pycparser's names; "p" is for postfix
_INTEGERS = "size_t", "int8_t", "int16_t", "int32_t", "uint8_t", "uint16_t", "uint32_t"
_COMMENT = re.compile(r"/\*(.*?)\*/", re.S)
_HINTS = re.compile(r"\b(APART|INLINE|UNROLLED) ")  # to a C compiler
_CONSTANT = re.compile(r"^#define (?!APART|INLINE)(\w+) +([\w ()+-]+)$", re.M)
_DIRECTIVE = re.compile(r"^#(.*\\\n)*.*", re.M)


class Type(NamedTuple):
    name: str  # of an integer or a struct
    sizes: tuple[Node | None, ...] = ()  # of an array's axes. A pointer's is None


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node:
        yield from walk(child)


def names_in(node: Node) -> set[str]:
    return {each.name for each in walk(node) if isinstance(each, c_ast.ID)}


def changed_by(node: Node) -> set[str]:
    """The variables and fields that it assigns to, and "" for any entry of an array."""
    changed = set()
    for each in walk(node):
        if isinstance(each, c_ast.Assignment) or (isinstance(each, c_ast.UnaryOp) and each.op in STEPS):
            target = each.lvalue if isinstance(each, c_ast.Assignment) else each.expr
            target = target.field if isinstance(target, c_ast.StructRef) else target
            changed.add(target.name if isinstance(target, c_ast.ID) else "")
    return changed


class CProgram:
    def __init__(self, text: str) -> None:
        """`text` has no tables. Every line keeps its number, by which the comments find their statements."""
        self.above: dict[int, str] = {}
        self.beside: dict[int, str] = {}
        text = "".join(f"typedef int {name}; " for name in _INTEGERS) + "\n" + text
        text = _CONSTANT.sub(r"enum { \1 = \2 };", _COMMENT.sub(self._take_comment, text))
        text = _DIRECTIVE.sub(lambda directive: "\n" * directive[0].count("\n"), text)
        text = re.sub(r"\bREAD\((\w+), ", r"(\1", _HINTS.sub("", text))
        self.lines = text.splitlines()

        self.constants: dict[str, Node] = {}
        self.structs: dict[str, list[c_ast.Decl]] = {}
        self.functions: dict[str, c_ast.FuncDef] = {}
        self._aliases: dict[str, str] = {}
        for node in CParser().parse(text).ext:
            if isinstance(node, c_ast.FuncDef):
                self.functions[node.decl.name] = node
            elif isinstance(node.type, c_ast.Enum):
                self.constants |= {each.name: each.value for each in node.type.values.enumerators}
            elif isinstance(node.type.type, c_ast.Struct):
                self.structs[node.name] = node.type.type.decls
            elif isinstance(node.type.type, c_ast.IdentifierType) and node.name not in _INTEGERS:
                self._aliases[node.name] = self.type_of(node.type).name

    def _take_comment(self, comment: re.Match[str]) -> str:
        before, n_breaks = comment.string[: comment.start()], comment[0].count("\n")
        line = before.count("\n") + 1
        if before.rpartition("\n")[2].strip():
            self.beside[line] = comment[1].strip()
        else:
            self.above[line + n_breaks + 1] = comment[1].strip()
        return "\n" * n_breaks

    def type_of(self, node: Node) -> Type:
        """Python passes objects by reference, so a pointer to one struct is that struct."""
        sizes = []
        while isinstance(node, c_ast.ArrayDecl | c_ast.PtrDecl):
            sizes.append(getattr(node, "dim", None))
            node = node.type
        name = " ".join(node.type.names)
        name = self._aliases.get(name, name)
        is_one_struct = name in self.structs and all(
            size is None or getattr(size, "value", "") == "1" for size in sizes
        )
        return Type(name, () if is_one_struct else tuple(sizes))

    def untranslatable(self, node: Node) -> TskEdgeError:
        line = self.lines[node.coord.line - 1].strip()
        return TskEdgeError(f"MicroPython cannot do this line of the model's fixed-point C: {line}")
