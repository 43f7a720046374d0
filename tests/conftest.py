import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings
from shortfalls import SHORTFALLS
from zoo import fitted

import tsk_edge

# HYPOTHESIS_PROFILE=fuzz runs the property tests at random, and for much longer.
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=60, **_COMMON)
settings.register_profile("fuzz", derandomize=False, max_examples=5000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_collection_modifyitems(items):
    for item in items:
        name, _, parameter = item.name.partition("[")
        for ending, reason in SHORTFALLS.get(name, {}).items():
            if f"-{parameter}".endswith(f"-{ending}]"):
                item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def wine_files(tmp_path_factory):
    """A folder with wine.pt, wine.onnx and wine.csv, whose target is `cultivar`."""
    folder = tmp_path_factory.mktemp("wine")
    model, X, y = fitted("ayatsk-classifier-named")
    model.save(folder / "wine.pt")
    tsk_edge.export(model, folder / "wine.onnx")
    X.assign(cultivar=y).to_csv(folder / "wine.csv", index=False)
    return folder


@pytest.fixture
def wine(wine_files, tmp_path):
    """The same files in the working folder; gives the model, X and y."""
    for path in wine_files.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    return fitted("ayatsk-classifier-named")
