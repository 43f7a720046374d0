"""Where a model is less of a rule system than it looks. tests/test_diagnostics.py checks that each advice helps."""

from tsk_edge.rulebase import Heads, RuleBase
from tsk_edge.wording import counted

IN_EFFECT_LINEAR = 0.2  # of the scores' deviation: a linear model then has 96% of their variance
NEVER_FIRES = 0.01  # of an even share


def diagnose(model: RuleBase) -> dict[str, str]:
    """Findings by kind, for a rule base whose coinciding rules are merged."""
    findings, heads = {}, isinstance(model.antecedents, Heads)
    counts = model.antecedents.counts
    if counts.sum() > model.n_rules:
        advice = "fcm_m=1.1" if heads else "mf_init='kmeans'"
        findings["coinciding_rules"] = (
            f"Only {model.n_rules:,} of {counts.sum():,} rules are distinct: clustering put their centres on one "
            f"point. They are shown and exported merged. To keep them apart, try {advice}."
        )
    if model.profile is None:
        return findings
    if idle := int((model.profile.peak_firing < NEVER_FIRES / model.n_rules).sum()):
        findings["idle_rules"] = (
            f"{counted(idle, 'rule')} of {model.n_rules:,} never fired on the training rows, so training says little "
            f"about them. Try a larger {'rule_sigma' if heads else 'sigma_scale'}."
        )
    if model.profile.nonlinearity < IN_EFFECT_LINEAR:
        advice = "try rule_sigma=0.25" if heads else "try mf_init='kmeans' with sigma_scale=0.1"
        advice = advice if counts.sum() > 1 else "try a larger n_mfs"
        findings["in_effect_linear"] = (
            f"The model is in effect linear: with every rule's share fixed at its mean, the scores would move by "
            f"{model.profile.nonlinearity:.1%} of their spread. Read the THEN parts, not the IF parts. "
            f"For rules that specialise, {advice}; accuracy need not rise."
        )
    return findings
