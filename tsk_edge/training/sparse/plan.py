"""The shape of a model, and the limits on its size."""

from typing import NamedTuple

_RULE_COUNTS = (1, 2, 4, 7, 12, 21, 38, 70)
_GROWTH = 1.8  # beyond those


class Plan(NamedTuple):
    features: int
    rules: int
    conditions: int
    terms: int
    is_sum: bool = False  # of several trees
    has_plain_leaves: bool = False  # only the first rule, which then has no conditions, has terms
    has_plain_trees: bool = False  # only the leaves of the first tree have terms

    @property
    def has_leaf_terms(self) -> bool:
        return self.terms > 0 and not self.has_plain_leaves

    @property
    def has_linear_rule(self) -> bool:
        return self.terms > 0 and self.has_plain_leaves

    def with_features(self, n_features: int) -> "Plan":
        return self._replace(features=n_features, terms=min(self.terms, n_features))

    @property
    def rule_counts(self) -> list[int]:
        """The size after each stage of growth. A stage can at most double the rules, and a new tree has two."""
        most = self.rules if self.is_sum else min(self.rules, 2 ** min(self.conditions, 20))
        counts = [count for count in _RULE_COUNTS if count < 0.85 * most]
        while counts and counts[-1] * 2 < most:
            counts.append(round(counts[-1] * _GROWTH))
        return [count for count in [*counts, most] if count != 2 or not self.has_linear_rule]
