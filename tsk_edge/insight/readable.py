"""The methods that read a model. Estimators and the predictor both inherit them, and so give the same answers."""

from typing import TYPE_CHECKING, Any

from tsk_edge.errors import needs_extra
from tsk_edge.guards import guarded
from tsk_edge.insight.attribution import Explanation, explain
from tsk_edge.insight.importance import feature_importances
from tsk_edge.insight.rules import Rules
from tsk_edge.insight.short_rules import rules_of
from tsk_edge.insight.summary import Summary
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.raw_rows import checked_raw_rows
from tsk_edge.rulebase.simplify import simplify

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Readable:
    def _fitted_rule_base(self) -> RuleBase:
        raise NotImplementedError

    def _file_bytes(self) -> int | None:
        return None

    def _distinct(self) -> RuleBase:
        """Rules that coincide are always shown as one, as they are exported."""
        return simplify(self._fitted_rule_base())

    def _checked(self, X: Any) -> Array:
        return checked_raw_rows(X, self._fitted_rule_base())

    @guarded
    def summary(self) -> Summary:
        """The model's facts and diagnostics. Print it, or take `.as_data()`."""
        return Summary(self._distinct(), getattr(self, "history_", None), self._file_bytes())

    @guarded
    def rules(self) -> Rules:
        """The IF-THEN rules in the data's own names and units. Print them, or take `.as_data()`."""
        return rules_of(self._distinct())

    @guarded
    def rule_activation(self, X: Any) -> Array:
        """Each rule's share in the answer for each row of `X`: rows x distinct rules."""
        return self._distinct().firing(self._checked(X))

    @guarded
    def novelty(self, X: Any) -> Array:
        """How unlike the training rows each row of `X` is, in the columns that the rules read. The limit is 1."""
        return self._fitted_rule_base().novelty(self._checked(X))

    def unfamiliar(self, X: Any) -> Array:
        """Whether each row of `X` is so unlike the training rows that its answer should not be trusted."""
        return self.novelty(X) > 1

    @guarded
    def explain(self, X: Any, reference: Any = None) -> Explanation:
        """Each column's Shapley contribution to each row's scores, through the IF parts and the THEN parts.

        Parameters
        ----------
        X : table
            The rows to explain, in raw units.
        reference : one row, optional
            What the contributions are measured against. By default, the training mean.
        """
        return explain(self._distinct(), self._checked(X), None if reference is None else self._checked(reference))

    @property
    @guarded
    def feature_importances_(self) -> Array:
        """Each column's share of the permutation importance, as measured on the training rows."""
        return feature_importances(self._distinct())

    @guarded
    def plot(self, kind: str, X: Any = None, y: Any = None, target: str | None = None) -> "Figure":
        """A matplotlib figure. It needs the [inspect] extra.

        Parameters
        ----------
        kind : str
            "memberships", "importance", "effects", "history", "contributions", "activation", "quality" or
            "calibration".
        X : table, optional
            One row for "contributions", and any number for "effects" (optional) and the last three.
        y : array, optional
            The truth for those rows, for the last three.
        target : str, optional
            Which of several targets to draw.
        """
        with needs_extra("inspect"):
            from tsk_edge.insight.plots import plot

        return plot(
            kind, self._distinct(), getattr(self, "history_", None), None if X is None else self._checked(X), y, target
        )
