"""Validation chooses a model's shape, size and teaching, and the choice is then fitted on all rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch

from tsk_edge.errors import require
from tsk_edge.training.sparse.candidates import Answers, Candidate, Course, Judge, best_of
from tsk_edge.training.sparse.growth import DECIDING_RULES, RIVALS, Effort, Fits, Grower
from tsk_edge.training.sparse.linear import Ridge
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Features, expected
from tsk_edge.training.sparse.pruning import without_needless_rules
from tsk_edge.training.sparse.selection import MOST_FEATURES
from tsk_edge.training.sparse.syllabus import Syllabus
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.teaching.teacher import Teacher

PENALTIES, _PENALTY_OF_A_SUM, _PENALTY_WHEN_TAUGHT = (1.0, 10.0), 3.0, 0.2
# A teacher's answers are free of noise, so a rough fit ranks the candidates, and a thorough one cannot overfit.
_UNTAUGHT = Effort(steps=70, batch_rows=256, learning_rate=0.06, splitting_rows=3000)
_ROUGH = Effort(steps=50, batch_rows=256, learning_rate=0.05, splitting_rows=2500)
_THOROUGH = Effort(steps=120, batch_rows=256, learning_rate=0.04, splitting_rows=6000)
_TERM_COUNTS = (32, 8, 4, 2, 1)  # not 0: plain answers need sharper thresholds from the start
_SHALLOW = 4  # conditions in a rule of a sum
_FEW_TERMS, _FEW_RULES = 8, 12
_PATIENCE_FACTOR, _PATIENCE_RULES = 2.5, 5  # growth ends once it has passed its own choice so far by both
_WORTH_PRUNING = 4  # times the noise by which one rule with all terms may lag, and still catch up with fewer
_A_LITTLE = 0.3
_FEWER_FEATURES = 0.6
_MOST_LINEAR_FEATURES = 2048
_HARMLESS_ROWS = 0.5  # a rule goes if it changes all answers together by less than so many rows' usual error
_HARMLESS_TERMS, _NOISE_IN_A_TERM = 0.1, 2.0  # a share of the usual error, and rows of it
_WHIM, _RIVALS_IN_A_FOLD = 1.0, 4
_ABSENT = 1e-7  # a class's share of all weight
Model = tuple[Trees, Features]  # its first member counts


def shapes(limits: Plan) -> list[Plan]:
    """One tree, which suits features that interact; and sums, which suit many that each matter a little."""
    plans, shallow = [limits], limits._replace(is_sum=True, conditions=min(limits.conditions, _SHALLOW))
    if limits.rules > 2:
        plans.append(shallow._replace(has_plain_leaves=not 0 < limits.terms < min(limits.features, _FEW_TERMS + 1)))
    return plans


class Search:
    def __init__(self, syllabus: Syllabus, limits: Plan, fits: Fits) -> None:
        self.syllabus, self.fits = syllabus, fits
        self.n_linear = min(limits.features, len(syllabus.columns))
        if self.n_linear > _MOST_LINEAR_FEATURES:
            self.n_linear = MOST_FEATURES
        self.may_be_linear = limits.terms >= self.n_linear
        self.limits = limits.with_features(min(limits.features, MOST_FEATURES, len(syllabus.columns)))
        self.teacher: Teacher | None = None
        self.candidates: list[Candidate] = []
        self._members: dict[Answers, list[tuple[Grower, Trees]]] = {}  # of each candidate, by team
        self._refusals = 0  # by the budget

    @property
    def most_stages(self) -> int:
        """About; most searches end sooner."""
        return sum(len(plan.rule_counts) for plan in shapes(self.limits)) + 1

    def _fits(self, trees: Trees, features: Features) -> bool:
        fits = self.fits(trees, features)
        self._refusals += not fits
        return fits

    def _grower(self, course: Course, parts: list[int], penalties: Sequence[float]) -> Grower:
        syllabus, teacher = self.syllabus, self.teacher if course.is_taught else None
        problem = syllabus.problem(parts, course.plan.features, penalties, teacher)
        is_final = parts == [len(syllabus.folds)]
        effort = _UNTAUGHT if teacher is None else _THOROUGH if is_final else _ROUGH
        grower = Grower(problem, course.plan, syllabus.generator, effort.for_rows(len(syllabus.rows.z)), self._fits)
        return replace(grower, whim=_WHIM, are_rivals=True) if is_final else grower

    def _answers(self, by_fold: Sequence[Model]) -> Answers:
        answers = []
        for (trees, features), fold in zip(by_fold, self.judge.folds, strict=True):
            answers.append(expected(trees.scores(features.x[None, fold.test]), self.judge.classify)[0].T)
        return self.judge.marked(answers)

    def _scored(self, course: Course, penalty: float, n_terms: int, teams: list[tuple[Grower, Trees]]) -> Candidate:
        """`teams` holds the members with this penalty."""
        by_fold = [
            (trees.members(slice(member, member + 1)), grower.problem.features)
            for grower, trees in teams
            for member in range(len(trees.levels))
        ]
        first = teams[0][1]
        answers = self._answers(by_fold)
        self._members[answers] = teams
        return Candidate(answers, course, penalty, first.n_rules, first.n_trees, n_terms, first.length)

    def _try_ridge(self) -> None:
        if not self.may_be_linear:
            return
        syllabus, rows = self.syllabus, self.syllabus.rows
        features = [syllabus.features(part, self.n_linear) for part in range(len(syllabus.folds))]
        self.ridge = Ridge([each.x for each in features], rows.targets, rows.classify, rows.weights, self.judge.folds)
        answers, first = self._answers(list(zip(self.ridge.by_fold, features, strict=True))), self.ridge.by_fold[0]
        if self._fits(first, features[0]):
            self.candidates.append(
                Candidate(answers, None, self.ridge.penalty.item(), 1, 1, self.n_linear, first.length)
            )

    def _is_hopeless(self, by_stage: list[Candidate], n_stages_left: int) -> bool:
        """Whether it would stay behind the best even if every further stage gained as much as the last two did."""
        if len(by_stage) < 3:
            return False
        last, best = by_stage[-1].answers, best_of(self.candidates).answers
        gain = max(0.0, (by_stage[-3].answers.error - last.error) / 2)
        return last.error - gain * n_stages_left > best.error + self.judge.noise(last, best)

    def _try(self, course: Course) -> float:
        """Grows it while that may help, and returns its least error."""
        plan, own = course.plan, []
        penalties = [_PENALTY_WHEN_TAUGHT] if course.is_taught else [_PENALTY_OF_A_SUM] if plan.is_sum else PENALTIES
        growers = [self._grower(course, parts, penalties) for parts in self.syllabus.teams(plan.features)]
        for stage in zip(*(grower.stages() for grower in growers), strict=False):  # a budget may stop any of them
            n_folds, found = len(stage[0].levels) // len(penalties), []
            for place, penalty in enumerate(penalties):
                members = slice(place * n_folds, (place + 1) * n_folds)
                teams = [
                    (replace(grower, problem=grower.problem.members(members)), trees.members(members))
                    for grower, trees in zip(growers, stage, strict=True)
                ]
                found.append(self._scored(course, penalty, plan.terms, teams))
            self.candidates += found
            own.append(best_of(found))
            self.after_stage()
            n_needed = self.judge.shortest_good(own).n_rules
            is_long_past = stage[0].n_rules >= max(_PATIENCE_FACTOR * n_needed, n_needed + _PATIENCE_RULES)
            if is_long_past or self._is_hopeless(own, max(0, len(plan.rule_counts) - len(own))):
                break
        return best_of(own).answers.error if own else torch.inf

    def _narrowing(self, plan: Plan) -> Iterator[Plan]:
        yield plan
        while plan.features > 1:
            yield (plan := plan.with_features(max(1, int(_FEWER_FEATURES * plan.features))))

    def _try_within_budget(self, course: Course) -> None:
        """Where the budget cuts the rules short, features are traded for rules, while that helps."""
        least_error = torch.inf
        for plan in self._narrowing(course.plan):
            refusals, error = self._refusals, self._try(course._replace(plan=plan))
            if self._refusals == refusals or error > least_error:
                return
            least_error = error

    def _term_counts(self, plan: Plan, least: int = 1) -> list[int]:
        """The steps by which terms are pruned."""
        rows = self.syllabus.rows
        shares = rows.weights @ rows.targets / rows.weights.sum()
        if rows.classify and shares.minimum(1 - shares).min() < _ABSENT:  # a class that comes later may need any term
            return []
        return [count for count in _TERM_COUNTS if least <= count < plan.terms / 1.5]

    def _try_fewer_terms(self, whole: Candidate, leniency: float) -> None:
        if whole.course is None or not self.judge.is_as_good(whole.answers, best_of(self.candidates).answers, leniency):
            return
        teams = self._members[whole.answers]
        for n_terms in self._term_counts(whole.course.plan):
            teams = [(grower, grower.with_terms(trees, n_terms)) for grower, trees in teams]
            pruned = self._scored(whole.course, whole.penalty, n_terms, teams)
            if self.judge.harms_a_group(pruned.answers, whole.answers):
                return
            self.candidates.append(pruned)
            if not self.judge.is_as_good(pruned.answers, best_of(self.candidates).answers, leniency):
                return

    def _has_more_to_teach(self, teacher: Teacher) -> bool:
        """Whether a little of its opinion mends the best answers so far. Where a few rules are the truth, it cannot."""
        if not (teacher.is_optional and self.candidates):
            return True
        best = best_of(self.candidates).answers
        opinions = [teacher.second_opinion(part, fold.test) for part, fold in enumerate(self.judge.folds)]
        mended = self.judge.marked([best.expected.lerp(torch.cat(opinions), _A_LITTLE)])
        return not self.judge.is_as_good(best, mended)

    def choose(self, judge: Judge, teacher: Teacher | None, after_stage: Callable[[], None]) -> Candidate | None:
        """The shortest candidate that is as good as the best. None if the budget has refused them all."""
        self.judge, self.after_stage = judge, after_stage
        if teacher is None or teacher.is_optional:
            self._try_ridge()
        if teacher is not None and teacher.is_optional:
            self._try(Course(self.limits._replace(rules=min(self.limits.rules, _FEW_RULES)), is_taught=False))
        self.teacher = teacher if teacher is not None and self._has_more_to_teach(teacher) else None
        is_dropped = teacher is not None and self.teacher is None
        if not is_dropped or self._refusals or judge.shortest_good(self.candidates).n_rules > _FEW_RULES / 2:
            for plan in shapes(self.limits):
                self._try_within_budget(Course(plan, is_taught=self.teacher is not None))
        if not self.candidates:
            return None

        # Needless terms can be all that keeps one linear rule behind.
        single = [each for each in self.candidates if each.course and each.n_rules == 1]
        if single:
            self._try_fewer_terms(best_of(single), _WORTH_PRUNING)
        if (chosen := judge.shortest_good(self.candidates)).n_rules > 1:
            self._try_fewer_terms(chosen, leniency=1.0)
        return judge.shortest_good(self.candidates)

    def _best_of_rivals(self, chosen: Candidate, course: Course, parts: list[int]) -> Trees | None:
        """A member for each of these folds, as its own training rows judge."""
        course = course._replace(plan=course.plan._replace(rules=chosen.n_rules))
        grower = replace(self._grower(course, parts, [chosen.penalty] * _RIVALS_IN_A_FOLD), whim=_WHIM)
        if not (stages := list(grower.stages())):
            return None
        trees = stages[-1]
        for count in self._term_counts(course.plan, chosen.n_terms):
            trees = grower.with_terms(trees, count)
        x, targets = grower.problem.sample(_THOROUGH.splitting_rows, grower.generator)
        errors = grower.problem.errors(trees.scores(x), targets).view(_RIVALS_IN_A_FOLD, len(parts))
        return trees.members(errors.argmin(dim=0) * len(parts) + torch.arange(len(parts)))

    def held_out_answers(self, chosen: Candidate) -> Answers:
        """Of the choice, with the care that the final fit takes. The search's rough fits would understate that."""
        if (course := chosen.course) is None:
            return chosen.answers
        teams, effort = [], _THOROUGH.for_rows(len(self.syllabus.rows.z))
        for parts, (grower, trees) in zip(
            self.syllabus.teams(course.plan.features), self._members[chosen.answers], strict=True
        ):
            if 2 < chosen.n_rules <= DECIDING_RULES:
                trees = self._best_of_rivals(chosen, course, parts) or trees
            teams.append((grower, replace(grower, effort=effort).tuned(trees) if course.is_taught else trees))
        return self._scored(course, chosen.penalty, chosen.n_terms, teams).answers

    def fit(self, chosen: Candidate | None) -> Model:
        """On all rows, by the way that validation took. Without a choice it gives one cautious rule."""
        all_rows = len(self.syllabus.folds)
        course, penalty, n_rules, n_terms = Course(self.limits, False), max(PENALTIES), 1, self.limits.terms
        if chosen is not None and chosen.course is not None:
            course, penalty, n_rules, n_terms = chosen.course, chosen.penalty, chosen.n_rules, chosen.n_terms
        elif chosen is not None:
            features = self.syllabus.features(all_rows, self.n_linear)
            if self._fits(trees := self.ridge.on_all_rows(features.x), features):
                return trees, features

        for plan in self._narrowing(course.plan._replace(rules=n_rules)):  # all rows may select costlier features
            grower = self._grower(course._replace(plan=plan), [all_rows], [penalty] * RIVALS)
            if stages := list(grower.stages()):
                break
        require(stages, "no model fits the budget with the features that matter; give a little more")
        return self._shortened(
            grower, stages[-1], self._term_counts(plan, n_terms), chosen.answers.error if chosen else 0.0
        )

    def _shortened(self, grower: Grower, trees: Trees, term_counts: list[int], usual_error: float) -> Model:
        rows, features = self.syllabus.rows, grower.problem.features
        for count in term_counts:
            # These rules may need a term that the folds' rules did not. Needless ones fit only their share of noise.
            pruned = grower.with_terms(trees, count)
            share = _HARMLESS_TERMS + _NOISE_IN_A_TERM * (trees.length - pruned.length) / grower.problem.n_rows[0]
            is_harmed = grower.errors(pruned)[0] - grower.errors(trees)[0] > share * usual_error
            if is_harmed or not self._fits(pruned, features):
                break
            trees = pruned
        trees = calm if self._fits(calm := grower.calmed(trees), features) else trees
        shorter = without_needless_rules(trees, features.x[: len(rows.z)], rows.classify, _HARMLESS_ROWS * usual_error)
        return shorter if self._fits(shorter, features) else trees, features
