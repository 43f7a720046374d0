"""What a rule base keeps of its training rows."""

import torch
from torch import Tensor

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.profile import Profile
from tsk_edge.training.network import Network


def _total_variance(values: Tensor) -> float:
    return values.var(dim=0, correction=0).sum().item()


@torch.no_grad()
def scores_and_profile(network: Network, z: Tensor) -> tuple[Array, Profile]:
    """Both come from one pass over the training rows."""
    chunks, chunk_scores = network.chunks(z), []
    total_firing = peak_firing = z.new_zeros(len(network.biases))
    for chunk in chunks:
        firing = network.firing(chunk)
        chunk_scores.append(network.mix(chunk, firing))
        total_firing = total_firing + firing.sum(dim=0)
        peak_firing = peak_firing.maximum(firing.amax(dim=0))
    scores, mean_firing = torch.cat(chunk_scores), total_firing / len(z)
    require(scores.isfinite().all(), "training went non-finite; lower learning_rate")
    linear_scores = torch.cat([network.mix(chunk, mean_firing) for chunk in chunks])
    nonlinear_share = _total_variance(scores - linear_scores) / max(_total_variance(scores), 1e-12)
    profile = Profile(
        feature_means=z.mean(dim=0).numpy(force=True),
        feature_deviations=z.std(dim=0, correction=0).numpy(force=True),
        mean_firing=mean_firing.numpy(force=True),
        peak_firing=peak_firing.numpy(force=True),
        nonlinearity=round(nonlinear_share**0.5, 4),
    )
    return scores.numpy(force=True), profile
