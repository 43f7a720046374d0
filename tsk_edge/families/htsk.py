"""HTSK: a few rules over all features, with Gaussian sets under the geometric mean."""

from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import ClusteredEstimator
from tsk_edge.formulas.aggregations import GeometricMean


@with_parameters
class HTSK(ClusteredEstimator):
    family = "htsk"
    aggregation = GeometricMean()


@with_parameters
class HTSKClassifier(HTSK, PublishedClassifier):
    """High-dimensional TSK classifier (Cui, Wu and Xu 2021): `n_mfs` rules from k-means, over all features."""

    loss: str = "cross_entropy"


@with_parameters
class HTSKRegressor(HTSK, PublishedRegressor):
    """High-dimensional TSK regressor: `n_mfs` rules from k-means, with consequents by least squares."""

    consequents: str = "auto"
