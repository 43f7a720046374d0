"""Ridge in the dual for many long rows, in time that grows linearly with them.

Lanczos steps reduce the kernel, as one vector sees it, to a small tridiagonal matrix that serves all penalties at once.
The penalty has the least generalised cross-validation error, |inverse y|^2 / trace(inverse)^2, which is the
leave-one-out error with all leverages taken as equal. Random probes estimate the trace.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import torch
from torch import Tensor

if TYPE_CHECKING:
    from tsk_edge.training.ridge import Design

_PROBES = 3
_STEPS_IN_A_ROUND, _MOST_STEPS = 10, 300
_TOLERANCE = 3e-3  # of a solution's residual
_NO_GAIN = 1e-3  # a weaker penalty that lowers the error by a smaller share is not worth more steps


class _Products:
    """Products with the design matrix, which is never built."""

    def __init__(self, design: "Design") -> None:
        self.column_means, self.root_weights = design.column_means, design.root_weights
        features, lines = design.network.term_features, (design.z - design.mean).T.contiguous()
        # For each head, (terms + 1) x rows and its rules x 1 x rows. Their products are its part of the matrix.
        self.reads = [torch.nn.functional.pad(lines[head].double(), (0, 0, 0, 1), value=1.0) for head in features]
        self.firing = design.firing.T.contiguous().double().view(len(features), -1, 1, len(design.z))

    def times(self, weights: Tensor) -> Tensor:
        """From width x vectors to rows x vectors."""
        by_head = weights.reshape(*self.firing.shape[:2], -1, weights.shape[1]).mT.contiguous()
        scores = weights.new_zeros(weights.shape[1], len(self.root_weights))
        for read, firing, by_rule in zip(self.reads, self.firing, by_head, strict=True):
            scores += (by_rule @ read).mul_(firing).sum(dim=0)
        return (scores.T - self.column_means @ weights) * self.root_weights

    def transposed_times(self, duals: Tensor) -> Tensor:
        """From rows x vectors to width x vectors."""
        lines = (duals * self.root_weights).T.contiguous()
        by_rule = torch.cat([(firing * lines) @ read.T for read, firing in zip(self.reads, self.firing, strict=True)])
        return by_rule.mT.flatten(0, 1) - self.column_means.outer(lines.sum(dim=1))


def _lanczos(products: _Products, starts: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """After each round, for each start: the basis (steps x rows), the kernel in it, and the size of what it omits."""
    basis = torch.nn.functional.normalize(starts, dim=1, eps=1e-300)[:, None]
    diagonal, beside = [], []
    for step in range(1, _MOST_STEPS + 1):
        product = products.times(products.transposed_times(basis[:, -1].T)).T[:, None]
        diagonal.append((product[:, 0] * basis[:, -1]).sum(dim=1))
        for _ in range(2):  # once leaves too much rounding
            product = product - product @ basis.mT @ basis
        beside.append(product[:, 0].norm(dim=1))
        if step % _STEPS_IN_A_ROUND == 0:
            below = torch.diag_embed(torch.stack(beside[:-1], dim=1), offset=-1)  # eigh reads the lower triangle alone
            yield basis, torch.diag_embed(torch.stack(diagonal, dim=1)) + below, beside[-1]
        basis = torch.cat([basis, torch.nn.functional.normalize(product, dim=2, eps=1e-300)], dim=1)


def solve_by_lanczos(design: "Design", targets: Tensor) -> tuple[Tensor, float]:
    n_outputs, intercept = targets.shape[1], design.shares.T.sqrt()
    probes = torch.randn(_PROBES, len(targets), generator=torch.Generator().manual_seed(0)).to(targets).sign()
    probes -= probes @ intercept.T * intercept  # centring leaves the kernel empty in that direction
    sizes, products = targets.norm(dim=0), _Products(design)
    for basis, kernel, omitted in _lanczos(products, torch.cat([targets.T, probes])):
        eigenvalues, vectors = torch.linalg.eigh(kernel)
        penalties = design.penalties(eigenvalues.max())
        inverses = 1 / (eigenvalues.clamp_min(0)[..., None] + penalties)
        solutions = vectors @ (vectors[:, 0, :, None] * inverses)  # starts x steps x penalties
        errors = sizes.square() @ solutions[:n_outputs].square().sum(dim=1) / solutions[n_outputs:, 0].sum(dim=0) ** 2
        residuals = omitted[:, None] * solutions[:, -1].abs()
        residuals[n_outputs:] **= 2  # a trace converges with their square
        is_solved = residuals.amax(dim=0) < _TOLERANCE
        n_solved = max(1, int(is_solved.cumprod(dim=0).sum()))  # strong penalties converge first
        best = int(errors[:n_solved].argmin())
        duals = (sizes[:, None] * (solutions[:n_outputs, None, :, best] @ basis[:n_outputs])[:, 0]).T
        if errors[best] <= (1 + _NO_GAIN) * errors[: n_solved + 4].min():
            break
    return products.transposed_times(duals), penalties[best].item()
