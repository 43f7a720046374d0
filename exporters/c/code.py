"""A source file and its header, and the parts that float and fixed-point ones share."""

import math
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.exporters.c import observing
from tsk_edge.exporters.c.costs import Needs, Tally
from tsk_edge.exporters.c.events import add_events
from tsk_edge.exporters.c.interface import Interface, Units, read_interface
from tsk_edge.exporters.c.source import TEMPLATES, Source
from tsk_edge.exporters.c.stream import Stream, add_stream, of_events
from tsk_edge.exporters.c.why import Reasons
from tsk_edge.exporters.precision import BOARDS, FIXED, Precision, smallest_integers
from tsk_edge.exporters.program import Step
from tsk_edge.rulebase import Inputs, Outputs, RuleBase, Target, Targets
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.learning import PASSES
from tsk_edge.runtimes.probes import raw_rows

_TEST_FRAMES = 4  # in a clip of the self-test
SKETCH_RAM = 230  # that Serial and the example of an Arduino library take
TEST_LEVELS = 64  # of each column, in a row of the self-test
_HEADERS = {"math": {"NAN"}, "stddef": {"size_t"}, "stdint": {"uint32_t", "uint64_t"}, "string": {"memcpy", "memset"}}


@dataclass(frozen=True)
class Extras:
    """The functions that a file has only on request, and what it owes to the one that it replaces."""

    self_test: bool = False
    learn: bool = False
    float_wrapper: bool = False
    earlier: Interface | None = None
    keeps_units: bool = True  # the earlier ones, where they will do


class Texts(NamedTuple):
    source: str
    header: str
    interface: Interface
    declarations: str  # the header's constants, types and prototypes


@dataclass(frozen=True, eq=False)
class CCode:
    stem: str  # of both files' names
    parts: Source  # of which the texts are made
    texts: Callable[[], Texts]  # they take most of the time, and a search within a budget needs only the costs
    precision: Precision
    units: Units  # of the raw columns
    output_units: Units
    tally: Tally
    why_tally: Tally
    needs_wide_double: bool
    state_bytes: int  # that the caller holds
    stream: Stream | None
    reasons: Reasons | None  # that a detector can give

    @property
    def source(self) -> str:
        return self.texts().source

    @property
    def header(self) -> str:
        return self.texts().header

    @property
    def interface(self) -> Interface:
        return self.texts().interface

    @property
    def prefix(self) -> str:
        return prefix_of(self.stem)

    @property
    def on_arm(self) -> Needs:
        return self.tally.needs("arm")

    @property
    def on_avr(self) -> Needs | None:
        return self.tally.needs("avr") if self.tally.fits_avr and not self.needs_wide_double else None

    def flash_of_why(self, core: str) -> int:
        """What a detector's `why` adds where it is called. `core` is "arm" or "avr"."""
        return self.why_tally.needs(core).flash

    @property
    def instructions(self) -> int:
        """On a Cortex-M0+, for a usual row's answer with its flag."""
        return self.tally.total("instructions")

    @property
    def most_instructions(self) -> int:
        """The same for any input at all, as if every rule fired. Only fixed point has such a bound."""
        assert self.precision.arithmetic == FIXED
        return self.tally.total("most_instructions")

    @property
    def _has_room_to_spread(self) -> bool:
        """On every small board that has room for the plain stream. The self-test takes its stack besides."""
        if self.stream is None or self.on_avr is None:
            return self.stream is not None
        plain = self.on_avr.stack + self.state_bytes + SKETCH_RAM
        spread = plain + self.stream.spread_bytes - self.stream.state_bytes
        return not any(plain <= ram < spread for _, ram in filter(None, BOARDS.values()))

    def rendered(self, template: str, **values: Any) -> str:
        """Code that calls it."""
        names = names_for(self.stem) | {"interface": self.interface, "spreads": self._has_room_to_spread}
        return TEMPLATES.get_template(template).render(names | values)


def prefix_of(stem: str) -> str:
    """Of every public name."""
    require(re.fullmatch(r"[\w .+-]+", stem, re.ASCII), f"{quote(stem)} cannot name C files; use letters, digits and _")
    prefix = re.sub(r"\W", "_", stem)
    return prefix if prefix[0].isalpha() else f"model_{prefix}"


def names_for(stem: str) -> dict[str, Any]:
    return {"stem": stem, "prefix": prefix_of(stem), "MACRO": prefix_of(stem).upper()}


def title_of(rule_base: RuleBase) -> str:
    return "An anomaly detector" if rule_base.is_detector else f"{rule_base.card.title} {rule_base.outputs.task} model"


def half_widths(outputs: Outputs, units: Units) -> dict[int, list[int]]:
    """Of a regressor's intervals in fixed point, by the percentage of rows that they cover."""
    if not isinstance(outputs, Target | Targets) or not outputs.all_intervals:
        return {}
    most = max(each.coverages[-1] for each in outputs.all_intervals)
    percents = [percent for percent in (50, 80, 90, 95, 99) if percent / 100 <= most]
    return {each: (outputs.half_width(each / 100) / units.steps).round().astype(int).tolist() for each in percents}


def head_of(features: Array, n_rules: int) -> str:
    """C for the row of `features` that `rule` reads."""
    return "rule" if len(features) == n_rules else f"rule / {n_rules // len(features)}"


def unless_none_set(flags: Array) -> Array | None:
    return flags if flags.any() else None


def levels_of(inputs: Inputs) -> Array | None:
    """Signed, as the code asks of each whether it is below 0."""
    return smallest_integers(inputs.levels) if inputs.categories and inputs.levels is not None else None


def greatest_novelty(source: Source) -> str:
    """C that runs each of the program's steps of novelty."""
    scores = ["{}({})".format(*source.call_of(step)) for step in source.program.novelty]
    return reduce("larger({}, {})".format, scores or ["0"])


def add_program(source: Source, emitters: Mapping[str, Callable[..., None]], reach: str) -> None:
    """Each step's function, and `predict`, which calls those of the features and the answer in turn."""
    program, rule_base = source.program, source.program.rule_base
    source.sizes |= {"N_FEATURES": rule_base.inputs.n_features, "N_OUTPUTS": rule_base.outputs.size}
    source.sizes |= {"N_RULES": rule_base.n_rules, "N_TERMS": rule_base.consequents.n_terms}
    source.sizes |= {"N_CONDITIONS": rule_base.antecedents.n_conditions, "N_CHANNELS": rule_base.raw_inputs.n_columns}
    front_end = rule_base.front_end
    window = None if front_end is None else front_end.window  # with slices, that is one frame
    source.sizes["WINDOW"] = window.length if window else rule_base.framing.length if rule_base.framing else 1
    for stage in ("features", "answer"):
        for array in (step.gives for step in getattr(program, stage)):
            if array is not None and array.role != "output":
                source.add_array(array.size, array.role, "" if array.role == "feature" else stage)

    if front_end is not None and front_end.watched:
        source.sizes["N_WATCHED"] = len(front_end.watched)
        source.add("shared.has_dead_channel", watched=np.array(front_end.watched))
    source.add_steps(program.features, emitters)
    if len(program.features) > 1:
        working = [step for step in program.features if step.gives is not None]
        source.add(
            "shared.read_features",
            checks=[step.kind for step in program.features if step.gives is None],
            arrays=[step.gives for step in working[:-1]],
            calls=list(map(source.call_of, working)),
            has_slices=source.frames is not None,
        )
    if rule_base.is_detector:
        source.add_steps(program.novelty, emitters)
        source.add("detector.detect", score=greatest_novelty(source), reach=reach)
        source.add("detector.alarm", has_stream=rule_base.framing is not None)
        source.spend(1, "detect", *["detector of signals"] * (front_end is not None))
        return
    source.add_steps(program.answer, emitters)
    arrays = [step.gives for step in program.answer if step.gives is not None and step.gives.role != "output"]
    source.add("shared.predict", arrays=arrays, calls=list(map(source.call_of, program.answer)), reach=reach)
    source.spend(1, "predict")
    source.add_steps(program.novelty, emitters)


def dead_channels(source: Source, step: Step[FrontEnd]) -> None:
    source.add("shared.dead_channels", is_clip=step.part.takes_clips)
    source.spend(len(step.part.watched), "dead_channels")
    source.spend(0, "still sample", most=len(step.part.watched) * step.part.row_shape[0])


def usual_ends(rule_base: RuleBase) -> Array:
    """2 x raw columns: the rows of the self-test lie between these."""
    inputs, profile = rule_base.raw_inputs, rule_base.profile
    middles, sizes = np.full(inputs.n_features, 0.5), np.full(inputs.n_features, 0.125)
    if profile is not None and rule_base.front_end is None:
        middles, sizes = profile.feature_means, profile.feature_deviations
    ends = raw_rows(inputs, np.stack([middles - sizes, middles + sizes]))
    ends[1, list(inputs.categories)] = ends[0, list(inputs.categories)]
    return ends


def add_test_rows(source: Source, lows: Array, steps: Array) -> Array:
    """Returns the rows that the C code will make."""
    rule_base = source.program.rule_base
    n_rows = 4 if rule_base.framing is None else 2  # a window can take a second on an 8-bit core
    shape, tables = rule_base.row_shape, {"n_columns": len(lows), "test_lows": lows, "test_steps": steps}
    source.add("shared.test_rows", n_samples=0 if rule_base.takes_clips else math.prod(shape[:-1]), **tables)
    if rule_base.takes_clips:
        shape = source.sizes["WINDOW"] + (_TEST_FRAMES - 1) * source.sizes["FRAME_HOP"], len(lows)
        source.add("events.test_clip", n_frames=_TEST_FRAMES)
        source.add_array(source.sizes["WINDOW"] * len(lows), "input")
    noise, levels = 1, []
    for _ in range(n_rows * math.prod(shape)):
        noise = (noise * 25173 + 13849) % 65536
        levels.append(noise >> 10)
    return lows + steps * np.array(levels, lows.dtype).reshape(n_rows, *shape)


def _add_stream(source: Source) -> Stream | None:
    front_end = source.program.rule_base.front_end
    if front_end is None or front_end.framing is None:
        return None
    if front_end.takes_clips:
        return of_events(source, front_end, add_events(source, front_end))
    return add_stream(source, front_end)


def _learning_bytes(rule_base: RuleBase, precision: Precision) -> int:
    """Of the changes to the weights and their count, or of a detector's modes."""
    if rule_base.is_detector:
        return observing.state_bytes(rule_base, 8 if precision.arithmetic == "float64" else 4)
    n_changes = rule_base.n_rules * rule_base.outputs.size * (rule_base.consequents.n_terms + 1)
    return (n_changes + 1) * np.dtype(precision.arithmetic).itemsize


def _texts(
    source: Source,
    precision: Precision,
    units: tuple[Units, Units],
    extras: Extras,
    needs_wide_double: bool,
    stream: Stream | None,
) -> Texts:
    """Both files get one ID: another export's header may list other features or classes, and compile all the same."""
    rule_base, outputs = source.program.rule_base, source.program.rule_base.outputs
    body, words = source.body()
    header = TEMPLATES.get_template("header.h.jinja").make_module(
        source.names
        | {"inputs": rule_base.raw_inputs, "framing": rule_base.framing, "row_size": rule_base.row_size}
        | {"outputs": outputs, "n_rules": rule_base.n_rules, "n_terms": rule_base.consequents.n_terms}
        | {"most_coverage": max((each.coverages[-1] for each in outputs.all_intervals), default=None)}
        | {"state": observing.state_shape(rule_base) if source.names["observes"] else None}
        | {"units": units[0], "output_units": units[1], "half_widths": half_widths}
        | {"is_classifier": bool(outputs.classes), "extras": extras, "passes": PASSES}
        | {"is_clip": rule_base.takes_clips, "frames": source.frames, "sizes": source.sizes, "stream": stream}
    )
    definitions, functions = header.definitions(), header.functions()  # type: ignore[attr-defined]
    interface = read_interface(definitions, source.names["prefix"])
    assert interface is not None
    interface = interface.following(extras.earlier)
    export_id = f"0x{zlib.crc32(''.join([body, definitions, functions]).encode()):08x}ul"
    text = TEMPLATES.get_template("source.c.jinja").render(
        source.names,
        export_id=export_id,
        includes=[name for name, provided in _HEADERS.items() if provided & words],
        needs_wide_double=needs_wide_double,
        vectorises=bool(words & {"LANES", "BLOCK"}),
        unrolls="UNROLLED" in words,
        fits_avr=source.tally.fits_avr,
        body=body.strip(),
    )
    title = title_of(rule_base)
    header_text = header.whole(title, export_id, interface, definitions, functions)  # type: ignore[attr-defined]
    return Texts(text, header_text, interface, definitions + functions)


def finished(
    source: Source, precision: Precision, units: tuple[Units, Units], extras: Extras, needs_wide_double: bool = False
) -> CCode:
    stream = _add_stream(source)
    state_bytes = 0 if stream is None else stream.state_bytes
    if extras.learn:
        state_bytes += _learning_bytes(source.program.rule_base, precision)
    texts = cache(partial(_texts, source, precision, units, extras, needs_wide_double, stream))
    tallies, reasons = (source.tally, source.why_tally), source.names.get("reasons")
    stem = source.names["stem"]
    return CCode(stem, source, texts, precision, *units, *tallies, needs_wide_double, state_bytes, stream, reasons)
