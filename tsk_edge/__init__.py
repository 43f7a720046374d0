"""Train readable Takagi-Sugeno-Kang fuzzy models and run them on small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tsk_edge.errors import TskEdgeError as TskEdgeError
from tsk_edge.errors import needs_extra
from tsk_edge.registry import FAMILIES, TASKS, module_of
from tsk_edge.version import __version__ as __version__

if TYPE_CHECKING:  # for editors, which do not run __getattr__
    from tsk_edge.explain.drift import DriftMonitor as DriftMonitor
    from tsk_edge.exporters.api import export as export
    from tsk_edge.families.adatsk import ADATSKClassifier as ADATSKClassifier
    from tsk_edge.families.adatsk import ADATSKRegressor as ADATSKRegressor
    from tsk_edge.families.admtsk import ADMTSKClassifier as ADMTSKClassifier
    from tsk_edge.families.admtsk import ADMTSKRegressor as ADMTSKRegressor
    from tsk_edge.families.adptsk import ADPTSKClassifier as ADPTSKClassifier
    from tsk_edge.families.adptsk import ADPTSKRegressor as ADPTSKRegressor
    from tsk_edge.families.ayatsk import AYATSKClassifier as AYATSKClassifier
    from tsk_edge.families.ayatsk import AYATSKRegressor as AYATSKRegressor
    from tsk_edge.families.dg_aletsk import DGALETSKClassifier as DGALETSKClassifier
    from tsk_edge.families.dg_aletsk import DGALETSKRegressor as DGALETSKRegressor
    from tsk_edge.families.dg_tsk import DGTSKClassifier as DGTSKClassifier
    from tsk_edge.families.dg_tsk import DGTSKRegressor as DGTSKRegressor
    from tsk_edge.families.dombitsk import DombiTSKClassifier as DombiTSKClassifier
    from tsk_edge.families.dombitsk import DombiTSKRegressor as DombiTSKRegressor
    from tsk_edge.families.fsre_adatsk import FSREADATSKClassifier as FSREADATSKClassifier
    from tsk_edge.families.fsre_adatsk import FSREADATSKRegressor as FSREADATSKRegressor
    from tsk_edge.families.hdfis_min import HDFISMinClassifier as HDFISMinClassifier
    from tsk_edge.families.hdfis_min import HDFISMinRegressor as HDFISMinRegressor
    from tsk_edge.families.hdfis_prod import HDFISProdClassifier as HDFISProdClassifier
    from tsk_edge.families.hdfis_prod import HDFISProdRegressor as HDFISProdRegressor
    from tsk_edge.families.htsk import HTSKClassifier as HTSKClassifier
    from tsk_edge.families.htsk import HTSKRegressor as HTSKRegressor
    from tsk_edge.families.logtsk import LogTSKClassifier as LogTSKClassifier
    from tsk_edge.families.logtsk import LogTSKRegressor as LogTSKRegressor
    from tsk_edge.families.mhtsk import MHTSKClassifier as MHTSKClassifier
    from tsk_edge.families.mhtsk import MHTSKRegressor as MHTSKRegressor
    from tsk_edge.families.modes import TSKAnomalyDetector as TSKAnomalyDetector
    from tsk_edge.families.sparse import SparseTSKClassifier as SparseTSKClassifier
    from tsk_edge.families.sparse import SparseTSKRegressor as SparseTSKRegressor
    from tsk_edge.families.tsk import TSKClassifier as TSKClassifier
    from tsk_edge.families.tsk import TSKRegressor as TSKRegressor
    from tsk_edge.persistence import load as load
    from tsk_edge.persistence import save as save
    from tsk_edge.rulebase import RuleBase as RuleBase
    from tsk_edge.runtimes.predictor import Predictor as Predictor

# Names are imported on first use, so that a board never pays for torch.
_HOMES = {
    "DriftMonitor": "tsk_edge.explain.drift",
    "Predictor": "tsk_edge.runtimes.predictor",
    "RuleBase": "tsk_edge.rulebase",
    "TSKAnomalyDetector": "tsk_edge.families.modes",
    "export": "tsk_edge.exporters.api",
    "load": "tsk_edge.persistence",
    "save": "tsk_edge.persistence",
}
_HOMES |= {family.class_name(task): module_of(name) for name, family in FAMILIES.items() for task in TASKS}
__all__ = sorted([*_HOMES, "TskEdgeError"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tsk_edge' has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
