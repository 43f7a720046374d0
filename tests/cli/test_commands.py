import csv
import gzip
import io
import json
import os
import re
import select
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TSK_EDGE, cli, public_data, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from zoo import TRIED, WHOLE_GRID, synthetic

import tsk_edge
from tsk_edge import AYATSKClassifier, Predictor
from tsk_edge.data.csv_output import csv_lines, text_cells
from tsk_edge.registry import FAMILIES

QUICK = ["--model", "ayatsk", "--set", "epochs=40", "--folds", "0"]


def predictions(*arguments, **options):
    return pd.read_csv(io.StringIO(cli("predict", *arguments, **options).stdout), keep_default_na=False)


@pytest.mark.parametrize(
    "name, options, n_rows",
    [
        ("winequality-red.csv", ["--target", "quality", "--folds", "2"], 1599),
        ("leukemia.npz", ["--model", "mhtsk"], 72),
        ("tecator.npz", [], 240),
    ],
)
@pytest.mark.slow
def test_the_main_job_on_real_data(name, options, n_rows):
    data = public_data(name)
    quality = json.loads(cli("train", data, *options, "--json").stdout)["quality"]
    assert quality["r2"] > 0.95 if "r2" in quality else quality["accuracy"] > quality["baseline_accuracy"] + 0.1
    cli("export", "model.pt", "--data", data)
    assert len(predictions("model.onnx", data)) == n_rows


@pytest.mark.slow
def test_train_says_what_it_picked_and_measures_on_unseen_rows():
    X, target, _ = synthetic(60, 30)
    noise = np.random.default_rng(1).integers(0, 2, 60)
    pd.DataFrame(X).add_prefix("f").assign(noise=noise, amount=target).to_csv("data.csv", index=False)
    result = cli("train", "data.csv", "--target", "noise", "--model", "ayatsk", "--json")
    assert "Task: classification" in result.stderr
    assert json.loads(result.stdout)["quality"]["accuracy"] < 0.7
    assert json.loads(cli("evaluate", "model.pt", "data.csv", "--target", "noise", "--json").stdout)["accuracy"] > 0.9
    assert "Task: regression" in cli("train", "data.csv", "--target", "amount", *QUICK).stderr
    assert (
        "always the mean"
        in cli("train", "data.csv", "--target", "noise", "--task", "regression", "--max-rules", "1").stdout
    )


def test_the_default_model_keeps_to_its_limits_and_shows_what_it_tried(wine):
    limits = ["--max-rules", "4", "--max-conditions", "2", "--max-terms", "0", "--max-features", "3", "--folds", "0"]
    shown = cli("train", "wine.csv", "--target", "cultivar", *limits).stdout
    assert (
        re.findall(r"(\d) rules?, without terms +accuracy", shown) == ["1", "2", "4"] and shown.count("<- chosen") == 1
    )
    summary = tsk_edge.load("model.pt").summary().as_data()
    assert (summary["family"], summary["rules"], summary["conditions_per_rule"]) == ("sparse", 4, 2)
    assert summary["features_used"] <= 3


def test_evaluate_agrees_with_scikit_learn_on_both_kinds_of_file(wine):
    model, X, y = wine
    y = np.where(np.arange(len(y)) % 9 == 0, "barolo", y)
    X.assign(cultivar=np.char.upper(y)).to_csv("test.csv", index=False)
    for path in ("wine.pt", "wine.onnx"):
        quality = json.loads(cli("evaluate", path, "test.csv", "--target", "cultivar", "--json").stdout)
        assert quality["accuracy"] == metrics.accuracy_score(y, model.predict(X))
        assert quality["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, model.predict(X)))
        assert quality["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(X)), abs=1e-5)
        assert quality["confusion"] == metrics.confusion_matrix(y, model.predict(X)).tolist()


def test_predict_matches_by_name_and_carries_an_id(wine):
    model, X, _ = wine
    ids = [f"{n:04}" for n in range(len(X))]
    X[X.columns[::-1]].rename(columns=str.title).assign(Bottle=ids, extra="a;b").to_csv("new.csv", sep=";", decimal=",")
    cli("predict", "wine.onnx", "new.csv", "--id", "bottle", "-o", "out.csv")
    found = pd.read_csv("out.csv", dtype={"Bottle": str})
    assert (found.Bottle.tolist(), found.prediction.tolist()) == (ids, model.predict(X).tolist())
    np.testing.assert_allclose(found[[f"probability_{c}" for c in model.classes_]], model.predict_proba(X), atol=1e-5)
    assert (
        predictions("wine.onnx", "-", stdin=X.to_csv(index=False, header=False)).prediction.tolist()
        == found.prediction.tolist()
    )
    assert "--drop NUMBER" in refusal("predict", "wine.onnx", "-", stdin=X.to_csv(header=False))
    assert len(predictions("wine.onnx", "-", "--drop", "1", stdin=X.to_csv(header=False))) == len(X)
    assert len(predictions("wine.onnx", "-", stdin=X[:0].to_csv(index=False))) == 0
    assert "no column named 'ash'" in refusal("predict", "wine.onnx", "-", stdin=X.drop(columns="ash").to_csv())


@pytest.mark.parametrize(
    "change, warns",
    [(lambda X: X, False), (lambda X: (X - X.mean()) / X.std(), True), (lambda X: X.assign(ash=X.ash * 1000), True)],
)
def test_predict_says_when_values_are_far_out_of_range(change, warns, wine):
    result = cli("predict", "wine.onnx", "-", stdin=change(wine[1]).to_csv(index=False))
    assert result.stderr.count("far outside the training range") == warns


def test_the_output_is_safe_in_a_spreadsheet():
    labels = ["=1+1", "@SUM(A1)", "-2", "+cmd|x", 'a,"b";=2']
    AYATSKClassifier(consequents="ridge", n_mfs=5, sigma_scale=0.1).fit(
        np.arange(20)[:, None] // 4, np.repeat(labels, 4)
    ).save("m.pt")
    cli("export", "m.pt")
    text = cli(
        "predict", "m.onnx", "-", "--id", "=id", stdin="=id,x\n" + "".join(f"-A{n},{n}\n" for n in range(5))
    ).stdout
    rows = list(csv.reader(io.StringIO(text)))
    assert [row[1] for row in rows[1:]] == ["'=1+1", "'@SUM(A1)", "-2", "'+cmd|x", 'a,"b";\'=2']
    assert [row[0] for row in rows[:2]] == ["'=id", "'-A0"]


def test_only_cells_that_a_spreadsheet_could_split_are_quoted():
    assert text_cells(["", "a b", "a;b", "a\tb", "a,b"]).tolist() == ["", "a b", '"a;b"', '"a\tb"', '"a,b"']


@given(texts=st.lists(st.text(st.sampled_from('ab ,;"\t\r\n%\\')), min_size=1, max_size=4))
def test_any_text_comes_back_from_the_csv(texts):
    written = csv_lines([text_cells(texts)], np.ones((len(texts), 1)), digits=6)
    assert list(csv.reader(io.StringIO(written, newline=""))) == [[text, "1"] for text in texts]


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.slow
def test_categories_and_filling_travel_with_the_model(family):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"level": rng.uniform(1, 9, 120).round(1), "site": rng.choice(["North", "East", "South", "South"], 120)}
    )
    frame["y"] = frame.level + 5 * (frame.site == "North")
    frame.loc[:5, "level"], frame.loc[6:9, "site"] = -200, ""
    frame.to_csv("data.csv", index=False)
    assert "line 2, column 'level': the value is missing" in refusal(
        "train", "data.csv", "--target", "y", "--missing", "-200"
    )
    cli(
        "train",
        "data.csv",
        "--target",
        "y",
        "--missing",
        "-200",
        "--impute",
        "median",
        "--model",
        family,
        "--folds",
        "2",
    )
    cli("export", "model.pt", "--data", "data.csv")
    cli("export", "model.pt", "--data", "data.csv", "--format", "c")
    median = frame.level[6:].median()
    new = pd.DataFrame(
        {"level": [median, -200, np.nan, 3, 3, 3], "site": ["East", "east", "EAST", "South", None, "North"]}
    )
    for found in (
        Predictor("model.onnx").predict(new),
        tsk_edge.load("model.pt").predict(new),
        predictions("model.onnx", "-", stdin=new.to_csv()).prediction,
    ):
        np.testing.assert_allclose(found, np.array(found)[[0, 0, 0, 3, 3, 5]], rtol=1e-5)
        np.testing.assert_allclose(found, [median] * 3 + [3, 3, 8], atol=0.7)
    assert "line 2, column 'site': 'West' is not one of 'East', 'North', 'South'" in refusal(
        "predict", "model.onnx", "-", stdin="level,site\n3,West\n"
    )
    filled, given = (predictions("model.onnx", "-", stdin=f"level,site\n3,{site}\n") for site in ("-200", "South"))
    assert filled.prediction[0] == given.prediction[0]
    assert "0 = East, 1 = North, 2 = South" in cli("inspect", "model.onnx").stdout
    assert np.isnan(Predictor("model.onnx").run(np.array([[3, 3], [3, 0.5]]))["prediction"]).all()


@pytest.mark.parametrize("preamble", ["", "logger ready\n", "HEADER"])
def test_each_line_of_a_stream_is_answered_as_it_arrives(preamble, wine):
    model, X, _ = wine
    header, *lines = X[::60].to_csv(index=False).splitlines(keepends=True)
    with subprocess.Popen(
        [*TSK_EDGE, "predict", "wine.onnx", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(preamble.replace("HEADER", header).encode())
        for line, label in zip(lines, model.predict(X[::60]), strict=True):
            process.stdin.write(line.encode())
            assert select.select([process.stdout], [], [], 60)[0], "the answer waits for more input"
            assert process.stdout.read(4096).decode().splitlines()[-1].startswith(label)
        process.stdin.close()
    assert process.returncode == 0


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_array_comes_through_a_pipe(pack, wine):
    model, X, _ = wine
    np.save("rows.npy", np.tile(X, (9, 1)))
    content = pack(Path("rows.npy").read_bytes())
    done = subprocess.run([*TSK_EDGE, "predict", "wine.onnx", "-"], input=content, capture_output=True, check=True)
    assert pd.read_csv(io.BytesIO(done.stdout)).prediction.tolist() == model.predict(X).tolist() * 9


def test_a_closed_pipe_ends_predict_quietly(wine):
    pd.concat([wine[1]] * 200).to_csv("long.csv", index=False)
    with subprocess.Popen(
        [*TSK_EDGE, "predict", "wine.onnx", "long.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


def test_redirections_that_would_lose_data_get_one_line(wine):
    for redirection, message in (
        ("- -o wine.csv <wine.csv", "also an input"),
        ("wine.csv >/dev/full", "No space left"),
    ):
        command = f"{shlex.join(TSK_EDGE)} predict wine.onnx {redirection}"
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and message in done.stderr


@pytest.mark.slow
def test_a_progress_bar_shows_on_a_terminal_alone(wine):
    arguments = ["train", "wine.csv", "--target", "cultivar", *QUICK]
    assert "%" not in cli(*arguments).stderr
    screen, terminal = os.openpty()
    subprocess.run([*TSK_EDGE, *arguments], stderr=terminal, check=True)
    assert b"[###" in os.read(screen, 1 << 16)


def test_names_that_the_terminal_cannot_show_are_escaped():
    model = AYATSKClassifier(epochs=1).fit(pd.DataFrame({"温度\x1b[2J": [1, 2]}), [0, 1])
    tsk_edge.export(model, "model.onnx")
    shown = run(*TSK_EDGE, "inspect", "model.onnx", "--rules", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert r"IF   \u6e29\u5ea6\x1b[2J is low" in shown


@pytest.mark.parametrize("words", [[0, 1, 2, 10, 11], [1, 2, 3], [0.5, 1.5, -1.0, 2.0]], ids=str)
def test_a_category_of_numbers_means_the_same_everywhere(words):
    frame = pd.DataFrame({"zone": words * 6, "level": np.arange(6 * len(words)) % 7 / 2})
    frame.assign(y=10 * frame.zone + 0.25).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "y", "--task", "regression", "--category", "zone", *QUICK)
    cli("export", "model.pt")
    predictor, as_text = Predictor("model.onnx"), frame.astype({"zone": str})
    found = [predictor.predict(rows) for rows in (frame, as_text, frame.to_dict("records"), frame.to_numpy())]
    found += [tsk_edge.load("model.pt").predict(frame), predictions("model.onnx", "data.csv").prediction]
    found.append(np.concatenate([predictor.predict(row) for row in frame.to_numpy()]))
    np.testing.assert_allclose(found, np.tile(10 * frame.zone + 0.25, (len(found), 1)), atol=0.01)
    assert all(line.count("zone is") == 1 for line in str(predictor.rules()).splitlines() if "IF" in line)


def test_names_that_are_numbers_match_in_any_notation_and_order():
    X, y, _ = synthetic(30, 3)
    frame = pd.DataFrame(X, columns=[850, 900, 950])
    frame.assign(fat=y).to_csv("data.csv", index=False)
    cli("train", "data.csv", "--target", "fat", *QUICK)
    cli("export", "model.pt")
    predictor, backwards = Predictor("model.onnx"), frame[[950, 900, 850]]
    np.testing.assert_array_equal(predictor.predict(backwards), predictor.predict(X))
    np.testing.assert_array_equal(predictor.predict(backwards.iloc[0]), predictor.predict(X[0]))
    found = predictions("model.onnx", "-", stdin=backwards.rename(columns=float).to_csv(index=False)).prediction
    np.testing.assert_allclose(found, predictor.predict(X), rtol=1e-6)


def test_a_models_marker_does_not_remove_a_class_and_no_row_vanishes_unsaid():
    X = pd.DataFrame({"glucose": np.arange(40.0)})
    y = (X.glucose > 20).astype(int)
    tsk_edge.export(make_pipeline(SimpleImputer(missing_values=0), AYATSKClassifier(epochs=9)).fit(X, y), "model.onnx")
    X.assign(y=y).to_csv("data.csv", index=False)
    assert json.loads(cli("evaluate", "model.onnx", "data.csv", "--target", "y", "--json").stdout)["rows"] == 40
    assert len(predictions("model.onnx", "-", stdin='glucose\n""\n1.5\n""\n2.5\n')) == 4
    assert "skipped 1 row" in cli("predict", "model.onnx", "-", stdin="glucose,y\n1.5,0\n,\n").stderr


@pytest.mark.parametrize("family", TRIED if WHOLE_GRID else ["sparse", "mhtsk"])
@pytest.mark.slow
def test_100_000_features(family):
    X, _, y = synthetic(8, 100_000)
    if FAMILIES[family].chooses_its_size:  # validation keeps it from learning noise by heart, so it needs a signal
        X[:, -40:] = np.eye(3)[y][:, np.arange(40) % 3] + 0.01 * np.random.default_rng(0).random((8, 40))
    np.savez("wide.npz", X=X, y=y)
    names, data = [f"g{n}" for n in range(100_000)], "wide.csv" if family == "sparse" else "wide.npz"
    if data == "wide.csv":  # the text reader is slow at this width, and the same for every family
        np.savetxt(data, np.column_stack([X, y]), "%.5g", ",", header=",".join([*names, "y"]))
    cli("train", data, "--target", "y", "--model", family, "--folds", "0")
    cli("export", "model.pt")
    predictor = Predictor("model.onnx")
    assert predictions("model.onnx", data).prediction.tolist() == predictor.predict(X).tolist() == y.tolist()
    assert data == "wide.npz" or predictor.feature_names_in_[-1] == "g99999"


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("train wine.csv --target cultivr", "did you mean 'cultivar'"),
        ("train wine.csv", "say which column to predict"),
        ("train wine.csv --target cultivar --model ayatsk --set epoch=3", "did you mean 'epochs'"),
        ("train wine.csv --target cultivar --set k=10", "no parameter 'k'; it belongs to --model ayatsk"),
        ("train wine.csv --target cultivar --model htsk --max-rules 3", "it belongs to --model sparse"),
        ("train wine.csv --target cultivar --model ayatsk --set k=one", "k must be above 1"),
        ("train wine.csv --target cultivar --set k", "name=value"),
        ("train wine.csv --target cultivar --set class_weight={'x':2}", "class_weight"),
        ("train wine.csv --target cultivar --model ayatsk --set learning_rate=1e30", "non-finite"),
        ("train wine.csv --target cultivar --task regression", "'barolo' is not a number"),
        ("train wine.csv --target cultivar -o wine.csv", "also an input"),
        ("train wine.csv --target cultivar -o nowhere/m.pt", "no folder nowhere"),
        ("train wine.csv --targt cultivar", "--target"),
        ("train one.csv --target y", "only one class"),
        ("train absent.csv --target y", "absent.csv: No such file"),
        ("inspect .", "Is a directory"),
        ("export wine.onnx", "is an ONNX file, not a checkpoint"),
        ("export wine.pt -o wine.pt", "also an input"),
        ("export wine.pt --prescaled", "holds its own scaling"),
        ("bench wine.pt", "is a checkpoint, not an ONNX file"),
        ("predict wine.csv wine.onnx", "not an ONNX file"),
        ("predict wine.onnx wine.pt", "no .npz of arrays"),
        ("predict wine.onnx wine.csv -o link.csv", "also an input"),
        ("predict wine.onnx late.csv -o old.csv", "line 180, column 'alcohol': 1e+39 is too large"),
        ("predict wine.onnx wine.csv --encoding zip", "unknown encoding"),
        ("evaluate wine.onnx wine.csv --target ash", "one of the model's features"),
        ("explain wine.onnx wine.csv --row 179", "has 178 rows"),
        ("inspect wine.onnx --html wine.onnx", "also an input"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(arguments, message, wine):
    Path("one.csv").write_text("x,y\n1.5,a\n2.5,a\n")
    Path("old.csv").write_text("prediction\nbarolo\n")
    Path("late.csv").write_text(Path("wine.csv").read_text() + "1e39," * 13 + "barolo\n")
    os.symlink("wine.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refusal(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
