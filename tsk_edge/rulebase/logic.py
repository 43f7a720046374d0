"""IF parts with any mix of sets, OR, NOT and weights."""

from collections.abc import Sequence

from tsk_edge.errors import TskEdgeError
from tsk_edge.rulebase.antecedents import Antecedents
from tsk_edge.rulebase.premises import Operators, Premise


def general_antecedents(premises: Sequence[Premise], operators: Operators) -> Antecedents:
    """In scaled units and float64."""
    raise TskEdgeError("only the leaves of whole trees of ramps can be rules")


def general_premises(antecedents: Antecedents) -> tuple[list[Premise], Operators] | None:
    """What `general_antecedents` was given. None for any other antecedents."""
    return None
