"""Rules of ramps as the leaves of decision trees.

In each tree the strengths add up to 1. The rules' weighted mean is therefore the mean of the trees' answers, and
needs no division for a row. A walk from each root also finds the few rules that fire, without looking at the others.
"""

from typing import NamedTuple

import numpy as np

from tsk_edge.formulas.ops import TINY
from tsk_edge.rulebase.arrays import Array

DEEPEST = 50  # conditions in a rule
Condition = tuple[int, float, float]  # a feature, a centre and a spread
_Node = dict[Condition, "_Node | int"]  # each side of one split leads to another split, or to a rule


class Forest(NamedTuple):
    """A node is a split's number or, for a leaf, the bitwise complement of its rule's: -1 is rule 0."""

    roots: Array  # the first node of each tree
    features: Array  # of each split, as are the next three
    centres: Array
    widths: Array
    children: Array  # splits x 2: the node below the ramp, and the one above it
    tree_of_rule: Array
    sides: Array  # rules x conditions: places among the flattened `children`, and -1 for no condition

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    def firing(self, z: Array) -> Array:
        """Rows x rules. It is the fast path of `Antecedents.firing`: each ramp once, and no logarithms."""
        memberships = np.empty((self.children.size + 1, len(z)))
        distances = z.T[self.features] - self.centres[:, None]
        distances /= self.widths[:, None]
        np.subtract(0.5, distances, out=memberships[:-1:2])
        np.add(0.5, distances, out=memberships[1::2])
        memberships[-1] = 1
        memberships.clip(TINY, 1, out=memberships)
        firing = memberships[self.sides[:, 0]] / self.n_trees
        for sides in self.sides.T[1:]:
            firing *= memberships[sides]
        return firing.T


def _insert(top: _Node, path: list[Condition], rule: int) -> bool:
    """Whether the rule fits into the tree."""
    node: _Node | int = top
    for depth, (feature, centre, spread) in enumerate(path, start=1):
        if isinstance(node, int) or not node.keys() <= {(feature, centre, spread), (feature, centre, -spread)}:
            return False
        node = node.setdefault((feature, centre, spread), rule if depth == len(path) else {})
    return node == rule


def forest_of(paths: list[list[Condition]]) -> Forest | None:
    """From each rule's conditions, root first. None unless runs of consecutive rules form whole trees."""
    splits: list[Condition] = []
    children: list[list[int]] = []
    sides = np.full((len(paths), max(1, *map(len, paths))), -1)

    def numbered(node: _Node | int, way: tuple[int, ...] = ()) -> int:
        if isinstance(node, int):
            sides[node, : len(way)] = way
            return ~node
        below, above = sorted(node)
        number = len(splits)
        splits.append(above)
        children.append([])
        children[number] = [numbered(node[below], (*way, 2 * number)), numbered(node[above], (*way, 2 * number + 1))]
        return number

    roots: list[int] = []
    top: _Node = {}
    tree_of_rule, covered = [], 0.0
    for rule, path in enumerate(paths):
        if len(path) > DEEPEST or not (_insert(top, path, rule) if path else not top):
            return None
        tree_of_rule.append(len(roots))
        covered += 0.5 ** len(path)  # exact at those depths, and 1 just when no branch is missing
        if covered == 1:
            roots.append(numbered(top if path else rule))
            top, covered = {}, 0.0
    if top:
        return None
    features, centres, widths = np.array(splits).reshape(-1, 3).T
    links = np.array(children, int).reshape(-1, 2)
    return Forest(np.array(roots), features.astype(int), centres, widths, links, np.array(tree_of_rule), sides)
