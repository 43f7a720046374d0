"""The rule base: everything that a prediction needs, in NumPy alone."""

from tsk_edge.rulebase.antecedents import Antecedents, Heads, Yager
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.model import RuleBase
from tsk_edge.rulebase.outputs import Classes, Target

__all__ = ["Antecedents", "Classes", "Heads", "Inputs", "RuleBase", "Target", "Yager"]
