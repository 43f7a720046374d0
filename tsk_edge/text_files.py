"""The models that are text: .rules files and .fis files. Reading them needs no torch."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from tsk_edge import limits
from tsk_edge.errors import require
from tsk_edge.files import TEXT_MODEL, PathLike, check_output, is_stream, read_model_bytes, text_and_encoding
from tsk_edge.fis import read_fis
from tsk_edge.rule_text.gaps import gaps_text
from tsk_edge.rule_text.measured import is_as_written
from tsk_edge.rule_text.reader import read_rules
from tsk_edge.rulebase import RuleBase


def text_of(path: PathLike) -> str:
    limits.enforce(os.stat(path).st_size, limits.MODEL_TEXT_BYTES, f"bytes in {path}")
    text, _ = text_and_encoding(read_model_bytes(path))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text_model(path: PathLike) -> RuleBase:
    """It warns of gaps between the rules, and of what an edit has outdated."""
    notes: list[str] = []
    if Path(path).suffix.lower() == ".fis":
        rule_base = read_fis(text_of(path), path)
    else:
        rule_base, notes = read_rules(text_of(path), path)
    for note in filter(None, [*notes, gaps_text(rule_base)]):
        warnings.warn(f"{path} {note}", stacklevel=4)
    return rule_base


def check_text_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Rules that someone has written or edited exist nowhere else, so they are never replaced."""
    check_output(path, TEXT_MODEL, inputs)
    if Path(path).suffix.lower() == ".rules" and not is_stream(path) and os.path.exists(path) and os.stat(path).st_size:
        require(is_as_written(text_of(path)), f"{path} was edited; choose another name, or remove it")
