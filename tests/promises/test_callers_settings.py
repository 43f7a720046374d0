"""The settings of the program around us change nothing, and memory stays in step with the job."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_iris

from tsk_edge import FSREADATSKClassifier, HTSKClassifier, SparseTSKClassifier, TskEdgeError
from tsk_edge.signals import Windows

X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("family", [SparseTSKClassifier, HTSKClassifier, FSREADATSKClassifier])
def test_torchs_default_type_and_inference_mode_change_no_model(family):
    def probabilities():
        epochs = {name: 3 for name in family().get_params() if name.endswith("epochs")}
        return family(random_state=0, **epochs).fit(X, Y).partial_fit(X, Y).predict_proba(X)

    expected = probabilities()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            np.testing.assert_array_equal(probabilities(), expected)
            assert torch.get_default_dtype() == torch.float64 and torch.is_inference_mode_enabled()
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_device_without_float64_is_refused_in_one_line():
    with pytest.raises(TskEdgeError, match="device 'mps' cannot be used"):
        HTSKClassifier(device="mps").fit(X, Y)


def test_windows_of_a_dataframe_can_be_a_dataframe():
    samples = pd.DataFrame(np.random.default_rng(0).normal(size=(320, 2)), columns=["ax", "ay"])
    frame = Windows(32, 32).set_output(transform="pandas").fit_transform(samples)
    np.testing.assert_allclose(frame["ay mean"], samples["ay"].to_numpy().reshape(10, 32).mean(axis=1), atol=1e-6)


@pytest.mark.slow
def test_hundreds_of_classes_need_little_memory():
    script = """
import resource, numpy as np
from tsk_edge import SparseTSKClassifier
rng, y = np.random.default_rng(0), np.arange(900) % 300
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
SparseTSKClassifier(max_rules=4).fit(rng.normal(size=(300, 30))[y] + rng.normal(size=(900, 30)), y)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 700_000  # kilobytes
