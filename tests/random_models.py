"""Rule bases of random shapes and numbers, which no training has made tame."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tsk_edge.formulas.aggregations import GeometricMean, Product, Yager, yager_lambda
from tsk_edge.formulas.links import Rescale, Softmax
from tsk_edge.formulas.memberships import CompositeExponential, Gaussian, Ramp, Sigmoid
from tsk_edge.registry import DETECTOR
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, RuleBase, Target, Targets
from tsk_edge.rulebase.antecedents import NO_CONDITION
from tsk_edge.rulebase.familiarity import NOVELTY_REACH, Familiarity
from tsk_edge.rulebase.front_end.windows import STATISTICS
from tsk_edge.rulebase.outputs import Threshold
from tsk_edge.rulebase.outputs.anomaly import Anomalies
from tsk_edge.rulebase.outputs.intervals import Intervals
from tsk_edge.rulebase.profile import Profile
from tsk_edge.rulebase.whitening import Directions, Links
from tsk_edge.runtimes.probes import raw_rows
from tsk_edge.signals import Lags, Windows


def write(code):
    Path("model.c").write_text(code.source)
    Path("model.h").write_text(code.header)
    return code


def _random_windows(rng):
    length = int(rng.choice([2, 5, 32, 50, 64, 128, 256, 300]))
    too_short = {"mel": length < 32, "envelope": length < 128}
    names = [name for name in rng.permutation(STATISTICS).tolist() if not too_short.get(name)]
    segment = 128 if length > 128 and rng.random() < 0.4 else None
    bands = ["octaves", 4, [3, 3.1 + 50 / (segment or length)]][rng.integers(3)] if length >= 32 else None
    hop, n_statistics = int(rng.integers(1, 99)), rng.choice([1, 1, 2, 4, 8, len(STATISTICS)])
    if length >= 32 and rng.random() < 0.15:
        of_frames = ["mel"] if length >= 256 else ["mean", "level", "step"][: rng.integers(1, 4)]
        return Windows(length, hop, 50, of_frames, slices=int(rng.integers(2, 7)))
    return Windows(length, hop, 50, names[:n_statistics], bands, segment=segment)


def _front_end(rng, kind):
    cutter = Lags(int(rng.integers(1, 20))) if kind == "lags" else _random_windows(rng)
    length = cutter.framing().length
    shape = length, 2 if length > 64 else int(rng.integers(2, 5))
    windows = rng.standard_normal((30, *shape)) * rng.uniform(0.3, 3, (30, 1, shape[1])) + rng.normal(0, 3, shape[1])
    front_end = cutter.fit(windows).front_end_
    markers = (-9.5,) if rng.random() < 0.2 else ()
    return replace(front_end, channels=replace(front_end.channels, markers=markers)), cutter.transform(windows)


def _table_inputs(rng):
    n_columns = int(rng.choice([1, 3, 8, 24, 140]))
    X = (rng.random((30, n_columns)) + rng.uniform(-3, 3, n_columns)) * 10 ** rng.uniform(-4, 6, n_columns)
    inputs = Inputs.fit(X)
    if rng.random() < 0.6:
        return inputs
    inputs = replace(inputs, markers=(-200.0,) * int(rng.integers(2)), fill=X[0] if rng.random() < 0.5 else None)
    if rng.random() < 0.5:
        inputs = replace(inputs, clip_low=inputs.low, clip_high=inputs.high)
    if n_columns < 3 or rng.random() < 0.5:
        return inputs
    arrays = {name: getattr(inputs, name) for name in ("low", "high", "clip_low", "clip_high", "fill")}
    arrays = {name: np.append(v[:-2], [name.endswith("high")] * 2) for name, v in arrays.items() if v is not None}
    columns, levels = np.arange(n_columns).clip(max=n_columns - 2), np.append([-1] * (n_columns - 2), [0, 1])
    categories = {n_columns - 2: {0: "no", 1: "yes"}}
    return replace(inputs, n_columns=n_columns - 1, columns=columns, levels=levels, categories=categories, **arrays)


def _leaves(rng, n_rules, n_features, sizes):
    rules = [[]]
    while len(rules) < n_rules:
        parent, feature = rules[rng.integers(len(rules))], rng.integers(n_features)
        centre, spread = rng.random(), sizes()
        rules.append([*parent, (feature, centre, spread)])
        parent.append((feature, centre, -spread))
    return rules


def _thresholds(membership, rules):
    depth = max(1, *map(len, rules))
    features, centres, spreads = np.array([rule + [(0, NO_CONDITION, 1)] * (depth - len(rule)) for rule in rules]).T
    return Antecedents.of(membership, Product(), features.T.astype(int), centres.T, spreads.T)


def _tree(rng, n_rules, n_features, sizes):
    """Of sigmoids, as older files have it."""
    return _thresholds(Sigmoid(), _leaves(rng, n_rules, n_features, lambda: 0.1 * sizes()))


def random_forest(rng, n_rules, n_features, sizes):
    rules = []
    while len(rules) < n_rules:
        rules += _leaves(rng, rng.integers(n_rules - len(rules)) + 1, n_features, lambda: 0.4 * sizes())
    return _thresholds(Ramp(), rules)


def _short_terms(rng, weights):
    """Rules x outputs x terms, with padding: all terms, some for each rule, none, or all for the first rule alone."""
    n_rules, _, n_terms = weights.shape
    counts = [
        [n_terms] * n_rules,
        rng.integers(n_terms + 1, size=n_rules),
        [0] * n_rules,
        [n_terms] + [0] * (n_rules - 1),
    ]
    return weights * (np.arange(n_terms) < np.reshape(counts[rng.choice(4, p=[0.5, 0.25, 0.1, 0.15])], (-1, 1, 1)))


def _bells(rng, family, n_rules, n_features, sizes):
    features = np.arange(n_features)[None]
    if family == "mhtsk":
        features, n_rules = rng.integers(n_features, size=(n_rules, 3)), n_rules * int(rng.integers(1, 4))
    shape, k = (n_rules, features.shape[1]), float(rng.choice([1.5, 10]))
    formulas = {
        "ayatsk": (CompositeExponential(k), Yager(yager_lambda(n_features, 1 / k))),
        "mhtsk": (Gaussian(), Product()),
        "htsk": (Gaussian(), GeometricMean()),
    }[family]
    spreads = sizes() if rng.random() < 0.3 else sizes(shape)
    counts = rng.integers(1, rng.choice([2, 4]), n_rules)
    return replace(Antecedents.of(*formulas, features, rng.random(shape), spreads), counts=counts)


def _outputs(rng):
    if rng.random() < 0.6:
        threshold = Threshold(1, 0.3) if rng.random() < 0.3 else None
        return Classes(np.arange(rng.choice([2, 2, 3, 7])), Softmax(float(rng.uniform(0.3, 2))), threshold)
    intervals = Intervals.from_errors(rng.standard_normal(200))
    targets = [Target(Rescale(float(rng.normal(0, 9)), float(rng.uniform(5, 500))), intervals) for _ in "abc"]
    return targets[0] if rng.random() < 0.7 else Targets(("a", "b", "c"), tuple(targets))


def random_rule_base(seed, wild=False, family=None, kind=None):
    """A wild one has weights and spreads from a millionth to a million."""
    rng = np.random.default_rng(seed)

    def sizes(shape=None):
        return 10 ** (rng.uniform(-4.5, 6, shape) if wild else rng.uniform(-0.7, 0, shape))

    family = family or str(rng.choice(["sparse", "sparse", "sigmoids", "ayatsk", "mhtsk", "htsk"]))
    kind = kind or rng.choice(["table", "table", "windows", "windows", "lags"])
    front_end, columns = (None, None) if kind == "table" else _front_end(rng, kind)
    inputs = _table_inputs(rng) if columns is None else Inputs.fit(columns)
    n_rules, n_features, outputs = int(rng.choice([1, 2, 3, 8, 20])), inputs.n_features, _outputs(rng)
    if family in ("sparse", "sigmoids"):
        grow = random_forest if family == "sparse" else _tree
        inputs, antecedents = replace(inputs, reach=0.5), grow(rng, n_rules, n_features, sizes)
        features = rng.integers(n_features, size=(n_rules, rng.integers(1, 6)))
        features = features if rng.random() < 0.5 else np.arange(n_features)[None]
    else:
        antecedents = _bells(rng, family, min(n_rules, 8), n_features, sizes)
        features = antecedents.features
    shape = antecedents.n_rules, outputs.size, features.shape[1] + 1
    weights = rng.standard_normal(shape) * sizes(shape)
    weights[:, 0] *= outputs.size != 2 or rng.random() < 0.3
    terms = _short_terms(rng, weights[..., 1:]) if family == "sparse" else weights[..., 1:]
    consequents, card = Consequents(features, terms, weights[..., 0]), Card(family.replace("sigmoids", "sparse"))
    rule_base = RuleBase(inputs, antecedents, consequents, outputs, card, front_end=front_end)
    return rule_base if rng.random() < 0.15 else _with_summary(rule_base, rng, sizes)


def _with_summary(rule_base, rng, sizes):
    judged, outputs = rule_base.features_that_count[:: rng.integers(1, 3)][:24], rule_base.outputs
    if not len(judged):
        return rule_base
    shape, limit = (outputs.size + rng.choice([0, 0, 3]), len(judged)), 2 * len(judged) ** 0.5
    if rng.random() < 0.25:
        directions = np.linalg.qr(rng.standard_normal((len(judged), rng.integers(1, 4))))[0].T
        scales = (3 / sizes(len(judged))).clip(max=1e4)
        whitening = Directions(rng.uniform(0.3, 0.7, len(judged)), scales, 0.7 * directions)
        centres, spreads = rng.standard_normal(shape), np.array([[limit]])
    else:
        whitening = random_links(rng, len(judged))
        centres, spreads = whitening.residuals(rng.uniform(0.3, 0.7, shape)), (limit * sizes(shape) / 3).clip(2e-3)
    summary = Familiarity(judged, whitening, centres, spreads, np.zeros(1), 0.3)
    return replace(rule_base, familiarity=summary.narrowed(np.float16))


def random_links(rng, n_features):
    places = np.arange(n_features)[:, None]
    leaders = (rng.random((n_features, rng.integers(1, 4))) * places).astype(int)
    return Links(leaders, rng.uniform(-1, 1, leaders.shape) * (places > 0) * (rng.random() < 0.85))


def random_detector(seed, wild=False, kind=None):
    """A wild one has spreads from a thousandth of a range to 30 ranges."""
    rng = np.random.default_rng(seed)
    kind = kind or rng.choice(["table", "table", "table", "table", "windows", "lags"])
    front_end, columns = (None, None) if kind == "table" else _front_end(rng, kind)
    inputs = _table_inputs(rng) if columns is None else Inputs.fit(columns)
    judged = np.flatnonzero(inputs.scale > 0)[:: rng.choice([1, 1, 2])][: rng.choice([12, 40, 140])]
    shape, links = (rng.choice([1, 2, 3, 6, 12]), len(judged)), random_links(rng, len(judged))
    sizes = rng.uniform(*((-3, 1.5) if wild else (rng.choice([-2.2, -1, -1]), 0.3)), shape[1])
    spreads = 10 ** (sizes + rng.uniform(-0.2, 0.2, shape))
    centres = links.residuals(rng.uniform(0.2, 0.8, shape))
    floors = rng.uniform(0, 0.6, shape[0]) * (rng.random() < 0.8)
    modes, n_last = Familiarity(judged, links, centres, spreads, floors).narrowed(np.float32), int(rng.integers(1, 33))
    outputs = Anomalies(0.01, (int(rng.integers(1, n_last + 1)), n_last))
    detector = RuleBase.detector(replace(inputs, reach=NOVELTY_REACH), modes, outputs, Card(DETECTOR))
    return replace(detector, front_end=front_end)


def rows_in_modes(detector, n_rows, scores=0.6, seed=0):
    """Of a table, each with about that score in one mode."""
    modes, rng = detector.modes, np.random.default_rng(seed)
    chosen, z = np.arange(n_rows) % modes.n_modes, np.full((n_rows, detector.inputs.n_features), 0.5)
    distances = scores * rng.standard_normal((n_rows, len(modes.features))) / np.sqrt(len(modes.features))
    spreads = np.broadcast_to(modes.spreads, modes.centres.shape)[chosen]
    z[:, modes.features] = modes.whitening.features(modes.centres[chosen] + distances * spreads)
    return raw_rows(detector.inputs, z)


def like_trained(seed):
    """A forest on a table, of the shapes that training gives: wide ramps, a profile, and flags for blanks."""
    rng = np.random.default_rng(seed)
    rule_base = random_rule_base(seed, family="sparse", kind="table")
    inputs, outputs = rule_base.inputs, rule_base.outputs
    if rng.random() < 0.75:
        n_columns = int(rng.choice([2, 5, 10, 20, 40, 100]))
        inputs = Inputs.fit((rng.random((30, n_columns)) + rng.uniform(-1, rng.choice([1, 1, 9]), n_columns)) * 70)
        inputs = replace(with_blank_flag(inputs) if rng.random() < 0.15 else inputs, reach=0.5)
    n_rules, n_features, width = int(rng.choice([1, 2, 4, 8, 8, 16, 32, 64])), inputs.n_features, rng.uniform(0.3, 3)
    sharpest = rng.choice([-1, -1, -1, -2.2, -4])
    antecedents = random_forest(rng, n_rules, n_features, lambda: width * 10 ** rng.uniform(sharpest, 0))
    has_linear_part = seed % 4 == 0 and n_rules > 4
    if has_linear_part:
        leaves = [leaf for _ in range(n_rules // 4 - 1) for leaf in _leaves(rng, 4, n_features, lambda: width / 9)]
        antecedents = _thresholds(Ramp(), [[], *leaves, *_leaves(rng, 3, n_features, lambda: width)])
    each = np.array([rng.permutation(n_features) for _ in range(n_rules)])[:, : rng.integers(1, 9)]
    features = each if rng.random() < 0.6 else np.arange(n_features)[None]
    deviations = 10 ** rng.uniform(rng.choice([-0.9, -2]), -0.6, n_features)
    weights = rng.standard_normal((n_rules, outputs.size, features.shape[1])) / (9 * deviations[features][:, None])
    weights *= 10 ** rng.uniform(rng.choice([-1, 0]), 0, (n_rules, 1, 1))
    weights = weights * (np.arange(n_rules) == 0)[:, None, None] if has_linear_part else _short_terms(rng, weights)
    consequents = Consequents(features, weights, rng.standard_normal((n_rules, outputs.size)))
    firing = np.full(n_rules, 1 / n_rules)
    profile = Profile(rng.uniform(0.2, 0.7, n_features), deviations, firing, firing, 0.5)
    rule_base = RuleBase(inputs, antecedents, consequents, outputs, Card("sparse"), profile)
    return (
        _with_summary(rule_base, rng, lambda shape: 10 ** rng.uniform(-0.7, 0, shape))
        if rng.random() < 0.7
        else rule_base
    )


def with_blank_flag(inputs):
    """One more feature, which is 1 where the first column is missing."""
    inputs = inputs.with_features(np.append(np.arange(inputs.n_features), 0))
    low, high, far = np.append(inputs.low[:-1], 0), np.append(inputs.high[:-1], 1), np.full(inputs.n_columns, 1e30)
    clips = {"clip_low": np.append(-far, 0), "clip_high": np.append(far, 0)}
    return replace(inputs, low=low, high=high, fill=np.append((low + high)[:-1] / 2, 1), **clips)


def at_its_slowest(rule_base):
    """Every rule fires, every class has a share, and only the last feature tells a row from the modes."""
    antecedents, summary = rule_base.antecedents, rule_base.familiarity
    spreads = np.copysign(np.abs(antecedents.spreads) + 30, antecedents.spreads)
    rule_base = replace(rule_base, antecedents=replace(antecedents, spreads=spreads))
    if rule_base.outputs.classes:
        rule_base = replace(rule_base, outputs=replace(rule_base.outputs, link=Softmax(1000.0)))
    if summary is None:
        return rule_base
    whitening, centres = summary.whitening, np.zeros(summary.centres.shape)
    if isinstance(whitening, Directions):
        whitening, spreads, centres[:, -1] = replace(whitening, scales=whitening.scales / 100), np.array([[60.0]]), 120
    else:
        spreads, centres = np.random.default_rng(0).uniform([[[20]], [[0]]], [[[30]], [[0.1]]], (2, *centres.shape))
        spreads[:, -1], centres[:, -1] = 0.1, 3.5
    return replace(rule_base, familiarity=replace(summary, whitening=whitening, centres=centres, spreads=spreads))


def one_statistic(name, length):
    """One rule that answers with a statistic of the second channel, and windows."""
    rng = np.random.default_rng(length)
    noise = rng.standard_normal((40, length, 2))
    drift = rng.standard_normal((40, 1, 2)) * np.linspace(0, 2, length)[:, None]
    X = (3 + (noise + drift) * rng.uniform(0.05, 1, (40, 1, 2))).round(3)
    windows = Windows(length, rate=length, statistics=[name]).fit(X)
    inputs = Inputs.fit(windows.transform(X))
    read = np.array([[inputs.n_features - 1]])
    antecedents = Antecedents.of(Gaussian(), Product(), read, np.zeros((1, 1)), 1.0)
    consequents = Consequents(read, np.ones((1, 1, 1)), np.zeros((1, 1)))
    target = Target(Rescale(float(inputs.low[-1]), float(inputs.high[-1] - inputs.low[-1])))
    return RuleBase(inputs, antecedents, consequents, target, Card("tsk"), front_end=windows.front_end_), X


def reading_all(front_end, X):
    """One rule that adds up every feature of these windows."""
    inputs = Inputs.fit(front_end.transform(X))
    weights = np.linspace(0.1, 1, inputs.n_features)[None, None]
    consequents = Consequents(np.arange(inputs.n_features)[None], weights, np.zeros((1, 1)))
    target = Target(Rescale(0.0, 1.0))
    return RuleBase(inputs, Antecedents.always(0), consequents, target, Card("sparse"), front_end=front_end)


def random_front_end(seed, longest):
    """As training leaves one: a few or many of a preset's features, on a window of a usual size. And its windows."""
    rng = np.random.default_rng(seed)
    length = int(rng.choice([size for size in (32, 64, 100, 128, 256, 400, 512, 1024) if size <= longest]))
    presets = ["motion", "vibration", "power", "gesture", *(["mel", "sound"] if length >= 256 else [])]
    statistics, n_channels = str(rng.choice(presets)), int(rng.integers(1, 1 + min(6, longest // length)))
    options = {"segment": 128} if length > 256 and rng.random() < 0.25 else {}
    if statistics == "power":
        segment = options.get("segment", length)
        options["bands"] = [min(length // 8, segment * 2 // 5), "even", [1000, 1001 + 8000 / segment]][seed % 3]
    windows = Windows(length, length if rng.random() < 0.2 else None, 8000, statistics, **options)
    X = rng.standard_normal((12, length, n_channels)) * rng.uniform(100, 3000, (12, 1, n_channels))
    X = (X + np.roll(X, 1, axis=1)).round()
    front_end = windows.fit(X).front_end_
    kept = rng.permutation(front_end.n_outputs)[: rng.choice([1, 3, 10, 30, 100])]
    return reading_all(front_end.select(np.sort(kept)), X), X
