"""Makes the rows of a new unit familiar, for `adapt` and `partial_fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array, row_chunks
from tsk_edge.rulebase.familiarity import NO_LIMIT, Familiarity, anonymous_mean
from tsk_edge.rulebase.observing import Habits, Observer, false_alarms_of
from tsk_edge.rulebase.profile import Profile

if TYPE_CHECKING:
    from tsk_edge.rulebase.rule_base import RuleBase

_MOST_ROWS = 20_000
_OLDEST_KEPT, _MOST_MODES = 40, 64  # beyond, those that were learnt first make way
_NEW_UNIT = 0.25  # of its rows are unfamiliar


def observed(modes: Familiarity, z: Array, n_rows: int, false_alarms: float, n_slots: int) -> Familiarity | None:
    """The modes that an observer finds in these scaled rows, where they are not rare among `n_rows`."""
    habits, residuals = Habits.of(modes), modes.residuals(z)
    observer = Observer(replace(habits, n_slots=min(habits.n_slots, n_slots)))
    for row in residuals:
        observer.observe(row)
    if not (is_kept := ~observer.is_rare(n_rows)).any():
        return None
    spreads = observer.spreads[is_kept] * np.where(habits.least_spreads < NO_LIMIT, observer.limit(false_alarms), 1)
    found = replace(modes, centres=observer.centres[is_kept], spreads=spreads, floors=np.zeros(1))
    nearest, centres = found.squares_of_residuals(residuals).argmin(axis=1), found.centres.copy()
    for mode, grid in enumerate(spreads / habits.width):
        centres[mode] = anonymous_mean(residuals[nearest == mode], grid, centres[mode])
    return replace(found, centres=centres).narrowed(modes.centres.dtype.type)


def _with_wider_ranges(rule_base: RuleBase, z: Array) -> Familiarity:
    """As far as the rules still follow the features."""
    modes = rule_base.modes
    needed = 1.1 * float(np.quantile(rule_base.furthest_outside(z), 0.98, method="lower"))
    if modes.range_limit is None:
        return modes
    return replace(modes, range_limit=max(modes.range_limit, min(needed, rule_base.inputs.reach)))


def _pooled(profile: Profile | None, n_old: int, modes: Familiarity, z: Array) -> Profile:
    """A detector's, of `n_old` earlier rows and these."""
    means, squares = z.mean(axis=0), np.square(z).mean(axis=0)
    firing = np.bincount(modes.squares(z).argmin(axis=1), minlength=modes.n_modes) / len(z)
    if profile is None:
        return Profile(means, z.std(axis=0), firing, np.ones(modes.n_modes), nonlinearity=1.0)
    old = n_old / (n_old + len(z))
    old_means, old_deviations = profile.feature_means.astype(float), profile.feature_deviations.astype(float)
    means, squares = means + old * (old_means - means), squares + old * (old_means**2 + old_deviations**2 - squares)
    if profile.mean_firing is not None and len(profile.mean_firing) <= modes.n_modes:
        firing += old * (np.pad(profile.mean_firing, (0, modes.n_modes - len(profile.mean_firing))) - firing)
    means, deviations = np.clip([means, np.sqrt((squares - means**2).clip(0))], -6e4, 6e4)
    statistics = {"feature_means": means, "feature_deviations": deviations, "mean_firing": firing}
    return replace(profile, **statistics, peak_firing=np.ones(modes.n_modes), nonlinearity=1.0, answers=None)


def renewed(rule_base: RuleBase, X: Array, forget: bool = False, can_widen: bool = True) -> RuleBase:
    """With modes for the states among these raw rows that it does not know or, with `forget`, for all and no others.

    A budget leaves no room for more. Such a model forgets if these are a new unit's rows, and else keeps its modes.
    """
    if rule_base.familiarity is None:
        return rule_base
    X, card = X[:: 1 + len(X) // _MOST_ROWS], rule_base.card
    z = np.concatenate([rule_base.unclipped(X[rows]) for rows in row_chunks(len(X), rule_base.row_size)])
    modes = _with_wider_ranges(rule_base, z) if can_widen else rule_base.modes
    z = z[~rule_base.is_void(X) & (rule_base.furthest_outside(z) <= (modes.range_limit or np.inf))]
    is_new, has_budget = modes.novelty(z) > 1, bool(card.max_flash or card.max_instructions or card.max_ram)
    replaces = forget or (has_budget and is_new.sum() > _NEW_UNIT * len(X))
    found, false_alarms = None, false_alarms_of(rule_base.outputs)
    if replaces or not has_budget:
        n_slots = modes.n_modes if has_budget else _MOST_MODES
        found = observed(modes, z if replaces else z[is_new], len(z), false_alarms, n_slots)
    require(found or not forget, "there are too few rows that are alike, to learn what is normal from them alone")
    if found is not None:
        modes = modes.joined(found)
        newest = np.arange(modes.n_modes)[-found.n_modes if replaces else _OLDEST_KEPT - _MOST_MODES :]
        modes = modes.pick(newest if replaces else np.union1d(np.arange(modes.n_modes)[:_OLDEST_KEPT], newest))
    if not rule_base.is_detector or found is None:
        return replace(rule_base, familiarity=modes)
    n_old = 0 if replaces else card.training_rows or len(z)
    card = replace(card, training_rows=n_old + len(z), validation=None, quality=None, data_fingerprint=None)
    return replace(rule_base, familiarity=modes, card=card, profile=_pooled(rule_base.profile, n_old, modes, z))
