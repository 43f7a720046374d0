"""A source file and its header, and what float and fixed-point ones share."""

import math
import re
import zlib
from dataclasses import dataclass

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c.interface import Interface, guard_lines, read_interface
from tsk_edge.exporters.c.sizes import Needs
from tsk_edge.exporters.precision import Precision
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array


@dataclass(frozen=True)
class Extras:
    """The functions that a file has only on request, and what it owes to the one that it replaces."""

    self_test: bool = False
    learn: bool = False
    float_wrapper: bool = False
    earlier: Interface | None = None
    keeps_units: bool = True  # the earlier ones, where they will do


@dataclass(frozen=True, eq=False)
class CCode:
    stem: str  # of both files' names
    source: str
    header: str
    interface: Interface
    precision: Precision
    input_steps: Array  # for each raw column: the caller passes (value - offset) / step
    input_offsets: Array
    on_arm: Needs
    on_avr: Needs | None  # None where it is too large, or needs a double of 8 bytes
    state_bytes: int  # that the caller holds

    @property
    def prefix(self) -> str:
        return prefix_of(self.stem)


def stream_bytes(rule_base: RuleBase, dtype: str) -> int:
    """Its ring, and four longs of 32 bits."""
    return 0 if rule_base.framing is None else 8 * math.ceil(rule_base.row_size * np.dtype(dtype).itemsize / 8) + 16


def prefix_of(stem: str) -> str:
    """Of every public name."""
    require(re.fullmatch(r"[\w .+-]+", stem, re.ASCII), f"{quote(stem)} cannot name C files; use letters, digits and _")
    prefix = re.sub(r"\W", "_", stem)
    return prefix if prefix[0].isalpha() else f"model_{prefix}"


def whole_files(
    rule_base: RuleBase, stem: str, body: str, definitions: list[str], functions: list[str], earlier: Interface | None
) -> tuple[str, str, Interface]:
    """The source and the header. Both get one ID: another export's header may list other features or classes, in
    types that would compile all the same."""
    prefix, macro = prefix_of(stem), prefix_of(stem).upper()
    interface = read_interface("\n".join(definitions), prefix)
    assert interface is not None
    interface = interface.following(earlier)
    export_id = f"0x{zlib.crc32(''.join([body, *definitions, *functions]).encode()):08x}ul"
    source = [
        f"/* Written by tsk-edge. {stem}.h says how to call it. */",
        f'#ifndef {macro}_WRITTEN_FOR\n#define {macro}_WRITTEN_FOR {macro}_INTERFACE\n#endif\n#include "{stem}.h"\n',
        f"#if !defined({macro}_EXPORT_ID) || {macro}_EXPORT_ID != {export_id}",
        f'#error "{stem}.c and {stem}.h come from different exports; copy both again"\n#endif\n',
        body,
    ]
    header = [
        f"/* {rule_base.card.title} {rule_base.outputs.task} model, written by tsk-edge. */",
        f"#ifndef {macro}_TSK_EDGE_H\n#define {macro}_TSK_EDGE_H\n",
        f"#define {macro}_EXPORT_ID {export_id} /* the source file has the same */\n",
        *guard_lines(interface, prefix),
        *definitions,
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        *functions,
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    return "\n".join(source), "\n".join(header), interface
