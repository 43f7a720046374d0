"""Synthetic raw rows, on which exports are held to torch."""

from functools import partial

import numpy as np

from tsk_edge.formulas.logic import Mixed
from tsk_edge.formulas.memberships import Membership, Ramp, Sigmoid
from tsk_edge.rulebase import Antecedents, Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array, clip_array
from tsk_edge.rulebase.front_end import FrontEnd
from tsk_edge.rulebase.logic import N_POINTS, SHAPES, GeneralAntecedents
from tsk_edge.rulebase.whitening import Links

SELF_TEST_ROWS = 8
_BORDER_ROWS, _HALVINGS = 16, 16
_SLOPES: dict[Membership, float] = {Ramp(): 0.5, Sigmoid(): 3.0, Mixed(): 0.5}  # spreads on either side of a centre


def raw_rows(inputs: Inputs, z: Array) -> Array:
    """Rows in raw units whose numeric features scale to `z`, with valid category codes."""
    X = np.zeros((len(z), inputs.n_columns))
    X[:, inputs.sources] = inputs.low + z * (inputs.high - inputs.low)
    for turn, (column, words) in enumerate(sorted(inputs.categories.items())):
        X[:, column] = np.resize(np.roll(list(words), -turn), len(z))
    if inputs.markers:  # a marker at the very end of a range is not a reading
        marked = inputs.is_missing(X[:, inputs.sources])
        X[:, inputs.sources] += marked * np.maximum(1e-3 * (inputs.high - inputs.low), 1e-3)
    return X


def _wiggles(shape: tuple[int, ...], rng: np.random.RandomState) -> Array:
    """Noise of deviation 1 along the second axis: rough in some rows, and smooth in others."""
    noise = rng.standard_normal(shape)
    memory = rng.uniform(0.3, 0.99, (shape[0], *shape[2:]))
    for place in range(1, shape[1]):
        noise[:, place] = memory * noise[:, place - 1] + np.sqrt(1 - memory**2) * noise[:, place]
    return noise


def signal_rows(front_end: FrontEnd, n_rows: int, rng: np.random.RandomState, reach: float = 1.0) -> Array:
    """Windows or spectra within `reach` times the channels' ranges. White noise would be unlike all training rows."""
    shape = (n_rows, *front_end.row_shape)
    each = (n_rows, 1, *shape[2:])  # a level and a size for each spectrum, or for each channel of a window
    least, most = (-4.0, -0.5) if front_end.framing is None else (-1.7, -0.8)
    sizes = 10 ** rng.uniform(least, most, each)
    z = (rng.uniform(0.25, 0.75, each) + sizes * _wiggles(shape, rng)).clip(0, 1)
    return raw_rows(front_end.channels, (0.5 + reach * (z - 0.5)).reshape(-1, shape[-1])).reshape(shape)


def _events(front_end: FrontEnd, n_rows: int, rng: np.random.RandomState) -> Array:
    """Clips of many lengths, which swell and fade."""
    clips, shortest = [], front_end.slices.frame.length
    for first, second in signal_rows(front_end, 2 * n_rows, rng).reshape(n_rows, 2, *front_end.row_shape):
        samples = np.vstack([first, second - second.mean(axis=0) + first.mean(axis=0)])
        samples = samples[: rng.randint(shortest, len(samples) + 1)]
        swell = 0.02 + np.sin(np.linspace(0, rng.uniform(1, 2) * np.pi, len(samples)))[:, None] ** 2
        clips.append(samples.mean(axis=0) + swell * (samples - samples.mean(axis=0)))
    return clip_array(clips)


def _on_borders(antecedents: Antecedents, z: Array, others: Array) -> Array:
    """Rows between these where the strongest rule changes. A product of thousands of memberships makes such borders
    too thin for random rows to meet, and only there does the rounding of its sum show."""
    first = antecedents.firing(z).argmax(axis=1)
    for _ in range(_HALVINGS):
        middle = (z + others) / 2
        is_same = (antecedents.firing(middle).argmax(axis=1) == first)[:, None]
        z, others = np.where(is_same, middle, z), np.where(is_same, others, middle)
    return z


def threshold_rows(rule_base: RuleBase, n_rows: int, rng: np.random.RandomState) -> Array:
    """Each lies within a rule, and on the slope of one of its thresholds. Random rows would miss a sharp threshold."""
    antecedents, z = rule_base.antecedents, rng.random_sample((n_rows, rule_base.inputs.n_features))
    slope, rules = _SLOPES[antecedents.membership], np.arange(n_rows) % antecedents.n_rules
    conditions = [np.flatnonzero(is_condition).tolist() for is_condition in antecedents.is_condition]
    rows, places, distances = [], [], []  # an entry for each condition of each row's rule
    for row, rule in enumerate(rules.tolist()):
        shuffled = conditions[rule].copy()
        rng.shuffle(shuffled)
        on_the_slope = rng.uniform(-slope, slope)
        rows += [row] * len(shuffled)
        places += shuffled
        distances += [on_the_slope if place == shuffled[-1] else slope for place in shuffled]
    each = rules[rows], places
    values = antecedents.centres[each] + np.array(distances) * antecedents.rule_spreads[each]
    z[rows, antecedents.rule_features[each]] = values.clip(0, 1)
    return raw_rows(rule_base.inputs, z)


def _on_corners(antecedents: GeneralAntecedents, z: Array, rng: np.random.RandomState) -> Array:
    """These rows, moved to corners of their features' sets. Real inputs often lie there, and answers may jump."""
    n_points = np.array([N_POINTS[shape] for shape in SHAPES])[antecedents.shapes]
    is_corner = (np.arange(4) < n_points[..., None]) & ~antecedents.is_smooth[..., None]
    is_corner &= (antecedents.points >= 0) & (antecedents.points <= 1)
    z = z.copy()
    for feature in np.unique(antecedents.features):
        if len(corners := antecedents.points[is_corner & (antecedents.rule_features == feature)[..., None]]):
            z[:, feature] = rng.choice(corners, len(z))
    return z


def _around_modes(rule_base: RuleBase, n_rows: int, rng: np.random.RandomState) -> Array:
    """A detector's raw rows, with scores on both sides of its limit. Random ones would all be far above it."""
    modes, z = rule_base.modes, np.full((n_rows, rule_base.inputs.n_features), 0.5)
    assert isinstance(modes.whitening, Links)
    chosen, shape = np.arange(n_rows) % modes.n_modes, (n_rows, len(modes.features))
    distances = rng.uniform(0, 2, (n_rows, 1)) * rng.standard_normal(shape) / np.sqrt(shape[1])
    spreads = np.broadcast_to(modes.spreads, modes.centres.shape)[chosen]
    z[:, modes.features] = modes.whitening.features(modes.centres[chosen] + distances * spreads)
    return raw_rows(rule_base.inputs, z)


def probe_groups(rule_base: RuleBase) -> list[Array]:
    """Raw rows inside the training range, then 2, 10 and a million times outside it."""
    inputs, antecedents, rng = rule_base.inputs, rule_base.antecedents, np.random.RandomState(1)
    n_rows = int(np.clip(2_000_000 // rule_base.cells_per_row, 16, 256))
    if rule_base.front_end is not None:
        signals = partial(signal_rows, rule_base.front_end)
        groups = [signals(2 * n_rows, rng), *(signals(n_rows // 4, rng, reach) for reach in (2, 10, 1e6))]
        return [*groups, _events(rule_base.front_end, n_rows, rng)] if rule_base.takes_clips else groups
    uniform = rng.random_sample((n_rows, inputs.n_features))
    rules = np.arange(n_rows // 2) % rule_base.n_rules
    around_centres = uniform[: len(rules)].copy()
    spread = 10.0 ** rng.uniform(-3, -0.5, (len(rules), 1))
    near = antecedents.centres[rules] + spread * rng.standard_normal((len(rules), antecedents.n_conditions))
    np.put_along_axis(around_centres, antecedents.rule_features[rules], near.clip(0, 1), axis=1)
    inside = raw_rows(inputs, np.vstack([uniform, around_centres, uniform[: n_rows // 4].round()]))
    if inputs.fill is not None:
        holes = inside[: n_rows // 4]
        holes[(rng.random_sample(holes.shape) < 0.3) & inputs.fills_column] = np.nan
        holes[0, inputs.fills_column] = np.nan
        for row, marker in enumerate(inputs.markers, start=n_rows // 4):
            inside[row % len(inside), inputs.sources[inputs.is_numeric & inputs.fills_column[inputs.sources]][::2]] = (
                marker
            )
    # Strongly correlated rows, as spectra are: large weights cancel on them, and leave small scores to be right about.
    means, deviations = (
        (0.5, 0.25)
        if rule_base.profile is None
        else (rule_base.profile.feature_means, rule_base.profile.feature_deviations)
    )
    correlated = raw_rows(inputs, means + deviations * rng.uniform(-1, 1, (n_rows // 2, 1)))
    groups = [inside, correlated]
    if rule_base.is_detector:
        groups.insert(0, _around_modes(rule_base, 2 * n_rows, rng))
    elif antecedents.has_thresholds:
        groups.append(threshold_rows(rule_base, n_rows // 2, rng))
    if isinstance(antecedents, GeneralAntecedents):
        groups.append(raw_rows(inputs, _on_corners(antecedents, uniform[: n_rows // 2], rng)))
    elif len(antecedents.features) == 1 and antecedents.n_rules > 1:  # rules that all read the same, and maybe many
        near = around_centres[:_BORDER_ROWS]
        groups.append(raw_rows(inputs, _on_borders(antecedents, near, np.roll(near, 1, axis=0))))
    return groups + [raw_rows(inputs, reach * (2 * uniform[: n_rows // 4] - 1)) for reach in (2, 10, 1e6)]


def self_test_rows(rule_base: RuleBase) -> Array:
    """Part of the file format: files hold torch's answers to these rows. RandomState's stream never changes."""
    inputs, rng = rule_base.inputs, np.random.RandomState(0)
    if rule_base.front_end is not None:
        return signal_rows(rule_base.front_end, SELF_TEST_ROWS, rng)
    return raw_rows(inputs, rng.random_sample((SELF_TEST_ROWS, inputs.n_features)))
