"""Which features the rules may read, where there are too many."""

import torch
from torch import Tensor

from tsk_edge.rulebase.arrays import row_chunks
from tsk_edge.training.sparse.growth import Effort, Grower
from tsk_edge.training.sparse.plan import Plan
from tsk_edge.training.sparse.problem import Problem, standardise

MOST_FEATURES = 256  # growing rules takes time in the square of their number
_PILOT = Plan(MOST_FEATURES, rules=4, conditions=2, terms=MOST_FEATURES)
_PILOT_PENALTY, _PILOT_ROWS = 3.0, 2000
_PILOT_EFFORT = Effort(steps=80, batch_rows=256, learning_rate=0.06, splitting_rows=2000)
_KEPT_IN_A_ROUND = 0.6


def _explained_variance(z: Tensor, targets: Tensor, row_weights: Tensor) -> Tensor:
    """For each feature, its squared correlations with the targets. They rank as the F test does."""
    shares = row_weights / row_weights.sum()
    targets = targets - shares @ targets
    targets = targets / (shares @ targets.square() + 1e-12).sqrt()
    found = []
    for columns in row_chunks(z.shape[1], len(z)):
        centred = z[:, columns] - shares @ z[:, columns]
        found.append(
            (centred.T @ (targets * shares[:, None])).square().sum(dim=1) / (shares @ centred.square() + 1e-12)
        )
    return torch.cat(found)


def _importances(problem: Problem, generator: torch.Generator) -> Tensor:
    """How much a small model's error grows with each feature shuffled. Unlike a correlation, this sees curves."""
    *_, pilot = Grower(problem, _PILOT, generator, _PILOT_EFFORT).stages()
    x, targets = problem.sample(_PILOT_ROWS, generator)

    def error_on(x: Tensor) -> Tensor:
        return problem.errors(pilot.scores(x), targets)[0]

    errors, shuffled = [], x.clone()
    for feature in range(x.shape[2]):
        shuffled[0, :, feature] = x[0, :, feature].roll(1)  # the rows are in random order
        errors.append(error_on(shuffled))
        shuffled[0, :, feature] = x[0, :, feature]
    return (torch.stack(errors) - error_on(x)).clamp_min(1e-6)


def _most_useful(problem: Problem, n_kept: int, generator: torch.Generator) -> Tensor:
    """By importance, times the share of a feature that those kept before it do not already tell."""
    importances = _importances(problem, generator).double()
    x = problem.sample(_PILOT_ROWS, generator)[0][0].double()
    covariances, kept = x.T @ x / len(x), torch.zeros(x.shape[1], dtype=torch.bool)
    for _ in range(n_kept):
        best = torch.where(kept, -1.0, importances * covariances.diagonal()).argmax()
        covariances = covariances - covariances[best].outer(covariances[best]) / (covariances[best, best] + 1e-9)
        kept[best] = True
    return kept


def distinct_columns(z: Tensor) -> Tensor:
    """All but those that only negate the next, as the "no" of a category does its "yes"."""
    is_negation = torch.ones(z.shape[1] - 1, dtype=torch.bool)
    for rows in row_chunks(*z.shape):
        is_negation &= (z[rows, :-1] + z[rows, 1:] == 1).all(dim=0)
    return torch.nn.functional.pad(~is_negation, (0, 1), value=True).nonzero()[:, 0]


def select_features(
    z: Tensor,
    columns: Tensor,
    targets: Tensor,
    classify: bool,
    row_weights: Tensor,
    n_wanted: int,
    generator: torch.Generator,
) -> Tensor:
    """At most `n_wanted` of these columns of z, judged on the rows that have weight."""
    # A pilot cannot judge more features than it has rows.
    n_screened = max(n_wanted, min(MOST_FEATURES, int(row_weights.count_nonzero())))
    if len(columns) > n_screened:
        columns = columns[_explained_variance(z, targets, row_weights)[columns].topk(n_screened).indices]
    while len(columns) > n_wanted:
        features = standardise(z, columns, generator)
        problem = Problem(features, targets, classify, row_weights[None], torch.tensor([_PILOT_PENALTY]))
        n_kept = max(n_wanted, int(_KEPT_IN_A_ROUND * len(columns)))
        columns = columns[_most_useful(problem, n_kept, generator)]
    return columns.sort().values
