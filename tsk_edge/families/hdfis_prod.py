"""HDFIS-prod: the product of Gaussian sets, which widen with the number of features."""

from tsk_edge.estimators.parameters import number, parameter, with_parameters
from tsk_edge.estimators.published import PublishedClassifier, PublishedRegressor
from tsk_edge.estimators.starts import Formulas, GridEstimator
from tsk_edge.formulas.aggregations import Product
from tsk_edge.formulas.memberships import Gaussian
from tsk_edge.rulebase import Antecedents
from tsk_edge.training.sets import Sets, WidenedSets


@with_parameters
class HDFISProd(GridEstimator):
    family = "hdfis-prod"

    epochs: int = 100
    learning_rate: float | str = 0.01
    batch_size: int | str | None = 64
    xi: float = parameter(
        745.0,
        "A set is exp(-offset^2 / (D / xi + sigma^2)), for D features.",
        number("from 1 to 1e6", lambda xi: 1 <= xi <= 1e6),
    )

    def _formulas(self, n_features: int) -> Formulas:
        return Gaussian(), Product()

    def _sets(self, start: Antecedents) -> Sets:
        return WidenedSets(start, widening=start.n_conditions / float(self.xi))


@with_parameters
class HDFISProdClassifier(HDFISProd, PublishedClassifier):
    """HDFIS-prod classifier (Xue, Wang, Zhang and Pal 2024): `n_mfs` rules over all features."""


@with_parameters
class HDFISProdRegressor(HDFISProd, PublishedRegressor):
    """HDFIS-prod regressor: `n_mfs` rules over all features, with consequents by least squares."""

    consequents: str = "auto"
