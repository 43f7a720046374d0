"""The one place where a fast step takes the place of plain ones. benchmarks/fast_paths.py shows what each gains."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tsk_edge.exporters.program import Program
from tsk_edge.formulas.aggregations import Product, Yager
from tsk_edge.formulas.memberships import CompositeExponential, Gaussian, Sigmoid
from tsk_edge.rulebase import RuleBase, heads
from tsk_edge.rulebase.antecedents import NO_CONDITION

_MOST_CELLS = 1 << 22  # in a matrix that a tree's lists of features are spread out into
_MANY_SETS, _MANY_TERMS = 1000, 64


class FastPath(NamedTuple):
    kind: str
    replaces: tuple[str, ...]
    applies: Callable[[RuleBase], bool]


def is_sigmoid_tree(rule_base: RuleBase) -> bool:
    """Sigmoids under the product, as older files of the sparse model have them. Some rule then fits any row."""
    antecedents = rule_base.antecedents
    formulas = antecedents.membership, antecedents.aggregation
    return formulas == (Sigmoid(), Product()) and antecedents.counts.max() == 1


def is_forest(rule_base: RuleBase) -> bool:
    """Whole trees of ramps, as in the sparse model. A feature must stop short of where a padding condition fails."""
    has_trees = rule_base.antecedents.forest is not None and not rule_base.is_detector
    return has_trees and rule_base.inputs.reach < -NO_CONDITION / 2


def _has_only_roots(rule_base: RuleBase) -> bool:
    """Every rule then fires fully."""
    return rule_base.n_rules == 1 or (is_forest(rule_base) and not rule_base.antecedents.is_condition.any())


def _is_small_forest(rule_base: RuleBase) -> bool:
    widest = max(rule_base.inputs.n_features, 2 * rule_base.n_rules)
    n_cells = rule_base.n_rules * max(rule_base.rule_size, rule_base.outputs.size) * widest
    return is_forest(rule_base) and n_cells <= _MOST_CELLS


def _has_gaussian_heads(rule_base: RuleBase) -> bool:
    """As in MHTSK: rules read some of the features, the same in their conditions and their terms."""
    antecedents = rule_base.antecedents
    return (
        (antecedents.membership, antecedents.aggregation) == (Gaussian(), Product())
        and antecedents.features.tolist() == rule_base.consequents.features.tolist()
        and not heads.reads_all(antecedents.features, rule_base.inputs.n_features)
    )


def _is_yager(rule_base: RuleBase) -> bool:
    """As in AYATSK."""
    antecedents = rule_base.antecedents
    return (
        isinstance(antecedents.membership, CompositeExponential)
        and isinstance(antecedents.aggregation, Yager)
        and heads.reads_all(antecedents.features, rule_base.inputs.n_features)
    )


def _is_wide_yager(rule_base: RuleBase) -> bool:
    """With an exponent whose curve straight lines can follow, and whose powers float32 can hold."""
    aggregation = rule_base.antecedents.aggregation
    is_smooth = isinstance(aggregation, Yager) and 2 <= aggregation.lambda_ <= 14
    return is_smooth and _is_yager(rule_base) and rule_base.antecedents.centres.size >= _MANY_SETS


def _has_dense_terms(rule_base: RuleBase) -> bool:
    n_features = rule_base.inputs.n_features
    is_dense = heads.reads_all(rule_base.consequents.features, n_features) and n_features >= _MANY_TERMS
    return is_dense and not rule_base.antecedents.can_be_idle


FAST_PATHS = [
    FastPath("score_heads", ("fire_rules", "mix_scores"), _has_gaussian_heads),
    FastPath("score_forest", ("fire_rules", "mix_scores"), _is_small_forest),
    FastPath("fire_fully", ("fire_rules",), _has_only_roots),
    FastPath("fire_forest", ("fire_rules",), is_forest),
    FastPath("mix_forest", ("mix_scores",), is_forest),  # a target needs both, as the first reorders the rules
    FastPath("fire_sigmoids", ("fire_rules",), is_sigmoid_tree),
    FastPath("look_up_yager", ("fire_rules",), _is_wide_yager),
    FastPath("fire_yager", ("fire_rules",), _is_yager),
    FastPath("mix_dense_scores", ("mix_scores",), _has_dense_terms),
]


def with_fast_paths(program: Program, kinds: Collection[str]) -> Program:
    """Those that apply, among the kinds of step that a target can do."""
    for path in FAST_PATHS:
        if path.kind in kinds and path.applies(program.rule_base):
            program = program.fused(path.replaces, path.kind)
    return program
