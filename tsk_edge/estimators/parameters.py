"""An estimator's parameters are declared once: a field, the text below it, and an entry in the class's `_allowed`."""

import ast
import inspect
import reprlib
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from typing_extensions import dataclass_transform

from tsk_edge.errors import require

Class = TypeVar("Class", bound=type)


@cache
def _field_texts(cls: type) -> dict[str, str]:
    """The string below each of a class's own fields. Editors show it, but Python keeps it only in the source."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except OSError:  # a bundled program has no source, and no use for help()
        return {}
    texts = {}
    for statement, following in pairwise(ast.iter_child_nodes(definition)):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                texts[name] = inspect.cleandoc(text)
    return texts


@dataclass_transform(eq_default=False, kw_only_default=True)
def with_parameters(cls: Class) -> Class:
    """Make a class's fields, inherited ones too, its keyword arguments, and list them in its docstring for help()."""
    summary = inspect.cleandoc(cls.__doc__ or "")
    dataclass(eq=False, repr=False, kw_only=True)(cls)
    texts: dict[str, str] = {}
    for ancestor in reversed(cls.__mro__):
        if "__dataclass_fields__" in vars(ancestor):
            texts |= _field_texts(ancestor)
    lines = [summary, "", "Parameters", "----------"]
    for field in fields(cls):
        lines.append(f"{field.name} : {inspect.formatannotation(field.type)}, default={field.default!r}")
        lines.append(textwrap.indent(texts.get(field.name, ""), "    "))
    cls.__doc__ = "\n".join(lines)
    return cls


def check_parameters(cls: type, parameters: Mapping[str, Any]) -> None:
    for ancestor in cls.__mro__:
        for name, choices in vars(ancestor).get("_allowed", {}).items():
            value, wording = parameters[name], " or ".join(choice.wording for choice in choices)
            require(
                any(choice.holds(value) for choice in choices), f"{name} must be {wording}, not {reprlib.repr(value)}"
            )
