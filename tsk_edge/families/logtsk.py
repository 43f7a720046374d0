"""LogTSK: as TSK, but a rule's strength falls only as the inverse of its squared distance."""

from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import ClusteredEstimator
from tsk_edge.formulas.aggregations import InverseLog


@with_parameters
class LogTSK(ClusteredEstimator):
    family = "logtsk"
    aggregation = InverseLog()

    n_mfs: int = 5


@with_parameters
class LogTSKClassifier(LogTSK, PublishedClassifier):
    """LogTSK classifier (Cui, Wu and Xu 2021): `n_mfs` rules from k-means, over all features."""

    loss: str = "cross_entropy"


@with_parameters
class LogTSKRegressor(LogTSK, PublishedRegressor):
    """LogTSK regressor: `n_mfs` rules from k-means, with consequents by least squares."""

    consequents: str = "auto"
