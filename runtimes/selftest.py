"""Replays the probes that an exported file carries, against the answers that torch gave at export."""

import numpy as np

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.storage import reading
from tsk_edge.runtimes.parity import Parity, compare
from tsk_edge.runtimes.predictor import Predictor
from tsk_edge.runtimes.probes import self_test_rows


def stored_scores(scores: Array) -> list[float]:
    """With the digits of float32."""
    return [float(str(score)) for score in scores.astype(np.float32).ravel()]


def self_test(predictor: Predictor, source: object) -> Parity:
    rule_base = predictor.rule_base_
    X = self_test_rows(rule_base)
    with reading(source):
        scores = np.array(predictor.file.metadata["probe_scores"], np.float64).reshape(len(X), rule_base.outputs.size)
        require(np.isfinite(scores).all(), "the probes' answers are not finite")
    parity = compare(rule_base, X, scores, predictor.results(X)) + compare(
        rule_base, X[:1], scores[:1], predictor.results(X[:1])
    )
    require(
        not parity.failed_rows,
        f"{source} fails its self-test on this machine: {parity.failed_rows} of {parity.rows} probes differ "
        f"from torch's answers, by up to {parity.largest_difference:.2g}",
    )
    return parity
