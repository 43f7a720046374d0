"""Train readable Takagi-Sugeno-Kang fuzzy models and run them on small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsk_edge.errors import TskEdgeError, needs_extra
from tsk_edge.version import __version__ as __version__

if TYPE_CHECKING:
    from tsk_edge.estimators import AYATSKClassifier, AYATSKRegressor, MHTSKClassifier, MHTSKRegressor
    from tsk_edge.exporting.api import export
    from tsk_edge.persistence import load, save
    from tsk_edge.runtimes.predictor import Predictor

__all__ = [
    "AYATSKClassifier",
    "AYATSKRegressor",
    "MHTSKClassifier",
    "MHTSKRegressor",
    "Predictor",
    "TskEdgeError",
    "export",
    "load",
    "save",
]

# Names are imported on first use, so that a board never pays for torch.
_HOMES = {
    "AYATSKClassifier": "estimators",
    "AYATSKRegressor": "estimators",
    "MHTSKClassifier": "estimators",
    "MHTSKRegressor": "estimators",
    "Predictor": "runtimes.predictor",
    "export": "exporting.api",
    "load": "persistence",
    "save": "persistence",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tsk_edge' has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"tsk_edge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
