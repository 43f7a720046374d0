"""Random C code, and what it really costs. Run this file to fit exporters/c/costs.csv again, in some 25 minutes.

With `--signals`, it fits only the items that no model of a table has, in a third of that time.
With `--modes`, it fits only those of the unfamiliar flag and of anomaly detectors, in some 5 minutes.
"""

import csv
import os
import re
import sys
import tempfile
from dataclasses import replace

import numpy as np
from general_models import general_code
from helpers import ROOT
from microcontrollers import answers_on, cortex_m4_stack, linked
from random_models import (
    at_its_slowest,
    like_trained,
    one_statistic,
    random_detector,
    random_front_end,
    random_rule_base,
    rows_in_modes,
    write,
)
from scipy.optimize import nnls
from signal_zoo import FRONT_ENDS
from zoo import fitted

from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.costs import Price, prices
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.c.interface import MOST
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import WEIGHT_TYPES, Precision
from tsk_edge.formulas import aggregations, memberships
from tsk_edge.formulas.links import TopUp
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase import Inputs
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.front_end.steps import NORMS, LinearMap, RowScale
from tsk_edge.rulebase.front_end.windows import STATISTICS
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import raw_rows, self_test_rows

OTHER_FORMULAS = [
    (memberships.Gaussian(), aggregations.InverseLog()),
    (memberships.FlooredGaussian(1e-7), aggregations.FlooredProduct(1e-7)),
    (memberships.Gaussian(), aggregations.Minimum()),
    (memberships.ExtendedGaussian(0.1), aggregations.Dombi(2.0)),
    (memberships.CompositeExponential(2.0), aggregations.Dombi(20.0)),
    (memberships.Gaussian(), aggregations.AdaSoftmin()),
    (memberships.CompositeExponential(2.0), aggregations.AdpSoftmin(1400.0)),
    (memberships.Gaussian(), aggregations.AleSoftmin()),
    (memberships.Gaussian(), aggregations.Yager(3.0)),
]
TRAINED = [
    f"{family}-{task}-{data}"
    for family in ("sparse", "ayatsk", "mhtsk", "htsk")
    for task in ("classifier", "regressor")
    for data in ("wine", "diabetes")
]
SMALL = [f"sparse-{task}-{data}" for task in ("classifier", "regressor") for data in ("d1", "no_terms", "constant")]
FOREST = "forest"  # as a name, for a random one that is like those of training
GENERAL, GENERAL_SEEDS = "general", range(3000, 3060)  # rules with any mix of sets and operators
WINDOWS, WINDOW_SEEDS = "front end", range(4000, 4110)  # as training leaves them
DETECTOR, DETECTOR_SEEDS = "detector", range(5000, 5110)
_OF_MODES = re.compile(
    r"detect|alarm|link|follower|mode|least_squares|far_from|distance$|few conditions|direction|observer"
)
FITTED_SEEDS, FOREST_SEEDS = range(1000, 1240), range(2000, 2560)  # the tests take others
_LONGEST_ON_AN_AVR = 2e6  # instructions; its emulator is slow
# For code that the fit has not seen: a factor, and bytes more for these items. Forests in fixed point vary least.
_VARIED = ("fire_rules", "fire_sigmoids", "mix_scores", "measure", "scale_lags", "self_test", "detector_test")
_VARIED += ("observer",)
_FORESTS = {"fixed predict": 40, "fixed feature": 25, "fixed unrolled forest": 250}
_FORESTS |= {"fixed is_missing": 40, "fixed categories": 30}  # these are rare in the fit, and change what is inlined
_FORESTS |= {"fixed work_type": 200}  # a window's many features, and a large forest on them, are rare in the fit too
_FORESTS |= {"fixed detect": 30, "fixed detector of signals": 60, "float detect": 200}
_DETECT = {"fixed detect": 100, "float detect": 300}
_DETECT_STACK = {"fixed detect": 24, "float detect": 64}
# Training may end with fewer links or modes than its budget planned for, and those take more stack.
_DETECT_STACK |= {"fixed two links": 28, "fixed link": 30, "fixed mode": 18}
_MARGINS = {
    "arm_flash": (1.0, {**{f"fixed {item}": 50 for item in _VARIED}, **_FORESTS, "float predict": 300}),
    "avr_flash": (
        1.04,
        {"fixed predict": 150, "fixed work_type": 400, "float predict": 400} | _DETECT,
    ),
    "stack": (1.05, {"fixed predict": 56, "float predict": 120} | _DETECT_STACK),
}
# Instructions that these loops take at their slowest, by their assembly or by models outside the fit.
# Alone, the fit cannot tell some of them apart.
_LEAST_SLOWEST = {
    **{"predict": 100, "short feature": 31, "fill": 5, "categories": 12, "is_missing": 8, "outside_ranges": 9},
    **{"plain feature": 32, "unrolled plain feature": 22, "two directions": 14, "only term": 14, "window loop": 14},
    **{"stop": 12, "tree": 3, "split": 14, "split met": 26, "forest rule": 7, "rule fired": 12, "bias": 11},
    **{"forest term": 16, "int8 weight": 9, "int16 weight": 10, "only bias": 6, "only forest term": 16},
    **{"feature": 68, "telling_blanks": 13, "check_samples": 9, "clip": 12},
    **{"straight set": 97, "slope": 67, "product of shares": 16, "general share": 54, "or": 7, "fire_general": 38},
    **{"term": 14, "weight": 9, "still sample": 7, "direction": 22, "unrolled bias": 4.5},
    **{"condition of a mode": 12, "few conditions": 12, "tested distance": 4, "mode": 24, "only mode": 24},
    **{"detect": 230, "follow_links": 7, "follower": 12, "only link": 7, "two links": 8, "link": 10},
    **{"unrolled follower": 8, "unrolled link": 4, "shrink_directions": 30, "only direction": 12},
    **{"unrolled int8 weight": 3.5, "unrolled int16 weight": 4.5, "unrolled forest term": 5, "unrolled class": 45},
}
# The same for a usual window, by the emulator's trace of each function. The passes of an FFT always come together.
_LEAST_USUAL = {
    **{"check_samples": 7, "measure": 7.5, "segment sample": 7.5, "variance": 10, "correlation": 13, "task": 45},
    **{"load": 26, "join_fours": 103, "plain butterfly": 72, "twiddle": 37, "find_powers": 27, "find_envelope": 68},
    **{"power bin": 5, "mel bin": 12, "mel_power": 60, "centroid bin": 10, "peak bin": 15, "log_with_floor": 70},
    **{"condition of a mode": 12, "few conditions": 10, "tested distance": 3, "mode": 20, "detect": 200},
}
_LEAST_SLOWEST = _LEAST_USUAL | _LEAST_SLOWEST | {"log_with_floor": 150, "peak bin": 18, "load": 29, "check_samples": 7}
_SLOWEST_MARGIN, _WHY_MARGIN = 1.12, 1.1
_BUDGETED_WEIGHT = 8  # in the fit of flash, as slack there is lost accuracy


def _with_spectra(rule_base, rng):
    n_columns, width = rule_base.inputs.n_columns, int(rng.integers(1, 9))
    n_inputs = n_columns + width
    mixing = LinearMap.of(n_inputs, rng.standard_normal((n_columns, width)), np.arange(n_columns), rng.random(n_inputs))
    steps = [RowScale(n_inputs, str(norm)) for norm in rng.choice(NORMS, rng.integers(3))]
    front_end = FrontEnd(Inputs.fit(rng.random((9, n_inputs))), (*steps, mixing))
    inputs = Inputs.fit(front_end.transform(rng.random((30, n_inputs))))
    return replace(rule_base, front_end=front_end, inputs=replace(inputs, reach=rule_base.inputs.reach))


def _for_float_code(rule_base, rng):
    """With what only float code can do."""
    if rule_base.card.family in ("htsk", "mhtsk") and rng.random() < 0.6:
        membership, aggregation = OTHER_FORMULAS[rng.integers(len(OTHER_FORMULAS))]
        antecedents = replace(rule_base.antecedents, membership=membership, aggregation=aggregation)
        rule_base = replace(rule_base, antecedents=antecedents)
    if rule_base.outputs.classes and rng.random() < 0.15:
        rule_base = replace(rule_base, outputs=replace(rule_base.outputs, link=TopUp()))
    is_plain = rule_base.front_end is None and rule_base.inputs.columns is None
    return _with_spectra(rule_base, rng) if is_plain and rng.random() < 0.25 else rule_base


def _named(name, seed, is_fixed):
    if name == WINDOWS:
        return random_front_end(seed, longest=1024 if is_fixed else 256)
    if name in STATISTICS:
        return one_statistic(name, length=3 * seed + (128 if name == "envelope" else 20))
    return FRONT_ENDS[name]() if name in FRONT_ENDS else fitted(name)


def _slow_rows(rule_base, rows):
    """Besides these, a window that stands still until its last sample, or rows whose features all stop."""
    if rule_base.framing is None:
        return np.vstack([rows, *(np.where(rule_base.inputs.holds_numbers, far, rows[0]) for far in (-MOST, MOST))])
    still = np.repeat(rows[:1, :1], rows.shape[1], axis=1)
    still[:, -1] += 1
    return np.concatenate([rows, still])


def random_code(seed, is_fixed, trained=None, is_slowest=False):
    """It writes model.c, and gives the code and a few rows as that takes them."""
    if trained == GENERAL:
        code, rows = general_code(seed, is_fixed)
        return write(code), rows
    rng = np.random.default_rng(seed)
    if trained in (None, FOREST, DETECTOR):
        rule_base = {None: random_rule_base, FOREST: like_trained, DETECTOR: random_detector}[trained](seed)
        rule_base = rule_base if is_fixed else _for_float_code(rule_base, rng)
        if rule_base.inputs.fill is not None and rng.random() < 0.7:
            rule_base = rule_base.with_blank_weights(np.zeros(0, int))
        if rule_base.front_end is not None and rng.random() < 0.3 and rule_base.framing is not None:
            front_end = replace(rule_base.front_end, framing=replace(rule_base.framing, lively=()))
            rule_base = replace(rule_base, front_end=front_end)
        rule_base = simplify(rule_base)
        rows = self_test_rows(rule_base)[: 2 if rule_base.framing else 8]
        if trained == FOREST and not rule_base.front_end:
            rows = raw_rows(rule_base.inputs, usual_rows(rule_base))
        elif trained == DETECTOR and not rule_base.front_end:
            rows = rows_in_modes(rule_base, 12)
    else:
        model, X = _named(trained, seed, is_fixed)[:2]
        rule_base, rows = simplify(rule_base_of(model)), X[:: len(X) // 4]
    extras = Extras(self_test=rng.random() < (0.1 if trained == FOREST else 0.25))
    extras = replace(extras, learn=rule_base.is_detector and seed % 4 == 1)
    if is_fixed:
        rule_base = at_its_slowest(rule_base) if is_slowest else rule_base
        extras = replace(extras, float_wrapper=trained != FOREST and rng.random() < 0.15)
        choices = {"in_eight_bits": rng.random() < 0.7, "may_unroll": rng.random() < 0.4}
        code = build_fixed(rule_base, "model", extras, **choices)
        rows = code.units.integers(rows)
        return write(code), _slow_rows(rule_base, rows) if is_slowest else rows
    types = [["float32"] * 3, ["float32", "float64", "float32"], ["float64"] * 3, ["float64", "float32", "float64"]]
    precision = Precision(*types[rng.choice(4, p=[0.65, 0.15, 0.1, 0.1])], rng.choice(WEIGHT_TYPES, p=[0.6, 0.2, 0.2]))
    offsets, inputs = np.zeros(rule_base.raw_inputs.n_columns), rule_base.inputs
    if rule_base.front_end is None and inputs.is_numeric[0] and rng.random() < 0.2:
        offsets[inputs.sources[0]] = 30 * (inputs.high - inputs.low)[0]
    if rule_base.is_detector:
        precision = replace(precision, weights="float32")
    extras = replace(extras, learn=(rng.random() < 0.25 and not rule_base.is_detector) or extras.learn)
    code = build_c(rule_base, precision, "model", extras, offsets)
    return write(code), (rows - offsets).astype(precision.input)


def measured(code, rows):
    """As a Price. The AVR's part is NaN where the code does not fit one."""
    on_m0 = answers_on("cortex-m0+", rows, code.precision.output)
    assert (on_m0.indices >= 0).all()
    arm_flash, static_ram = linked("cortex-m0+" if code.interface.is_fixed else "cortex-m4")
    stack, avr_flash = max(on_m0.stack, 0 if code.interface.is_fixed else cortex_m4_stack()), np.nan
    assert static_ram == 0 or not code.interface.is_fixed  # libm keeps an errno
    tally, rows = code.tally, rows[:1]
    if not code.needs_wide_double and tally.table_bytes + rows.nbytes < 12_000:
        avr_flash, static_ram = linked("atmega328p")
        assert static_ram == 0
        is_small = tally.array_bytes + max(code.state_bytes, rows.nbytes) < 1300
        if is_small and on_m0.instructions.mean() < _LONGEST_ON_AN_AVR and code.precision.output != "float64":
            stack = max(stack, answers_on("atmega328p", rows, code.precision.output).stack)
    return Price(on_m0.instructions.mean(), on_m0.instructions.max(), arm_flash, avr_flash, stack)


def flash_of_why(code):
    """What calling a detector's `why` adds on an Arm core and on an AVR, where that is NaN if the code does not fit."""
    cores = ["cortex-m0+" if code.interface.is_fixed else "cortex-m4"]
    cores += ["atmega328p"] * (not code.needs_wide_double and code.tally.table_bytes < 12_000)
    return [*(linked(core, with_why=True)[0] - linked(core)[0] for core in cores), np.nan][:2]


def _upper_bound(copies, costs, weights, ridge=0.05):
    """Least squares, in which a cost above its sum weighs ever more. Items that always come together share a price."""
    copies, costs, weights = (each[~np.isnan(costs)] for each in (copies, costs, weights.astype(float)))
    ridge = ridge * np.eye(copies.shape[1])
    for _ in range(120):
        weighted = np.vstack([copies * weights[:, None], ridge]), np.append(costs * weights, 0 * ridge[0])
        prices = nnls(*weighted, maxiter=10_000)[0]
        weights[copies @ prices < costs - 2] *= 1.3  # the margins cover that; without it, the weights grow for ever
    return prices


def _is_plain(tally):
    return not any(map(re.compile("unrolled|self_test|float_wrapper|observer").search, tally.copies))


def is_budgeted(tally):
    """As the code that `max_flash` gives on a table."""
    is_forest_or_detector = "fixed mix_forest" in tally.copies or "fixed detect" in tally.copies
    return is_forest_or_detector and "fixed check_samples" not in tally.copies and _is_plain(tally)


def fitted_prices(cases, tallies, costs, reads_input, kept=()):
    """Of one target's items, but those that are `kept`."""
    items = sorted({item for tally in tallies for item in tally.copies}.difference(kept))
    runs, most_runs, copies = (
        np.array([[getattr(tally, name)[item] for item in items] for tally in tallies])
        for name in ("runs", "most_runs", "copies")
    )
    costs, is_slowest = Price(*np.array(costs).T), np.array([case[-1] for case in cases])
    rest = Price(*(np.array(costs) - np.array([_known(tally, kept) for tally in tallies]).T))
    # Where the rules read nothing, the compiler drops most of the code. Such a model need only keep within the bounds.
    matters = np.where(reads_input, 1, 0.01)
    weights = (np.array(reads_input) & ~is_slowest) / costs.instructions
    usual = np.array([_LEAST_USUAL.get(item.removeprefix("fixed "), 0.0) for item in items])
    usual += nnls(runs * weights[:, None], (rest.instructions - runs @ usual) * weights, maxiter=10_000)[0]
    found = {"instructions": usual.round(1), "most_instructions": 0 * usual}
    if is_slowest.any():
        least = np.where(most_runs[is_slowest].any(axis=0), 0.6, 1.2) * usual  # for items that these lack, it is all
        least = np.array(
            [_LEAST_SLOWEST.get(item.removeprefix("fixed "), n) for item, n in zip(items, least, strict=True)]
        )
        weights = matters**2 * np.where(is_slowest, 1, 0.01) / costs.most_instructions
        most = least + _upper_bound(most_runs, rest.most_instructions - most_runs @ least, weights, 0.1 / (least + 10))
        found["most_instructions"] = (_SLOWEST_MARGIN * most).round(1)
        assert (most_runs @ found["most_instructions"] >= rest.most_instructions).all()
    are_budgeted = [
        is_budgeted(tally) or (case[2] == WINDOWS and _is_plain(tally))
        for case, tally in zip(cases, tallies, strict=True)
    ]
    weights = matters * np.where(np.array(are_budgeted) & ~is_slowest, _BUDGETED_WEIGHT, 1)
    for name, (factor, more) in _MARGINS.items():
        bound = _upper_bound(copies, getattr(rest, name), weights if name == "arm_flash" else matters)
        factors = [
            max(factor, 1.1 if "unrolled" in item else 1.03 if item.startswith("float") else 1) for item in items
        ]
        found[name] = (factors * bound + [more.get(item, 0) for item in items]).round(1)
        kept_margin = min(more["fixed predict"], more["float predict"]) if kept else 0
        assert not (copies @ found[name] + kept_margin < getattr(rest, name)).any(), name
    return {item: row for item, *row in zip(items, *found.values(), strict=True)}


def why_prices(every_case):
    """Only its flash has a price, and the tables' part of that is left as it is."""
    tallies, flash = [], []
    for case in every_case:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            code = random_code(*case)[0]
            tallies.append(code.why_tally)
            flash.append(flash_of_why(code))
    items = sorted({item for tally in tallies for item in tally.copies if not item.endswith(" table")})
    copies = np.array([[tally.copies[item] for item in items] for tally in tallies])
    rest = np.array(flash) - [_known(tally, ["fixed table", "float table"])[2:4] for tally in tallies]
    arm, avr = (_WHY_MARGIN * _upper_bound(copies, costs, np.ones(len(costs))) + 40 for costs in rest.T)
    return {item: [0.0, 0.0, *pair, 0.0] for item, *pair in zip(items, arm.round(1), avr.round(1), strict=True)}


def _known(tally, kept):
    """As a Price: the tables, the arrays and the items whose prices are kept, less any margins."""
    total = np.array([0.0, 0, tally.table_bytes, tally.table_bytes, tally.array_bytes])
    for item in set(tally.copies).intersection(kept):
        margins = [0, 0, *(more.get(item, 0) for _, more in _MARGINS.values())]
        counts = [tally.runs[item], tally.most_runs[item] / _SLOWEST_MARGIN, *3 * [tally.copies[item]]]
        total += np.multiply(counts, np.subtract(prices()[item], margins))
    return total


def cases(is_fixed):
    """The arguments of `random_code`."""
    trained = [*TRAINED, *SMALL, "windows", "lags", *([] if is_fixed else ["spectra"]), *STATISTICS, *STATISTICS]
    named = [*((seed, None) for seed in FITTED_SEEDS), *enumerate(trained), *((seed, WINDOWS) for seed in WINDOW_SEEDS)]
    forests = [(seed, FOREST) for seed in (FOREST_SEEDS if is_fixed else FOREST_SEEDS[:40])]
    slowest = [*named[::3], *named[1::3], *forests[::3], *forests[1::3]] if is_fixed else []
    general = [(seed, GENERAL) for seed in GENERAL_SEEDS]
    detectors = [(seed, DETECTOR) for seed in (DETECTOR_SEEDS if is_fixed else DETECTOR_SEEDS[:40])]
    slowest += detectors[::3] if is_fixed else []
    return [(seed, is_fixed, name, False) for seed, name in named + forests + general + detectors] + [
        (seed, is_fixed, name, True) for seed, name in slowest
    ]


def sample(case):
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        code, rows = random_code(*case)
        return case, code.tally, measured(code, rows), any(column.is_read for column in code.interface.columns)


def of_signals(every_case):
    """The cases that take samples, and the items of the others."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        codes = {case: random_code(*case)[0] for case in every_case}
    others = {item for code in codes.values() if code.stream is None for item in code.tally.copies}
    return [case for case, code in codes.items() if code.stream is not None], others


def of_modes(every_case):
    """The detectors and a sample of the tables that have a flag, and all items but theirs."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        others = [case for case in every_case if case[2] in (None, FOREST)][::5]
        codes = {case: random_code(*case)[0] for case in others}
    flagged = [case for case, code in codes.items() if code.stream is None and "N_MODES" in code.source]
    kept = {item for item in prices() if not _OF_MODES.search(item) or "float32" in item or "float64" in item}
    return [case for case in every_case if case[2] == DETECTOR] + flagged, kept


if __name__ == "__main__":
    table = dict(prices())  # no case has a clip, whose few items of its own stay as they are
    for is_fixed in (True, False):
        chosen, kept = cases(is_fixed), ()
        for option, choose in (("--signals", of_signals), ("--modes", of_modes)):
            chosen, kept = choose(chosen) if option in sys.argv else (chosen, kept)
        if "--signals" not in sys.argv:
            table |= why_prices([case for case in chosen if case[2] == DETECTOR and not case[3]][:60])
        table |= fitted_prices(*zip(*map(sample, chosen), strict=True), kept)
    with open(ROOT / "exporters/c/costs.csv", "w", newline="") as file:
        lines = [["item", *Price._fields], *([item, *table[item]] for item in sorted(table))]
        csv.writer(file, lineterminator="\n").writerows(lines)
