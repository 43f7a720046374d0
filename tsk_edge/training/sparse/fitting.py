"""Grows a given course with the effort that it deserves, and fits a chosen one on all rows."""

from collections.abc import Iterator, Sequence

from tsk_edge.errors import require
from tsk_edge.training.sparse.candidates import Candidate, Course, Model
from tsk_edge.training.sparse.growth import RIVALS, Effort, Fits, Grower
from tsk_edge.training.sparse.linear import Ridge
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Features
from tsk_edge.training.sparse.pruning import without_needless_rules
from tsk_edge.training.sparse.selection import MOST_FEATURES
from tsk_edge.training.sparse.syllabus import Syllabus
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.teaching.teacher import Teacher

PENALTIES = (1.0, 10.0)
# A teacher's answers are free of noise, so a rough fit ranks the candidates, and a thorough one cannot overfit.
_UNTAUGHT = Effort(steps=70, batch_rows=256, learning_rate=0.06, splitting_rows=3000)
_ROUGH = Effort(steps=50, batch_rows=256, learning_rate=0.05, splitting_rows=2500)
THOROUGH = Effort(steps=120, batch_rows=256, learning_rate=0.04, splitting_rows=6000)
_TERM_COUNTS = (32, 8, 4, 2, 1)  # not 0: plain answers need sharper thresholds from the start
_FEWER_FEATURES = 0.6
_MOST_LINEAR_FEATURES = 2048
_HARMLESS_ROWS = 0.5  # a rule goes if it changes all answers together by less than so many rows' usual error
_HARMLESS_TERMS, _NOISE_IN_A_TERM = 0.1, 2.0  # a share of the usual error, and rows of it
_ABSENT = 1e-7  # a class's share of all weight


class Fitter:
    ridge: Ridge  # once the search has tried it

    def __init__(self, syllabus: Syllabus, limits: Plan, fits: Fits) -> None:
        self.syllabus, self.fits = syllabus, fits
        self.n_linear = min(limits.features, len(syllabus.columns))
        if self.n_linear > _MOST_LINEAR_FEATURES:
            self.n_linear = MOST_FEATURES
        self.may_be_linear = limits.terms >= self.n_linear
        self.limits = limits.with_features(min(limits.features, MOST_FEATURES, len(syllabus.columns)))
        self.teacher: Teacher | None = None
        self._refusals = 0  # by the budget

    def _fits(self, trees: Trees, features: Features) -> bool:
        fits = self.fits(trees, features)
        self._refusals += not fits
        return fits

    def _grower(self, course: Course, parts: list[int], penalties: Sequence[float], n_rivals: int = 1) -> Grower:
        syllabus, teacher = self.syllabus, self.teacher if course.is_taught else None
        problem = syllabus.problem(parts, course.plan.features, n_rivals * [*penalties], teacher)
        is_final = parts == [len(syllabus.folds)]
        effort = _UNTAUGHT if teacher is None else THOROUGH if is_final else _ROUGH
        return Grower(
            problem, course.plan, syllabus.generator, effort.for_rows(len(syllabus.rows.z)), self._fits, n_rivals
        )

    def _narrowing(self, plan: Plan) -> Iterator[Plan]:
        yield plan
        while plan.features > 1:
            yield (plan := plan.with_features(max(1, int(_FEWER_FEATURES * plan.features))))

    def _term_counts(self, plan: Plan, least: int = 1) -> list[int]:
        """The steps by which terms are pruned."""
        rows = self.syllabus.rows
        shares = rows.weights @ rows.targets / rows.weights.sum()
        if rows.classify and shares.minimum(1 - shares).min() < _ABSENT:  # a class that comes later may need any term
            return []
        return [count for count in _TERM_COUNTS if least <= count < plan.terms / 1.5]

    def fit(self, chosen: Candidate | None) -> Model:
        """On all rows, by the way that validation took. Without a choice it gives one cautious rule."""
        all_rows = len(self.syllabus.folds)
        course, penalty, n_rules, n_terms = Course(self.limits, False), max(PENALTIES), 1, self.limits.terms
        if chosen is not None and chosen.course is not None:
            course, penalty, n_rules, n_terms = chosen.course, chosen.penalty, chosen.n_rules, chosen.n_terms
        elif chosen is not None:
            features = self.syllabus.features(all_rows, self.n_linear)
            if self._fits(trees := self.ridge.on_all_rows(features.x, features.signs), features):
                return trees, features

        for plan in self._narrowing(course.plan._replace(rules=n_rules)):  # all rows may select costlier features
            grower = self._grower(course._replace(plan=plan), [all_rows], [penalty], RIVALS)
            if stages := list(grower.stages()):
                break
        require(stages, "no model fits the budget with the features that matter; give a little more")
        return self._shortened(
            grower,
            stages[-1].members(slice(1)),
            self._term_counts(plan, n_terms),
            chosen.answers.error if chosen else 0.0,
        )

    def _shortened(self, grower: Grower, trees: Trees, term_counts: list[int], usual_error: float) -> Model:
        rows, features = self.syllabus.rows, grower.problem.features
        for count in term_counts:
            # These rules may need a term that the folds' rules did not. Needless ones fit only their share of noise.
            pruned = grower.with_terms(trees, count)
            share = _HARMLESS_TERMS + _NOISE_IN_A_TERM * (trees.length - pruned.length) / grower.problem.n_rows[0]
            is_harmed = grower.errors(pruned) - grower.errors(trees) > share * usual_error
            if is_harmed or not self._fits(pruned, features):
                break
            trees = pruned
        trees = calm if self._fits(calm := grower.calmed(trees), features) else trees
        shorter = without_needless_rules(trees, features.x[: len(rows.z)], rows.classify, _HARMLESS_ROWS * usual_error)
        return shorter if self._fits(shorter, features) else trees, features
