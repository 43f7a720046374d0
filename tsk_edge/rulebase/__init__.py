"""The rule base: everything that a prediction needs, in NumPy alone."""

from tsk_edge.rulebase.antecedents import Antecedents
from tsk_edge.rulebase.card import Card
from tsk_edge.rulebase.consequents import Consequents
from tsk_edge.rulebase.inputs import Inputs
from tsk_edge.rulebase.outputs.classification import Classes
from tsk_edge.rulebase.outputs.regression import Target, Targets
from tsk_edge.rulebase.rule_base import Outputs, RuleBase

__all__ = ["Antecedents", "Card", "Classes", "Consequents", "Inputs", "Outputs", "RuleBase", "Target", "Targets"]
