"""Consequents by ridge least squares, with the penalty that has the least leave-one-out error."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor
from torch.nn.functional import pad

from tsk_edge.rulebase import Antecedents, Consequents
from tsk_edge.rulebase.arrays import row_chunks
from tsk_edge.training.examples import Examples
from tsk_edge.training.lanczos import solve_by_lanczos
from tsk_edge.training.network import Network, read_heads
from tsk_edge.training.sets import Sets

MAX_SYSTEM = 8192  # the side of the largest matrix that is decomposed
_FEW_ROWS = 400


class Design:
    """The design matrix, whose row is f_r * (z - mean, 1) for every rule. It is built only in blocks.

    Its columns are centred, which leaves the intercept unpenalised, and its rows are weighted.
    """

    def __init__(self, network: Network, train: Examples, alpha: float | str) -> None:
        self.alpha = alpha
        self.network, self.z, self.firing = network, train.z, network.all_firing(train.z)
        self.shares = train.row_weights.double() / train.row_weights.double().sum()
        self.root_weights = (self.shares * len(self.z)).sqrt()
        self.mean = (train.z * train.row_weights).mean(dim=0, keepdim=True)
        self.n_rules, _, self.n_terms = network.weights.shape
        self.width = self.n_rules * (self.n_terms + 1)
        self.chunks = list(row_chunks(len(self.z), self.width, 1 << 23))
        self.column_means = torch.cat([self.shares[rows].T @ self._plain(rows) for rows in self.chunks]).sum(dim=0)

    def _plain(self, rows: slice) -> Tensor:
        read = read_heads(self.z[rows] - self.mean, self.network.term_features).double()
        firing = self.firing[rows].reshape(*read.shape[:2], -1, 1)
        return (firing * torch.nn.functional.pad(read, (0, 1), value=1.0)[:, :, None]).flatten(1)

    def block(self, rows: slice) -> Tensor:
        return self._plain(rows).sub_(self.column_means).mul_(self.root_weights[rows])

    def blocks(self) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, self.block(rows)) for rows in self.chunks)

    def penalties(self, largest_eigenvalue: Tensor) -> Tensor:
        """Those to try, from the strongest to the weakest."""
        if self.alpha != "auto":
            return largest_eigenvalue.new_tensor([float(self.alpha)])
        return largest_eigenvalue.clamp_min(1e-12) * torch.logspace(1, -9, 41).to(largest_eigenvalue)


def system_size(network: Network, n_rows: int) -> int:
    n_rules, _, n_terms = network.weights.shape
    return min(n_rows, n_rules * (n_terms + 1))


def _solve_primal(design: Design, targets: Tensor) -> tuple[Tensor, float]:
    gram, moment = targets.new_zeros(design.width, design.width), targets.new_zeros(design.width, targets.shape[1])
    for rows, block in design.blocks():
        gram.addmm_(block.T, block)
        moment.addmm_(block.T, targets[rows])
    eigenvalues, basis = torch.linalg.eigh(gram)
    penalties = design.penalties(eigenvalues[-1])
    inverses = 1 / (eigenvalues.clamp_min(0) + penalties[:, None])
    solutions = inverses[..., None] * (basis.T @ moment)
    errors = torch.zeros_like(penalties)
    for rows, block in design.blocks():
        rotated = block @ basis
        for index, leverage in enumerate(inverses @ rotated.square().T + design.shares[rows].T):
            errors[index] += ((targets[rows] - rotated @ solutions[index]) / (1 - leverage[:, None])).square().sum()
    best = errors.nan_to_num(torch.inf).argmin()
    return basis @ solutions[best], penalties[best].item()


def _solve_dual(design: Design, targets: Tensor) -> tuple[Tensor, float]:
    kernel = targets.new_zeros(len(targets), len(targets))
    for index, (rows, block) in enumerate(design.blocks()):
        kernel[rows, rows] = block @ block.T
        for others in design.chunks[:index]:  # eigh reads the lower triangle alone
            kernel[rows, others] = block @ design.block(others).T
    # Centring leaves one direction empty, the intercept's. Making it the largest lets it be dropped exactly.
    intercept = design.shares[:, 0].sqrt()
    eigenvalues, basis = torch.linalg.eigh(kernel.addr_(intercept, intercept, alpha=2 * kernel.trace().item() + 1))
    eigenvalues, basis = eigenvalues[:-1], basis[:, :-1]
    penalties = design.penalties(eigenvalues[-1])
    inverses = 1 / (eigenvalues.clamp_min(0) + penalties[:, None])
    duals = basis @ (inverses[..., None] * (basis.T @ targets))
    best = (duals / (inverses @ basis.square().T)[..., None]).square().sum(dim=(1, 2)).argmin()
    solution = targets.new_zeros(design.width, targets.shape[1])
    for rows, block in design.blocks():
        solution.addmm_(block.T, duals[best, rows])
    return solution, penalties[best].item()


@torch.no_grad()
def solve_consequents(network: Network, train: Examples, alpha: float | str) -> float:
    """Set the network's consequents and return the penalty used: `alpha`, unless that is "auto"."""
    design = Design(network, train, alpha)
    level = (train.targets * design.shares).sum(dim=0)
    if design.width <= len(train.z) or len(train.z) == 1:
        solve = _solve_primal
    elif alpha != "auto" or len(train.z) <= _FEW_ROWS or len(design.chunks) == 1:
        solve = _solve_dual
    else:  # the dual takes time in the square of the rows
        solve = solve_by_lanczos
    solution, penalty = solve(design, (train.targets - level) * design.root_weights)
    by_rule = solution.view(design.n_rules, design.n_terms + 1, -1).mT
    network.weights.copy_(by_rule[..., :-1])
    mean = read_heads(design.mean, network.term_features).double().permute(1, 2, 0)
    at_mean = network.weights.double().view(len(mean), -1, design.n_terms) @ mean
    network.biases.copy_(by_rule[..., -1] - at_mean.view_as(network.biases) + level - design.column_means @ solution)
    return penalty


@torch.no_grad()
def leave_one_out_error(antecedents: Antecedents, train: Examples) -> float:
    """Of the best consequents for these rules, on rows that are few enough to build the whole matrix."""
    consequents = Consequents.zeros(antecedents.features, antecedents.n_rules, train.targets.shape[1])
    network = Network(Sets(antecedents), consequents).to(train.z.device)
    matrix = (
        network.all_firing(train.z)[..., None] * pad(train.z - train.z.mean(dim=0), (0, 1), value=1.0)[:, None]
    ).flatten(1)
    X, y, row_weights = (part.double().numpy(force=True) for part in (matrix, train.targets, train.row_weights[:, 0]))
    return -RidgeCV(np.logspace(-4, 2, 7)).fit(X, y, row_weights).best_score_
