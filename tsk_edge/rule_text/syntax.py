"""From a .rules text to a syntax tree, and from its tokens to values. Every mistake is given its place."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from tsk_edge.errors import TskEdgeError, quote

Node = Any  # a Tree or a Token
_LARGEST = 1e290
_CALLED = {
    "NAME": "a name",
    "STRING": "a name",
    "NUMBER": "a number",
    "SIGN": "+ or -",
    "SIDE": "'above' or 'below'",
    "SETTING": "'set NAME = VALUE'",
    "LOG_ODDS": "'log-odds'",
    "_OR_WORD": "'or'",
    "_PLUS_MINUS": "+-",
    "_CODE": "a name",
    "_SCORE": "'score('",
    "_SCORING": "'scoring at least'",
    "$END": "the end",
}
_STATEMENTS = {"_INPUT", "_OUTPUT", "SETTING", "_TREE", "LOCKED", "_RULE", "IF", "_LINK", "$END"}


class Mistake(TskEdgeError):
    def __init__(self, line: int | None, column: int | None, cause: str) -> None:
        super().__init__(f"line {line}, column {column}: {cause}")


def mistake(node: Node, cause: str) -> Mistake:
    token = node if isinstance(node, Token) else next(node.scan_values(lambda value: isinstance(value, Token)))
    return Mistake(token.line, token.column, cause)


def check(condition: object, node: Node, cause: str) -> None:
    if not condition:
        raise mistake(node, cause)


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """For whatever goes wrong while a part of the model is made of it."""
    try:
        yield
    except Mistake:
        raise
    except KeyError as error:
        raise mistake(node, f"{quote(error.args[0])} is missing") from None
    except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as error:
        raise mistake(node, str(error)) from None


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


def _expected(terminals: set[str]) -> str:
    def called(name: str) -> str:
        pattern = None if name == "$END" else _parser().get_terminal(name).pattern
        is_literal = pattern is not None and pattern.type == "str"
        return _CALLED.get(name) or repr(pattern.value if pattern and is_literal else name.strip("_").lower())

    may_end = terminals >= _STATEMENTS
    names = sorted({called(name) for name in (terminals - _STATEMENTS if may_end else terminals)})
    *others, last = [*names, *["the next rule or declaration"] * may_end]
    return f"{', '.join(others)} or {last}" if others else last


def parse(text: str) -> Tree[Token]:
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        expected = _expected(error.interactive_parser.accepts())
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise Mistake(
                error.token.end_line, error.token.end_column, f"expected {expected}, but the file ends"
            ) from None
        found = error.char if isinstance(error, UnexpectedCharacters) else text[error.pos_in_stream :][:200].split()[0]
        raise Mistake(error.line, error.column, f"expected {expected}, and found {quote(found)}") from None


def parts(node: Node) -> list[Node]:
    return list(node.children)


def number_in(token: Token) -> float:
    check(token.type == "NUMBER", token, f"expected a number, and found {quote(token)}")
    check(abs(float(token)) < _LARGEST, token, "this number is too large")
    return float(token)


def word_in(token: Token) -> str:
    """Without its quotation marks."""
    if token.type != "STRING":
        return str(token)
    with blaming(token):
        return str(json.loads(token, strict=False))


def is_keyword(token: Token, keyword: str) -> bool:
    return token.type == "NAME" and token.lower() == keyword


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError("a number is not finite")
    return float(text)


def setting_in(token: Token) -> tuple[str, Any]:
    """Its kind and name, as "set reach", and its value: JSON, or one plain word."""
    head, _, value = (part.strip() for part in token.partition("="))
    name, word = " ".join(head.lower().split()), value.partition("#")[0].strip()
    if word.replace("-", "_").isidentifier() and word not in ("true", "false", "null"):
        return name, word
    try:
        found, end = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).raw_decode(value)
    except RecursionError:
        raise mistake(token, "this value is nested too deeply") from None
    except ValueError as error:
        raise mistake(token, f"the value is neither a word nor JSON: {getattr(error, 'msg', error)}") from None
    check(value[end:].lstrip()[:1] in ("", "#"), token, f"{quote(value[end:].strip())} follows the value")
    return name, found
