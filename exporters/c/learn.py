"""The numbers of library/learn.c, which builds on the plain kernel, and its part of the header."""

import numpy as np

from tsk_edge.exporters.c.text import C_TYPES, Source, c_number
from tsk_edge.rulebase import Classes, RuleBase
from tsk_edge.rulebase.learning import MOST_STEPS, PASSES, Learner


def state_bytes(rule_base: RuleBase, real: str) -> int:
    n_changes = rule_base.n_rules * rule_base.outputs.size * (rule_base.consequents.n_terms + 1)
    return (n_changes + 1) * np.dtype(real).itemsize


def add_learning(source: Source, rule_base: RuleBase, real: str, prefix: str) -> None:
    learner, counts = Learner.of(rule_base), rule_base.antecedents.counts
    source.add(f"typedef {prefix}_state_t state_t;")
    for function in ("learn", "predict_learnt", "forget"):
        source.define(function.upper(), f"{prefix}_{function}")
    # A model that had learnt before it was exported goes on at the rate that it had reached.
    steps_so_far = rule_base.card.learning_steps or 0
    source.number("FIRST_RATE", learner.first_rate / (1 + steps_so_far / learner.halving_steps), real)
    source.number("HALVING_STEPS", learner.halving_steps + steps_so_far, real)
    source.number("LAST_RATE", learner.last_rate, real)
    source.define("MOST_STEPS", f"{MOST_STEPS}ul")
    source.define("FIRST_LEARNT_OUTPUT", learner.first_output)
    is_classifier = isinstance(rule_base.outputs, Classes)
    source.define("ERROR_UNIT(c)", 1 if is_classifier else "LINK_GAIN(c)")
    source.define("SCORE_UNIT", c_number(1 / rule_base.outputs.link.gain, real) if is_classifier else 1)
    source.array("feature_means", learner.means.astype(real))
    source.array("feature_scales", learner.scales.astype(real))
    source.array("bias_weights", learner.bias_weights.astype(real))
    source.define("IS_TERM(i)", 1 if learner.is_term.all() else "is_term[i]")
    if not learner.is_term.all():
        source.array("is_term", learner.is_term.astype(np.int8))
    source.define("COUNT(rule)", 1 if counts.max() == 1 else "counts[rule]")
    if counts.max() > 1:
        source.array("counts", counts.astype(real))
    source.include("library/learn.c", "learning")


def header_lines(rule_base: RuleBase, real: str, prefix: str) -> list[str]:
    state, row = f"{prefix}_state_t *state", f"const {prefix}_input_t *x"
    truth = "int class_index" if isinstance(rule_base.outputs, Classes) else f"const {prefix}_output_t *targets"
    shape = f"[{rule_base.n_rules}][{rule_base.outputs.size}][{rule_base.consequents.n_terms + 1}]"
    return [
        "/* What has been learnt. Start with all of it zero, as a static variable is. A saved copy fits only code",
        f"   with the same {prefix.upper()}_EXPORT_ID. */",
        f"typedef struct {{\n    {C_TYPES[real]} changes{shape};\n    unsigned long n_steps;\n}} {prefix}_state_t;\n",
        "/* Takes one step towards a row's truth, and returns 0. For a row without an answer, or an invalid truth, it",
        f"   changes nothing and returns -1. Go over a handful of rows {PASSES} times, as partial_fit does. */",
        f"int {prefix}_learn({state}, {row}, {truth});\n",
        f"/* As {prefix}_predict, with what has been learnt. All other functions answer as the exported model does. */",
        f"int {prefix}_predict_learnt(const {state}, {row}, {prefix}_output_t *out);\n",
        f"/* Back to the exported model. */\nvoid {prefix}_forget({state});\n",
    ]
