"""Validation chooses a model's shape, size and teaching."""

from collections.abc import Callable
from dataclasses import replace

import torch

from tsk_edge.training.sparse.candidates import Answers, Candidate, Course, Judge, Model, best_of
from tsk_edge.training.sparse.fitting import PENALTIES, THOROUGH, Fitter
from tsk_edge.training.sparse.growth import DECIDING_RULES, RIVALS, Fits, Grower
from tsk_edge.training.sparse.linear import Ridge
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.syllabus import Syllabus
from tsk_edge.training.sparse.trees import Trees
from tsk_edge.training.teaching.teacher import Teacher

_PENALTY_OF_A_SUM, _PENALTY_WHEN_TAUGHT = 3.0, 0.2
_SHALLOW = 4  # conditions in a rule of a sum
_FEW_TERMS, _FEW_RULES, _SIMPLE = 8, 12, 3
_PATIENCE_FACTOR, _PATIENCE_RULES = 2.5, 5  # growth ends once it has passed its own choice so far by both
_WORTH_PRUNING = 4  # times the noise by which one rule with all terms may lag, and still catch up with fewer
_A_LITTLE = 0.3  # of a teacher's opinion, beside the rules' own


def shapes(limits: Plan, is_monotone: bool = False) -> list[Plan]:
    """One tree, which suits features that interact; and sums, which suit many that each matter a little.

    Only plain leaves can be split on a feature whose effect is monotone. So one more shape has them beside the tree.
    """
    plans, shallow = [limits], limits._replace(is_sum=True, conditions=min(limits.conditions, _SHALLOW))
    if limits.rules > 2:
        has_few_terms = 0 < limits.terms < min(limits.features, _FEW_TERMS + 1)
        plans.append(shallow._replace(has_plain_leaves=is_monotone or not has_few_terms))
    if is_monotone and limits.rules > 3 and limits.terms:
        plans.append(limits._replace(is_sum=True, has_plain_trees=True))
    return plans


class Search(Fitter):
    def __init__(self, syllabus: Syllabus, limits: Plan, fits: Fits) -> None:
        super().__init__(syllabus, limits, fits)
        self.candidates: list[Candidate] = []
        self._members: dict[Answers, list[tuple[Grower, Trees]]] = {}  # of each candidate, by team
        self.by_fold: dict[Answers, list[Model]] = {}  # the models of each candidate

    @property
    def most_stages(self) -> int:
        """About; most searches end sooner."""
        return sum(len(plan.rule_counts) for plan in shapes(self.limits, self.syllabus.signs is not None)) + 1

    def _scored(self, course: Course, penalty: float, n_terms: int, teams: list[tuple[Grower, Trees]]) -> Candidate:
        """`teams` holds the members with this penalty."""
        by_fold = [
            (trees.members(slice(member, member + 1)), grower.problem.features)
            for grower, trees in teams
            for member in range(len(trees.levels))
        ]
        first = teams[0][1]
        answers = self.judge.answers_of(by_fold)
        self._members[answers], self.by_fold[answers] = teams, by_fold
        return Candidate(answers, course, penalty, first.n_rules, first.n_trees, n_terms, first.length)

    def _try_ridge(self) -> None:
        if not self.may_be_linear:
            return
        syllabus, rows = self.syllabus, self.syllabus.rows
        features = [syllabus.features(part, self.n_linear) for part in range(len(syllabus.folds))]
        xs, signs = [each.x for each in features], [each.signs for each in features]
        self.ridge = Ridge(xs, rows.targets, rows.classify, rows.weights, self.judge.folds, signs)
        by_fold, first = list(zip(self.ridge.by_fold, features, strict=True)), self.ridge.by_fold[0]
        self.by_fold[answers := self.judge.answers_of(by_fold)] = by_fold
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

    def _try_within_budget(self, course: Course) -> None:
        """Where the budget cuts the rules short, features are traded for rules, while that helps."""
        least_error = torch.inf
        for plan in self._narrowing(course.plan):
            refusals, error = self._refusals, self._try(course._replace(plan=plan))
            if self._refusals == refusals or error > least_error:
                return
            least_error = error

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

    @property
    def _n_needed(self) -> int:
        return self.judge.shortest_good(self.candidates).n_rules

    def _has_more_to_teach(self, teacher: Teacher) -> bool:
        """Whether a little of its opinion mends the best answers so far. Where a few rules are the truth, it cannot."""
        if not (teacher.is_optional and self.candidates):
            return True
        if self.judge.classify and self._n_needed > _SIMPLE:  # only on a smooth target do more rules beat every teacher
            return True
        best = self.judge.marked([best_of(self.candidates).answers.expected])  # as the teacher's will be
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
        is_monotone = self.syllabus.signs is not None  # a few rules in one tree then say little of what a sum can do
        if not is_dropped or is_monotone or self._refusals or self._n_needed > _FEW_RULES / 2:
            for plan in shapes(self.limits, is_monotone):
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
        grower = self._grower(course, parts, [chosen.penalty], RIVALS)
        if not (stages := list(grower.stages())):
            return None
        trees = grower.best(stages[-1])
        for count in self._term_counts(course.plan, chosen.n_terms):
            trees = grower.with_terms(trees, count)
        return trees

    def held_out_answers(self, chosen: Candidate) -> Answers:
        """Of the choice, with the care that the final fit takes. The search's rough fits would understate that."""
        if (course := chosen.course) is None:
            return chosen.answers
        teams, effort = [], THOROUGH.for_rows(len(self.syllabus.rows.z))
        for parts, (grower, trees) in zip(
            self.syllabus.teams(course.plan.features), self._members[chosen.answers], strict=True
        ):
            if 2 < chosen.n_rules <= DECIDING_RULES:
                trees = self._best_of_rivals(chosen, course, parts) or trees
            teams.append((grower, replace(grower, effort=effort).tuned(trees) if course.is_taught else trees))
        return self._scored(course, chosen.penalty, chosen.n_terms, teams).answers
