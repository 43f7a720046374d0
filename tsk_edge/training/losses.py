"""What training minimises."""

from collections.abc import Callable

from torch import Tensor

from tsk_edge.training.examples import Examples

Loss = Callable[[Tensor, Examples], Tensor]  # from a batch's scores to one number


def squared_error(scores: Tensor, batch: Examples) -> Tensor:
    return ((scores - batch.targets).square() * batch.row_weights).mean()


def half_summed_squares(scores: Tensor, batch: Examples) -> Tensor:
    """The squared error on the papers' scale, which matters under plain descent."""
    return squared_error(scores, batch) * (scores.shape[1] / 2)


def cross_entropy(scores: Tensor, batch: Examples) -> Tensor:
    """It takes the scores as logits."""
    by_row = -(batch.targets * scores.log_softmax(dim=1)).sum(dim=1, keepdim=True)
    return (by_row * batch.row_weights).mean()


def unevenness(firing: Tensor) -> Tensor:
    """Cui, Wu and Huang's uniform regularisation: how far the rules' mean firing is from an even share."""
    return (firing.mean(dim=0) - 1 / firing.shape[1]).square().sum()


LOSSES: dict[str, Loss] = {"squared_error": squared_error, "cross_entropy": cross_entropy}
