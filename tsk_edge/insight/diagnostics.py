"""Where a model is less of a rule system than it looks. The tests check that each advice helps."""

from tsk_edge.registry import FAMILIES
from tsk_edge.rulebase import RuleBase
from tsk_edge.wording import counted

IN_EFFECT_LINEAR = 0.2  # of the scores' deviation: a linear model then has 96% of their variance
NEVER_FIRES = 0.01  # of an even share


def diagnose(rule_base: RuleBase) -> dict[str, str]:
    """Findings by kind, for a rule base whose coinciding rules are merged."""
    findings, family = {}, FAMILIES[rule_base.card.family]
    counts = rule_base.antecedents.counts
    if counts.sum() > rule_base.n_rules:
        findings["coinciding_rules"] = (
            f"Only {rule_base.n_rules:,} of {counts.sum():,} rules are distinct: the others' centres lie on the same "
            f"points. They are shown and exported merged. To keep them apart, try {family.to_separate_rules}."
        )
    # A model that chose its own size was validated as it is, and has no setting to advise.
    if rule_base.profile is None or family.chooses_its_size:
        return findings
    if idle := int((rule_base.profile.peak_firing < NEVER_FIRES / rule_base.n_rules).sum()):
        findings["idle_rules"] = (
            f"{counted(idle, 'rule')} of {rule_base.n_rules:,} never fired on the training rows, so training says "
            f"little about them. Try {family.to_widen_sets}."
        )
    if rule_base.profile.nonlinearity < IN_EFFECT_LINEAR:
        advice = family.to_specialise_rules if counts.sum() > 1 else "a larger n_mfs"
        findings["in_effect_linear"] = (
            f"The model is in effect linear: with every rule's share fixed at its mean, the scores would move by "
            f"{rule_base.profile.nonlinearity:.1%} of their spread. Read the THEN parts, not the IF parts. "
            f"For rules that specialise, try {advice}; accuracy need not rise."
        )
    return findings
