"""Against files that highFIS really writes, and its own predictions."""

import sys

import highfis
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import answers_of, cli, refusal, run
from sklearn.datasets import load_wine
from sklearn.preprocessing import MinMaxScaler
from zoo import WHOLE_GRID, synthetic

import tsk_edge
from tsk_edge import Predictor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
RAW, CLASSES = load_wine(return_X_y=True)
SCALED = MinMaxScaler().fit_transform(RAW)
VARIANTS = {
    "AYATSK": [
        {},
        {"k": 10},
        {"consequent_batch_norm": True},
        {"mf_init": "kmeans", "sigma_scale": 4},
        {"mf_init": "fcm"},
    ],
    "MHTSK": [
        {},
        {"head_size": 4, "n_heads": 5, "consequent_batch_norm": True},
        {"head_size": 3, "rule_extraction": True},
    ],
    "TSK": [{}, {"sigma_scale": 0.1}, {"t_norm": "min", "mf": "gaussian_pi"}, {"t_norm": "dombi"}],
    "HTSK": [{}],
    "LogTSK": [{}],
    "HDFISProd": [{}, {"xi": 10, "sigma_scale": 0.1}],
    "HDFISMin": [{}, {"membership": "dimension_dependent"}],
    "DombiTSK": [{}],
    "ADMTSK": [
        {},
        {"membership": "extended", "k": 3},
        {"membership": "traditional"},
        {"adaptive": False, "lambda_": 2},
    ],
    "ADATSK": [{}, {"mf_init": "kmeans"}],
    "ADPTSK": [{}, {"k": 2, "kappa": 50, "xi": 60}],
    "FSREADATSK": [{}],
    "DGTSK": [{}, {"structural_pruning": False}],
    "DGALETSK": [{}, {"input_configs": [highfis.InputConfig(name=f"x{13 - place}") for place in range(13)]}],
}


def briefly_trained(name, **parameters):
    estimator = getattr(highfis, name)
    epochs = {key: 10 for key in estimator().get_params() if key.endswith("epochs")}
    return estimator(random_state=0, **epochs, **parameters)


def cases():
    """Each family's defaults in both tasks. Unless the whole grid is asked for, its options take the tasks in turn."""
    for family, variants in VARIANTS.items():
        for turn, parameters in enumerate(variants):
            tasks = ["Classifier", "Regressor"]
            for task in tasks if WHOLE_GRID or not parameters or family in ("AYATSK", "MHTSK") else [tasks[turn % 2]]:
                yield pytest.param(family, task, parameters, id=f"{family}{task}-{turn}")


@pytest.mark.parametrize("family, task, parameters", list(cases()))
def test_an_import_gives_highfis_own_answers(family, task, parameters):
    y = np.array(["x", "y", "zz"])[CLASSES] if task == "Classifier" else CLASSES + SCALED[:, 0]
    theirs = briefly_trained(family + task, **parameters).fit(SCALED[::2], y[::2])
    theirs.save("theirs.pt")
    tsk_edge.export("theirs.pt", "model.c", data=RAW, scale_from=RAW)
    for options, X in (({"prescaled": True}, SCALED), ({"scale_from": RAW}, RAW)):
        tsk_edge.export("theirs.pt", "model.onnx", data=X, **options)
        ours = Predictor("model.onnx")
        np.testing.assert_allclose(answers_of(ours, X), answers_of(theirs, SCALED), atol=1e-4, rtol=0)
        if task == "Classifier":
            np.testing.assert_array_equal(ours.predict(X), theirs.predict(SCALED))


def test_a_wide_import_merges_its_coinciding_rules():
    X, _, y = synthetic(30, 1100)
    X = MinMaxScaler().fit_transform(X)
    theirs = highfis.MHTSKClassifier(epochs=3, n_heads=8, head_size=60, random_state=0).fit(X, y)
    theirs.save("theirs.pt")
    report = tsk_edge.export("theirs.pt", "model.onnx", prescaled=True)
    assert report.distinct_rules < report.rules == 24
    np.testing.assert_allclose(Predictor("model.onnx").predict_proba(X), theirs.predict_proba(X), atol=1e-4, rtol=0)


def test_the_command_asks_for_the_scaling_and_needs_no_highfis():
    frame = pd.DataFrame(RAW, columns=[f"f{i}" for i in range(13)])
    theirs = highfis.AYATSKClassifier(epochs=40).fit(pd.DataFrame(SCALED, columns=frame.columns), CLASSES)
    theirs.save("theirs.pt")
    frame[frame.columns[::-1]].assign(y=CLASSES).to_csv("train.csv", index=False)
    assert "--scale-from DATA" in refusal("export", "theirs.pt") and "--prescaled" in refusal("export", "theirs.pt")
    program = "import sys; sys.modules['highfis'] = None; from tsk_edge.cli import main; main()"
    run(sys.executable, "-c", program, "export", "theirs.pt", "--scale-from", "train.csv")
    np.testing.assert_array_equal(Predictor("theirs.onnx").predict(frame), theirs.predict(SCALED))
    cli("verify", "theirs.onnx", "--against", "theirs.pt", "--scale-from", "train.csv")
    assert "highFIS checkpoint" in refusal("inspect", "theirs.pt")
    cli("export", "theirs.pt", "--prescaled")
    assert "Rule 3" in cli("inspect", "theirs.onnx", "--rules", "--html", "report.html").stdout


def test_load_gives_a_rule_base_that_can_be_saved():
    theirs = briefly_trained("HTSKClassifier").fit(SCALED, CLASSES)
    theirs.save("theirs.pt")
    with pytest.raises(tsk_edge.TskEdgeError, match="scale_from="):
        tsk_edge.load("theirs.pt")
    tsk_edge.load("theirs.pt", scale_from=RAW).save("ours.pt")
    for model, X in ((tsk_edge.load("ours.pt"), RAW), (tsk_edge.load("theirs.pt", prescaled=True), SCALED)):
        np.testing.assert_allclose(model.predict_proba(X), theirs.predict_proba(SCALED), atol=1e-4, rtol=0)
    with pytest.raises(tsk_edge.TskEdgeError, match="holds its own scaling"):
        tsk_edge.load("ours.pt", prescaled=True)


def test_a_gated_import_reads_only_what_it_kept():
    theirs = briefly_trained("DGTSKClassifier").fit(SCALED, CLASSES)
    theirs.save("theirs.pt")
    kept = set(torch.load("theirs.pt")["model_init"]["input_mfs_config"])
    unread = tsk_edge.export("theirs.pt", "model.onnx", prescaled=True).unread_columns
    assert 0 < len(unread) < 13 and set(unread) == {f"x{column + 1}" for column in range(13)} - kept


def test_dombis_odds_have_highfis_floor_at_a_sets_very_centre():
    X = SCALED[:, [6, 12]]  # lambda is then 0.25, and the floor 2^-23 counts as 0.02
    theirs = briefly_trained("ADMTSKRegressor").fit(X, CLASSES + X[:, 0])
    theirs.save("theirs.pt")
    tsk_edge.export("theirs.pt", "model.onnx", prescaled=True)
    ours = Predictor("model.onnx")
    rows = np.column_stack([ours.rule_base_.antecedents.centres[:, 0], [0.9] * 3])
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows), atol=1e-5)


@pytest.mark.parametrize(
    "name, option, named",
    [
        ("TSKClassifier", {"mf": "bell"}, "mf='bell'"),
        ("TSKRegressor", {"mf": "triangular"}, "mf='triangular'"),
        ("TSKClassifier", {"t_norm": "yager"}, "t_norm='yager'"),
        ("TSKClassifier", {"defuzzifier": "inv_log"}, "defuzzifier='inv_log'"),
        ("ADPTSKClassifier", {"eps": 0.001}, "eps="),
        ("ADPTSKClassifier", {"k": 20}, "k=20"),
    ],
)
def test_options_that_cannot_be_reproduced_are_refused_by_name(name, option, named):
    briefly_trained(name, **option).fit(SCALED, CLASSES).save("theirs.pt")
    assert named in refusal("export", "theirs.pt", "--prescaled")


@pytest.mark.parametrize(
    "part, change, named",
    [
        (None, {"estimator_class": "NewTSKClassifier"}, "'NewTSKClassifier'"),
        ("model_init", {"consequent_mode": "re"}, "consequent_mode='re'"),
        ("model_state_dict", {"rule_layer.gates_enabled": torch.tensor(1)}, "gates_enabled"),
    ],
)
def test_unknown_families_and_gates_that_still_act_are_refused_by_name(part, change, named):
    briefly_trained("DGTSKClassifier").fit(SCALED, CLASSES).save("theirs.pt")
    archive = torch.load("theirs.pt")
    archive.get(part, archive).update(change)
    torch.save(archive, "theirs.pt")
    assert named in refusal("export", "theirs.pt", "--prescaled")
