"""C's functions, structs and constants as Python's. A comment is a call here, until tidy.py has been through."""

from collections.abc import Iterator
from contextlib import contextmanager

from pycparser import c_ast

from tsk_edge.exporters.micropython.c_program import STEPS, CProgram, Node, Type, changed_by, names_in
from tsk_edge.exporters.micropython.expressions import Expressions, Value, local_name

_PAST_THE_BOUND = {("+", "<"): "", ("+", "<="): " + 1", ("-", ">"): "", ("-", ">="): " - 1"}


def class_name(struct: str) -> str:
    return "_" + struct.removesuffix("_t").title().replace("_", "")


def _parts(node: Node | None) -> list[Node]:
    """Of a block, or of a list with commas."""
    is_list = isinstance(node, c_ast.Compound | c_ast.DeclList | c_ast.ExprList)
    return [] if node is None else list(node) if is_list else [node]


class Statements(Expressions):
    def __init__(self, program: CProgram, table_widths: dict[str, int]) -> None:
        super().__init__(program, table_widths)
        self.lines: list[str] = []
        self._margin, self._last_line = "", 0
        self._changed: set[str] = set()  # by the present function
        self._before_continuing: list[Node | None] = []  # for each loop that is open

    def _write(self, *lines: str) -> None:
        """With the side effects of their expressions."""
        self.lines += [self._margin + line for line in (*self.before, *lines, *self.after)]
        self.before, self.after = [], []

    @contextmanager
    def _block(self, head: str) -> Iterator[None]:
        assert not self.after, "a test cannot have a postfix step"
        self._write(f"{head}:")
        self._margin += "    "
        self._write("pass")  # in case nothing else is left
        yield
        self._margin = self._margin[:-4]

    def _comments(self, node: Node) -> None:
        if node.coord is not None and (line := node.coord.line) > self._last_line:
            self._last_line = line
            self._write(*(f"COMMENT_ABOVE({text.strip()!r})" for text in self.program.above.get(line, "").splitlines()))
            if line in self.program.beside:
                self._write(f"COMMENT_BESIDE({self.program.beside[line]!r})")

    def statement(self, node: Node) -> None:
        if isinstance(node, c_ast.Compound | c_ast.DeclList | c_ast.ExprList):
            for part in node:
                self.statement(part)
            return
        self._comments(node)
        match node:
            case c_ast.Decl():
                self._declare(node)
            case c_ast.If():
                with self._block(f"if {self.test(node.cond)}"):
                    self.statement(node.iftrue)
                if node.iffalse is not None:
                    with self._block("else"):
                        self.statement(node.iffalse)
            case c_ast.Switch():
                self._switch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                self._loop(node)
            case c_ast.Return():
                self._return(node.expr)
            case c_ast.Break():
                self._write("break")
            case c_ast.Continue():
                for step in _parts(self._before_continuing[-1]):
                    self.statement(step)
                self._write("continue")
            case c_ast.FuncCall():
                self._write(self.code(node))
            case c_ast.Cast():  # to void, for a parameter that is not used
                pass
            case _:  # only its side effects count
                self.value(node)
                self._write()

    def _zeros(self, kind: Type, is_kept: bool) -> str:
        """A list is quickest, and as small as an array of 32 bits."""
        if not kind.sizes:
            return f"{class_name(kind.name)}()" if kind.name in self.program.structs else "0"
        if kind.sizes[0] is None:
            return "None"
        size, entry = self.code(kind.sizes[0]), self._zeros(Type(kind.name, kind.sizes[1:]), is_kept)
        if entry != "0":
            return f"[{entry} for _ in range({size})]"
        return f"array('h', bytes(2 * {size}))" if is_kept and kind.name == "int16_t" else f"[0] * {size}"

    def _declare(self, node: c_ast.Decl) -> None:
        name, kind = local_name(node.name), self.program.type_of(node.type)
        variable = Value(name, kind)
        if node.init is not None and not isinstance(node.init, c_ast.InitList):  # a list is always {0}
            start = self.value(node.init)
            if kind.sizes and (start.offset is not None or node.name in self._changed):
                variable, start = Value(start.code, kind, name), Value(start.offset or "0")
            self._write(f"{name} = {start.code}")
        elif kind.sizes or kind.name in self.program.structs:
            self._write(f"{name} = {self._zeros(kind, is_kept=False)}")
        self.variables[node.name] = variable

    def _return(self, node: Node | None) -> None:
        if isinstance(node, c_ast.TernaryOp) and changed_by(node):
            with self._block(f"if {self.test(node.cond)}"):
                self._return(node.iftrue)
            self._return(node.iffalse)
        elif isinstance(node, c_ast.ExprList):
            self.statement(c_ast.ExprList(node.exprs[:-1]))
            self._return(node.exprs[-1])
        else:
            self._write("return" if node is None else f"return {self.code(node)}")

    def _switch(self, node: c_ast.Switch) -> None:
        """No case falls through to the next, and the last is the default."""
        self._write(f"case = {self.code(node.cond)}")
        for place, case in enumerate(node.stmt):
            test = f"case == {self.code(case.expr)}" if isinstance(case, c_ast.Case) else None
            with self._block(f"{'elif' if place else 'if'} {test}" if test else "else" if place else "if True"):
                self.statement(c_ast.Compound([each for each in case.stmts if not isinstance(each, c_ast.Break)]))

    def _range(self, step: Node | None, counter: Node, test: Node, body: Node) -> str | None:
        """The head of a loop that does nothing but count, if this is one."""
        match step:
            case c_ast.UnaryOp(expr=c_ast.ID(name=name)) if step.op in STEPS:
                sign, size = STEPS[step.op], "1"
            case c_ast.Assignment(op="+=" | "-=", lvalue=c_ast.ID(name=name)):
                sign, size = step.op[0], self.code(step.rvalue)
            case _:
                return None
        if getattr(counter, "name", None) != name or (sign, test.op) not in _PAST_THE_BOUND or changed_by(test.right):
            return None
        if changed_by(body) & (names_in(step) | names_in(test.right)):
            return None
        start = variable = self.variables[name].number
        if self.lines[-1].startswith(f"{self._margin}{variable} = "):
            start = self.lines.pop().partition(" = ")[2]
        stop = self.value(test.right).number + _PAST_THE_BOUND[sign, test.op]
        return f"for {variable} in range({start}, {stop}, {sign.strip('+')}{size})"

    def _counted(self, node: Node) -> str | None:
        """No counter is read after its loop, and a `do` that counts is one whose test would pass at the start."""
        match node:
            case c_ast.For(next=None, cond=c_ast.BinaryOp(op=">", left=c_ast.UnaryOp(op="p--", expr=counter))):
                variable, _, end = self.lines.pop().strip().partition(" = ")
                return f"for {variable} in range({end} - 1, {self.code(node.cond.right)} - 1, -1)"
            case c_ast.For(init=c_ast.DeclList(), cond=c_ast.BinaryOp(left=counter)):
                return self._range(node.next, counter, node.cond, node.stmt)
            case c_ast.DoWhile(cond=c_ast.BinaryOp(left=c_ast.Assignment(lvalue=counter))):
                return self._range(node.cond.left, counter, node.cond, node.stmt)
            case c_ast.DoWhile(cond=c_ast.BinaryOp(left=c_ast.UnaryOp(op="++" | "--", expr=counter))):
                return self._range(node.cond.left, counter, node.cond, node.stmt)
        return None

    def _break_unless(self, test: Node) -> None:
        with self._block(f"if not {self.test(test)}"):
            self._write("break")

    def _loop(self, node: Node) -> None:
        if getattr(node, "init", None) is not None:
            self.statement(node.init)
        counted = self._counted(node)
        tests_last = not counted and isinstance(node, c_ast.DoWhile)
        tests_first = not counted and not tests_last and bool(changed_by(node.cond))
        step = None if counted else getattr(node, "next", None)
        self._before_continuing.append(step)
        with self._block(counted or f"while {True if tests_first or tests_last else self.test(node.cond)}"):
            if tests_first:
                self._break_unless(node.cond)
            self.statement(c_ast.Compound([node.stmt, *_parts(step)]))
            if tests_last:
                self._break_unless(node.cond)
        self._before_continuing.pop()

    def _begin(self) -> None:
        self.lines, self.variables, self._last_line = [], {}, 0

    def function(self, name: str) -> str:
        """Its callers come first, as they tell which of its pointers take an offset."""
        node, parameters = self.program.functions[name], list[str]()
        self._begin()
        self._comments(node.decl)
        self._changed = changed_by(node.body)
        for place, parameter in enumerate(node.decl.type.args.params):
            variable = Value(local_name(parameter.name), self.program.type_of(parameter.type))
            if variable.type.sizes and parameter.name in self._changed:
                self.offset_parameters.add((name, place))
            if (name, place) in self.offset_parameters:
                variable = variable._replace(offset=f"{parameter.name}_at")
            self.variables[parameter.name] = variable
            parameters += filter(None, [variable.code, variable.offset])
        with self._block(f"def _{name}({', '.join(parameters)})"):
            self.statement(node.body)
        return "\n".join(self.lines)

    def struct(self, name: str) -> str:
        self._begin()
        with self._block(f"class {class_name(name)}"), self._block("def __init__(self)"):
            for field in self.program.structs[name]:
                self._comments(field)
                zeros = self._zeros(self.program.type_of(field.type), is_kept=True)
                self._write(f"self.{local_name(field.name)} = {zeros}")
        return "\n".join(self.lines)

    def constant(self, name: str) -> str:
        node = self.program.constants[name]
        self._begin()
        self._comments(node)
        self._write(f"_{name} = const({self.code(node)})")
        return "\n".join(self.lines)
