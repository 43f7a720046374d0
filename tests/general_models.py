"""Random rules with any mix of sets and operators, and their answers by the textbook, one row at a time."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from tsk_edge import registry
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.c.forest import usual_rows
from tsk_edge.exporters.c.model import build_c
from tsk_edge.exporters.precision import Precision
from tsk_edge.formulas.links import Rescale, Softmax
from tsk_edge.rule_text.raw_units import Equations, rule_base_of
from tsk_edge.rulebase import Card, Classes, Inputs, Target, Targets
from tsk_edge.rulebase.premises import Condition, Operators, Premise
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.runtimes.probes import raw_rows

STRAIGHT = "above", "below", "trapezoid"
EVERY_SHAPE = (*STRAIGHT, "gaussian", "bell")
LOW, HIGH = np.array([0.0, -30.0, 2.0, 100.0]), np.array([10.0, 70.0, 4.5, 300.0])
TARGET_LOW, TARGET_HIGH = -20.0, 60.0


def on_grid(rng, size):
    """Rows on which the corners of the sets lie."""
    return LOW + (HIGH - LOW) * rng.integers(0, 11, (size, len(LOW))) / 10


def rows_for(seed, size=60):
    rng = np.random.default_rng(seed)
    return np.vstack([on_grid(rng, size), LOW + (HIGH - LOW) * rng.uniform(-0.2, 1.2, (size, len(LOW)))])


def _condition(rng, shapes):
    feature, shape = int(rng.integers(len(LOW))), str(rng.choice(shapes))
    points = sorted(on_grid(rng, 4 if shape == "trapezoid" else 2)[:, feature].tolist())
    if shape not in STRAIGHT:
        points[1] = (HIGH - LOW)[feature] * rng.integers(2, 9) / 20
        points += [rng.integers(2, 8) / 2] * (shape == "bell")
    return Condition(feature, shape, tuple(points), bool(rng.random() < 0.25))


class Written:
    def __init__(self, seed, shapes=None, most_rules=8):
        rng = np.random.default_rng(seed)
        shapes = shapes or [STRAIGHT, EVERY_SHAPE, EVERY_SHAPE, ("gaussian", "bell")][seed % 4]
        n_rules, n_outputs = int(rng.integers(2, most_rules + 1)), int(rng.integers(1, 4))
        self.operators = Operators(
            str(rng.choice(["product", "minimum"])), str(rng.choice(["maximum", "probabilistic"])), seed % 3 == 2
        )
        self.premises = [
            Premise(
                tuple(_condition(rng, shapes) for _ in range(rng.choice(4, p=[0.04, 0.26, 0.4, 0.3]))),
                is_or=bool(rng.random() < 0.3),
                weight=float(rng.choice([1, 1, 1, 0.5, 0.125, 0])) if rule else 0.75,
            )
            for rule in range(n_rules)
        ]
        self.is_classifier = n_outputs > 1 and seed % 5 == 0
        size = 0.05 if self.is_classifier else 1
        self.slopes = (
            size * (rng.normal(0, 10, (n_rules, n_outputs, len(LOW))) / (HIGH - LOW)).round(3) * (seed % 7 > 0)
        )
        self.levels = size * rng.uniform(TARGET_LOW, TARGET_HIGH, (n_rules, n_outputs)).round(1)
        self.rule_base = self.as_rule_base()

    def as_rule_base(self):
        n_rules, n_outputs = self.levels.shape
        names, target = ["u", "v", "w"][:n_outputs], Target(Rescale(TARGET_LOW, TARGET_HIGH - TARGET_LOW))
        outputs = target if n_outputs == 1 else Targets(tuple(names), (target,) * n_outputs)
        if self.is_classifier:
            outputs, names = Classes(np.array(names), Softmax(1.0)), ["kind"]
        features = np.tile(np.arange(len(LOW)), (n_rules, 1))
        equations = Equations(features, LOW[features], self.slopes, self.levels)
        inputs, card = Inputs(len(LOW), LOW, HIGH, tuple("abcd")), Card(registry.WRITTEN, target_names=names)
        return rule_base_of(self.premises, self.operators, equations, inputs, outputs, card)

    def strength(self, premise, row):
        joins = {"product": lambda a, b: a * b, "minimum": min, "maximum": max}
        joins["probabilistic"] = lambda a, b: a + b - a * b
        memberships = [membership(condition, row[condition.feature]) for condition in premise.conditions]
        join = joins[self.operators.or_ if premise.is_or else self.operators.and_]
        return premise.weight * reduce(join, memberships or [1.0])

    def strengths(self, X):
        return np.array([[self.strength(premise, row) for premise in self.premises] for row in X])

    def is_idle(self, X):
        return ~self.strengths(X).any(axis=1) & (not self.operators.is_sum)

    def rows(self, seed):
        """Without those whose only chance is NOT of a curve, at its very centre: there we keep a trace of strength."""
        X, conditions = rows_for(seed), [condition for premise in self.premises for condition in premise.conditions]
        curves = [each for each in conditions if each.is_negated and each.shape not in STRAIGHT]
        is_at_a_centre = np.array([any(row[curve.feature] == curve.points[0] for curve in curves) for row in X])
        return X[~(self.is_idle(X) & is_at_a_centre)]

    def values(self, X):
        answers = []
        for row, strengths in zip(X, self.strengths(X), strict=True):
            total = strengths @ (self.levels + self.slopes @ (row - LOW))
            if not self.operators.is_sum:
                total = total / strengths.sum() if strengths.any() else total + (TARGET_LOW + TARGET_HIGH) / 2
            answers.append(np.exp(total) / np.exp(total).sum() if self.is_classifier else total)
        return np.array(answers)


def membership(condition, x):
    _, shape, points, is_negated = condition
    if shape == "gaussian":
        value = math.exp(-(((x - points[0]) / points[1]) ** 2) / 2)
    elif shape == "bell":
        value = 1 / (1 + abs((x - points[0]) / points[1]) ** (2 * points[2]))
    else:
        a, b, c, d = {"above": (*points, math.inf, math.inf), "below": (-math.inf, -math.inf, *points)}.get(
            shape, points
        )
        value = 0.0 if x < a or x > d else (x - a) / (b - a) if x < b else 1.0 if x <= c else (d - x) / (d - c)
    return 1 - value if is_negated else value


def controller(seed, n_sets=5):
    """As control engineers write them: triangles that cover two inputs, and a rule for each pair."""
    written, rng = Written(seed, STRAIGHT), np.random.default_rng(seed)
    peaks = np.linspace(LOW, HIGH, n_sets)[[0, *range(n_sets), -1]]
    sets = [
        [Condition(feature, "trapezoid", tuple(peaks[[n, n + 1, n + 1, n + 2], feature])) for n in range(n_sets)]
        for feature in (0, 1)
    ]
    written.premises = [Premise((first, second)) for first in sets[0] for second in sets[1]]
    size = len(written.premises), written.levels.shape[1]
    written.levels, written.slopes = rng.uniform(TARGET_LOW, TARGET_HIGH, size).round(), np.zeros((*size, len(LOW)))
    written.is_classifier = False
    written.rule_base = written.as_rule_base()
    return written


def general_code(seed, is_fixed):
    """For the fit and the test of costs. It gives the code, and a few rows as that takes them."""
    shapes = STRAIGHT if is_fixed else None
    written = controller(seed, 3 + seed % 5) if seed % 4 == 1 else Written(seed, shapes, most_rules=30)
    rule_base = simplify(written.rule_base.in_float32())
    if seed % 5 == 3:
        rule_base = replace(rule_base, inputs=replace(rule_base.inputs, reach=0.5))
    rows = raw_rows(rule_base.inputs, usual_rows(rule_base)[:12])
    if is_fixed:
        code = build_fixed(rule_base, "model", Extras())
        return code, code.units.integers(rows)
    precision = Precision("float32", "float64" if seed % 7 == 6 else "float32", "float32", "float32")
    return build_c(rule_base, precision, "model", Extras(), np.zeros(len(LOW))), rows.astype(np.float32)
