"""TSK: a few rules over all features, with Gaussian sets under the product."""

from tsk_edge.estimators.parameters import with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import ClusteredEstimator
from tsk_edge.formulas.aggregations import Product


@with_parameters
class TSK(ClusteredEstimator):
    family = "tsk"
    aggregation = Product()

    sigma_scale: float = 4.0  # the product of sets as narrow as their clusters gives each row to one rule


@with_parameters
class TSKClassifier(TSK, PublishedClassifier):
    """The classical TSK classifier (Takagi and Sugeno 1985): `n_mfs` rules from k-means, over all features."""

    loss: str = "cross_entropy"


@with_parameters
class TSKRegressor(TSK, PublishedRegressor):
    """The classical TSK regressor: `n_mfs` rules from k-means, with consequents by least squares."""

    consequents: str = "auto"
