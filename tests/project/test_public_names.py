"""What help() and an editor show of the public names."""

import inspect
import re
import sys

import jedi
import pytest
from helpers import ROOT
from zoo import ESTIMATORS, tasks_tried

import tsk_edge

CALLABLES = sorted(set(tsk_edge.__all__) - {"TskEdgeError"})
NOT_SAMPLED = {kind.__name__ for (family, task), kind in ESTIMATORS.items() if task not in tasks_tried(family)}


def test_the_public_names():
    families = ["SparseTSK", "AYATSK", "MHTSK", "HTSK", "TSK", "LogTSK", "HDFISProd", "HDFISMin", "DombiTSK", "ADMTSK"]
    families += ["ADATSK", "ADPTSK", "FSREADATSK", "DGTSK", "DGALETSK"]
    estimators = {family + task for family in families for task in ("Classifier", "Regressor")}
    others = {"DriftMonitor", "Predictor", "RuleBase", "TSKAnomalyDetector", "TskEdgeError", "save", "load", "export"}
    assert set(tsk_edge.__all__) == estimators | others
    assert all(callable(getattr(tsk_edge, name)) for name in tsk_edge.__all__)
    assert {getattr(tsk_edge, name) for name in estimators} == set(ESTIMATORS.values())


@pytest.mark.parametrize("name", CALLABLES)
def test_help_describes_every_parameter(name):
    described = re.findall(r"^(\w+) : .*\n    \S", inspect.getdoc(getattr(tsk_edge, name)), re.M)
    parameters = list(inspect.signature(getattr(tsk_edge, name)).parameters)
    assert described[: len(parameters)] == parameters


@pytest.mark.parametrize("name", sorted(set(CALLABLES) - NOT_SAMPLED))
@pytest.mark.slow
def test_an_editor_shows_every_parameter(name, monkeypatch, tmp_path_factory):
    # In one shared cache, a worker may read a file that another is still writing.
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path_factory.getbasetemp() / "jedi")
    project = jedi.Project(ROOT, environment_path=sys.executable)
    [signature] = jedi.Script(f"import tsk_edge\ntsk_edge.{name}(", project=project).get_signatures()
    assert {parameter.name for parameter in signature.params} == set(
        inspect.signature(getattr(tsk_edge, name)).parameters
    )
