"""Rules that someone has appended to whole trees, to add something where their conditions hold."""

from collections.abc import Sequence

from tsk_edge.rule_text.raw_units import Scales, as_trees, path_of
from tsk_edge.rulebase.premises import Operators, Premise

_MOST = 20  # more are no corrections, but a model of another kind


def completed(premises: Sequence[Premise], operators: Operators, scales: Scales) -> list[tuple[Premise, int | None]]:
    """Each correction becomes a tree, whose other leaves add nothing. The model then keeps the fast code of trees.

    Gives each rule with its place among the given ones, or None for such a leaf.
    """
    given: list[tuple[Premise, int | None]] = [(premise, rule) for rule, premise in enumerate(premises)]
    paths = [path_of(premise, operators) for premise in premises]
    if not operators.is_sum or None in paths:
        return given
    n_whole, covered = 0, 0.0
    for rule, path in enumerate(paths):
        covered += 0.5 ** len(path or ())
        if covered == 1:
            leaves = list(map(scales.scaled_premise, premises[n_whole : rule + 1]))
            if as_trees(leaves, operators) is None:
                break
            n_whole, covered = rule + 1, 0.0
    if not n_whole or len(premises) - n_whole > _MOST:
        return given
    rules = given[:n_whole]
    for rule in range(n_whole, len(premises)):
        path = paths[rule] or ()
        rules.append((Premise(path), rule))
        rules += [(Premise((*path[:depth], path[depth].mirrored())), None) for depth in range(len(path))]
    return rules
