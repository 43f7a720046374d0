import os
import re
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT, TARGETS, build
from helpers import assert_same_answers, cli, reaches, refusal, run, tool
from microcontrollers import cortex_m4_stack, linked
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from zoo import CORE, GRID, WHOLE_GRID, export_case, fitted, synthetic

import tsk_edge
from tsk_edge import AYATSKClassifier, Predictor


def targets_for(case):
    """Unless the whole grid is asked for, most cases take the two 32-bit cores in turn."""
    if WHOLE_GRID or case in CORE or case in ("ayatsk-classifier-d10000", "mhtsk-classifier-d10000"):
        return TARGETS
    return "host", ("armv7", "cortex-m4")[crc32(case.encode()) % 2]


@pytest.mark.parametrize("case", GRID)
def test_the_grid_on_the_host_armv7_and_cortex_m4(case):
    model, X, _ = fitted(case)
    report = export_case(case, "model.c")
    groups = reaches(X[:12] if X.shape[1] > 1000 else X)
    bad = np.array(X[:3], float)
    bad[:, np.flatnonzero(model.rule_base_.inputs.is_read)[-1]] = np.nan, np.inf, -np.inf
    for target in targets_for(case):
        given = np.vstack([*(rows for rows, _ in groups), bad]) - report.input_offsets
        indices, values = build(target, report.precision)(given)
        for rows, tolerance in groups:
            assert_same_answers(model, rows, indices[: len(rows)], values[: len(rows)], tolerance)
            indices, values = indices[len(rows) :], values[len(rows) :]
        assert indices.tolist() == [-1] * 3 and np.isnan(values).all()


@pytest.mark.parametrize("weights", ["float16", "int8"])
@pytest.mark.parametrize("case", ["ayatsk-classifier-wine", "mhtsk-classifier-wine", "mhtsk-classifier-distinct"])
@pytest.mark.slow
def test_narrow_weights_give_one_model_in_both_formats(case, weights):
    model, X, _ = fitted(case)
    precision = tsk_edge.export(model, "model.c", weights=weights, min_agreement=0).precision
    tsk_edge.export(model, "model.onnx", weights=weights, min_agreement=0)
    for target in ("host", "cortex-m4"):
        np.testing.assert_allclose(build(target, precision)(X)[1], Predictor("model.onnx").predict_proba(X), atol=1e-4)


def test_markers_filling_clipping_and_categories():
    X, _, y = synthetic(60, 3)
    X[::7, 1] = -200
    pipeline = make_pipeline(
        SimpleImputer(missing_values=-200), MinMaxScaler(clip=True), AYATSKClassifier(epochs=30)
    ).fit(X, y)
    predict = build("host", tsk_edge.export(pipeline, "model.c").precision)
    np.testing.assert_allclose(predict(X * [3, 1, 1])[1], pipeline.predict_proba(X * [3, 1, 1]), atol=1e-4)

    pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "green", "blue"])[y], "y": y + 1}).to_csv(
        "data.csv", index=False
    )
    cli("train", "data.csv", "--target", "y", "--missing", "0", "--folds", "0", "--model", "htsk")  # it reads both
    predict = build("host", tsk_edge.export("model.pt", "model.c").precision)
    size = X[0, 0]
    assert predict([[size, 2], [size, 1], [size, 0], [size, 3], [size, 0.5], [0, 1]])[0].tolist() == [
        0,
        1,
        2,
        -1,
        -1,
        -1,
    ]
    assert re.search(r'MODEL_CATEGORY_1 .*0, "blue".*1, "green".*2, "red"', Path("model.h").read_text(), re.S)


def test_any_name_stays_text_and_two_models_link_into_cpp():
    names = ['"; int x; "', "*/ #error /*", "a\nb\\", "??/", "温度 %s", "\x011"]
    X, _, y = synthetic(40, len(names))
    model = AYATSKClassifier(epochs=2).fit(pd.DataFrame(X, columns=names), np.array(names)[y])
    tsk_edge.export(model, "2nd-try.c")
    tsk_edge.export(fitted("mhtsk-regressor-wine")[0], "other.c")
    Path("main.cpp").write_text("""
#include <cstdio>
#include "2nd-try.h"
#include "other.h"
int main() {
    const char *features[] = MODEL_2ND_TRY_FEATURE_NAMES, *classes[] = MODEL_2ND_TRY_CLASS_NAMES;
    for (auto name : features) std::printf("%s|", name);
    for (auto name : classes) std::printf("%s|", name);
    float x[13] = {0}, out[3];
    return model_2nd_try_predict(x, out) < 0 || other_predict(x, out) != 0;
}""")
    run(tool("gcc"), *STRICT, "-c", "2nd-try.c", "other.c")
    run(tool("g++"), *STRICT[1:], "main.cpp", "2nd-try.o", "other.o", "-o", "main")
    run(tool("g++"), *STRICT[1:], "-x", "c++", "-c", "2nd-try.c", "other.c")
    assert run("./main", encoding="utf-8").split("|")[:-1] == names + model.classes_.tolist()


@pytest.mark.parametrize(
    "case",
    [
        *CORE,
        "ayatsk-classifier-d10000",
        "mhtsk-classifier-distinct",
        "ayatsk-regressor-narrow_sets",
        "admtsk-classifier-extended",
        "dombitsk-classifier-sharp",
    ],
)
@pytest.mark.parametrize("weights", ["float32", "int8"])
@pytest.mark.slow
def test_flash_and_stack_are_within_what_export_reports(case, weights):
    if weights == "float32":
        report = export_case(case, "model.c")
    else:
        report = tsk_edge.export(fitted(case)[0], "model.c", weights=weights, min_agreement=0)
    stack = cortex_m4_stack()
    flash, data, zeroed = map(int, run("arm-none-eabi-size", "model.o").splitlines()[1].split()[:3])
    assert data == zeroed == 0
    with_routines = linked("cortex-m4")[0]
    assert with_routines <= report.flash_bytes <= with_routines + 1500 and stack <= report.ram_bytes
    needed = {name for name in run("arm-none-eabi-nm", "-uj", "model.o").split() if not name.startswith("__aeabi")}
    assert needed <= {"memset", "memcpy", "exp2", "log2", "log"}  # newlib defines log2 through log
    if case == "ayatsk-classifier-wine":
        assert flash <= 4096 and stack <= 512


@pytest.mark.parametrize(
    "compiler, flags",
    [("x86_64-linux-gnu-gcc", ["-march=haswell"]), ("aarch64-linux-gnu-gcc", [])],
    ids=["avx2", "neon"],
)
@pytest.mark.parametrize(
    "case, loops",
    [
        (
            "ayatsk-classifier-d10000",
            ["const real distance = z[start + j]", "logs[j] = falling_power", "lanes[j] += READ(weights"],
        ),
        ("mhtsk-classifier-d10000", ["sums->quadratic[0][j] +=", "sums->linear[k][j] +=", "sums->outputs[k][j] +="]),
    ],
    ids=["ayatsk", "mhtsk"],
)
@pytest.mark.slow
def test_the_inner_loops_vectorise(case, loops, compiler, flags):
    export_case(case, "model.c")
    run(tool(compiler), "-O3", *flags, "-fopt-info-vec-optimized=report.txt", "-c", "model.c")
    vectorised = {
        int(n)
        for n in re.findall(
            rf"model\.c:(\d+):.*loop vectorized using {32 if flags else 16} byte", Path("report.txt").read_text()
        )
    }
    lines = Path("model.c").read_text().splitlines()
    for loop in loops:
        line = next(number for number, text in enumerate(lines, 1) if loop in text)
        assert vectorised & {line, line - 1, line - 2}, loop


def test_without_a_compiler_c_is_written_only_on_request(wine, monkeypatch):
    monkeypatch.setitem(os.environ, "PATH", "")
    assert "no C compiler" in refusal("export", "wine.pt", "--format", "c")
    with pytest.raises(tsk_edge.TskEdgeError, match="unchecked=True"):
        tsk_edge.export("wine.pt", "wine.c")
    assert not Path("wine.c").exists()
    assert "NOT checked" in cli("export", "wine.pt", "--format", "c", "--unchecked").stdout
    assert "int wine_predict(const float *x, float *out);" in Path("wine.h").read_text()
    assert "cannot name C files" in refusal("export", "wine.pt", "-o", 'a"b.c', "--unchecked")
