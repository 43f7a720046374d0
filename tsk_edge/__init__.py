"""Train readable Takagi-Sugeno-Kang fuzzy models and run them on small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsk_edge.errors import TskEdgeError as TskEdgeError
from tsk_edge.errors import needs_extra
from tsk_edge.registry import FAMILIES, TASKS
from tsk_edge.version import __version__ as __version__

if TYPE_CHECKING:  # for editors, which do not run __getattr__
    from tsk_edge.exporting.api import export as export
    from tsk_edge.families.ayatsk import AYATSKClassifier as AYATSKClassifier
    from tsk_edge.families.ayatsk import AYATSKRegressor as AYATSKRegressor
    from tsk_edge.families.htsk import HTSKClassifier as HTSKClassifier
    from tsk_edge.families.htsk import HTSKRegressor as HTSKRegressor
    from tsk_edge.families.mhtsk import MHTSKClassifier as MHTSKClassifier
    from tsk_edge.families.mhtsk import MHTSKRegressor as MHTSKRegressor
    from tsk_edge.families.sparse import SparseTSKClassifier as SparseTSKClassifier
    from tsk_edge.families.sparse import SparseTSKRegressor as SparseTSKRegressor
    from tsk_edge.persistence import load as load
    from tsk_edge.persistence import save as save
    from tsk_edge.runtimes.predictor import Predictor as Predictor

# Names are imported on first use, so that a board never pays for torch.
_HOMES = {"Predictor": "runtimes.predictor", "export": "exporting.api", "load": "persistence", "save": "persistence"}
_HOMES |= {family.class_name(task): f"families.{name}" for name, family in FAMILIES.items() for task in TASKS}
__all__ = sorted([*_HOMES, "TskEdgeError"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tsk_edge' has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"tsk_edge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
