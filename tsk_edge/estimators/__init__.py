"""The scikit-learn estimators: each is a model family joined to a task."""

from dataclasses import dataclass

from tsk_edge.estimators.ayatsk import AYATSK
from tsk_edge.estimators.base import TSKEstimator
from tsk_edge.estimators.mhtsk import MHTSK
from tsk_edge.estimators.tasks import Classifier, Regressor


@dataclass(eq=False, repr=False, kw_only=True)
class AYATSKClassifier(AYATSK, Classifier):
    """Adaptive Yager T-norm TSK classifier (Xue, Yang and Wang 2025). docs/api.md lists the parameters."""


@dataclass(eq=False, repr=False, kw_only=True)
class AYATSKRegressor(AYATSK, Regressor):
    """AYATSK extended to regression. docs/api.md lists the parameters."""

    consequents: str = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class MHTSKClassifier(MHTSK, Classifier):
    """Multihead TSK classifier (Bian, Chang, Wang and Pal 2025). docs/api.md lists the parameters."""


@dataclass(eq=False, repr=False, kw_only=True)
class MHTSKRegressor(MHTSK, Regressor):
    """Multihead TSK regressor. docs/api.md lists the parameters."""

    epochs: int = 10  # they only shape the sets, which overfit if trained for long; ridge then fits the consequents
    consequents: str = "auto"


ESTIMATORS: dict[tuple[str, str], type[TSKEstimator]] = {
    ("ayatsk", "classification"): AYATSKClassifier,
    ("ayatsk", "regression"): AYATSKRegressor,
    ("mhtsk", "classification"): MHTSKClassifier,
    ("mhtsk", "regression"): MHTSKRegressor,
}
