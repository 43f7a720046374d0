import gc
import os
import shutil

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")  # "all cores" is one, as the tests themselves use the others

import numpy as np
import pytest
import shared_fits  # noqa: F401  (the first process makes its folder)
from hypothesis import HealthCheck, settings
from shortfalls import SHORTFALLS

import tsk_edge

WINE, AYATSK_WINE = "sparse-classifier-named", "ayatsk-classifier-named"

# HYPOTHESIS_PROFILE=fuzz runs the property tests at random, and for much longer.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_COMMON)
settings.register_profile("fuzz", derandomize=False, max_examples=5000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure():
    gc.set_threshold(20_000)  # at Python's 700, collecting takes a fifth of the time of importing


def pytest_collection_modifyitems(items):
    for item in items:
        name, _, parameter = item.name.partition("[")
        for ending, reason in SHORTFALLS.get(name, {}).items():
            if f"-{parameter}".endswith(f"-{ending}]"):
                item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through all of torch and thousands of tests


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fitted(case):
    import zoo  # not at the top, or the process that only hands out tests would load torch while its workers wait

    return zoo.fitted(case)


def _files_of(case, folder):
    model, X, y = fitted(case)
    model.save(folder / "wine.pt")
    tsk_edge.export(model, folder / "wine.onnx")
    X.assign(cultivar=y).to_csv(folder / "wine.csv", index=False)
    return folder


@pytest.fixture(scope="session")
def wine_files(tmp_path_factory):
    """A folder with wine.pt, wine.onnx and wine.csv, whose target is `cultivar`."""
    return _files_of(WINE, tmp_path_factory.mktemp("wine"))


@pytest.fixture
def wine(wine_files, tmp_path):
    """The same files in the working folder; gives the model, X and y."""
    shutil.copytree(wine_files, tmp_path, dirs_exist_ok=True)
    return fitted(WINE)


@pytest.fixture(scope="session")
def ayatsk_wine_files(tmp_path_factory):
    """For tests that need three rules which each read all 13 columns."""
    return _files_of(AYATSK_WINE, tmp_path_factory.mktemp("ayatsk_wine"))


@pytest.fixture
def ayatsk_wine(ayatsk_wine_files, tmp_path):
    shutil.copytree(ayatsk_wine_files, tmp_path, dirs_exist_ok=True)
    return fitted(AYATSK_WINE)
