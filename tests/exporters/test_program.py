"""The program between a rule base and its targets, and the C that a reviewer gets to read."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from c_programs import STRICT
from costs import random_code
from helpers import run, tool
from random_models import random_forest, random_rule_base
from signal_zoo import motion
from sklearn.datasets import make_friedman1

import tsk_edge
from tsk_edge import SparseTSKClassifier, SparseTSKRegressor, TskEdgeError
from tsk_edge.exporters import targets
from tsk_edge.exporters.c import model as float_c
from tsk_edge.exporters.fast_paths import with_fast_paths
from tsk_edge.exporters.onnx import model as onnx_model
from tsk_edge.exporters.program import lower
from tsk_edge.formulas.links import Rescale
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase import Card, Consequents, Inputs, RuleBase, Target


@pytest.mark.parametrize("kinds", [(), float_c.EMITTERS, onnx_model.EMITTERS], ids=["plain", "C", "ONNX"])
def test_each_step_reads_only_what_an_earlier_one_gave(kinds):
    for seed in range(40):
        rule_base = random_rule_base(seed)
        steps = list(with_fast_paths(lower(rule_base), kinds))
        known = {("x", "input", rule_base.row_size)}
        for step in steps:
            assert known >= set(step.reads)
            known.add(step.gives)
        assert ("out", "output", rule_base.outputs.size) in known


@pytest.mark.parametrize("name, emitters", [("model.c", float_c.EMITTERS), ("model.onnx", onnx_model.EMITTERS)])
def test_a_step_that_a_target_lacks_is_refused_by_name(name, emitters, monkeypatch):
    monkeypatch.delitem(emitters, "window_features")
    with pytest.raises(TskEdgeError, match="cannot do the step window_features"):
        tsk_edge.export(motion(max_features=2)[0], name)


def test_a_statistic_that_this_release_lacks_is_refused():
    [step] = rule_base_of(motion(max_features=2)[0]).front_end.steps
    with pytest.raises(TskEdgeError, match="statistic that this release does not know"):
        replace(step, statistics=step.statistics + 100)


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_an_answer_with_its_flag_works_the_features_out_once(arithmetic):
    """The compiler counts the calls."""
    pipeline, X = motion(max_features=2)
    tsk_edge.export(pipeline, "model.c", arithmetic=arithmetic, data=X)
    Path("main.c").write_text("""#include <stdio.h>
#include "model.c"
static int n_calls;
#define UNCOUNTED __attribute__((no_instrument_function))
UNCOUNTED void __cyg_profile_func_enter(void *function, void *site) { n_calls += function == (void *)measure; }
UNCOUNTED void __cyg_profile_func_exit(void *function, void *site) {}
int main(void) {
    static model_input_t x[MODEL_N_FEATURES];
    static model_stream_t stream;
    model_output_t out[MODEL_N_OUTPUTS];
    int flag;
    model_predict(x, out);
    printf("%d ", n_calls);
    model_predict_flagged(x, out, &flag);
    printf("%d ", n_calls);
    for (int t = 0; t < MODEL_WINDOW; t++) model_push_flagged(&stream, x, out, &flag);
    printf("%d", n_calls);
}""")
    run(tool("gcc"), "-finstrument-functions", "main.c", "-lm")
    alone, flagged, pushed = np.diff([0, *map(int, run("./a.out").split())])
    assert alone == flagged == pushed > 0


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_four_rules_are_a_short_file_with_each_rules_text_above_its_numbers(arithmetic):
    rng = np.random.default_rng(0)
    inputs = replace(Inputs.fit(rng.random((9, 5)), ("speed", "load", "angle", "flow", "heat")), reach=0.5)
    consequents = Consequents(np.arange(5)[None], rng.standard_normal((4, 1, 5)), np.zeros((4, 1)))
    model = RuleBase(
        inputs, random_forest(rng, 4, 5, rng.random), consequents, Target(Rescale(0.0, 1.0)), Card("sparse")
    )
    tsk_edge.export(model, "model.c", arithmetic=arithmetic)
    source, rules = Path("model.c").read_text(), model.rules()
    assert len(source.splitlines()) < 215
    commented = sorted(re.findall(r"/\* (Rule .*?) \*/\s+([^/}]*)", source, re.S))
    for rule, (comment, numbers) in zip(range(4), commented, strict=True):
        assert (
            " ".join(comment.split())
            == f"Rule {rule + 1}: IF {rules.condition(rule)} THEN {rules.consequents(rule)[0]}"
        )
        weights = np.array(numbers.replace("f", "").split(",")[:-1], float)
        assert np.corrcoef(weights, consequents.weights[rule, 0])[0, 1] > 0.9999


@pytest.mark.parametrize("arithmetic", ["float", "fixed"])
def test_no_name_can_leave_a_rules_comment(arithmetic):
    names = ["a */ #error", "b /* c", "d\n#error\\", "e???/", "温度 *", "/ f */*/"]
    X = pd.DataFrame(np.random.default_rng(0).random((200, 6)), columns=names)
    y = np.array(names)[X.to_numpy().argmax(axis=1)]
    tsk_edge.export(SparseTSKClassifier(max_rules=2, cv=2).fit(X, y), "model.c", arithmetic=arithmetic, min_agreement=0)
    assert "a * / #error" in Path("model.c").read_text(encoding="ascii")
    run(tool("gcc"), *STRICT, "-c", "model.c")


@pytest.mark.parametrize("seed", range(700, 730))
def test_generated_code_has_nothing_dead_and_reads_no_table_but_through_read(seed):
    """A plain read would give wrong numbers on an AVR alone."""
    code, _ = random_code(seed, is_fixed=seed % 2)
    text = re.sub(r"/\*.*?\*/", "", code.source, flags=re.S)
    for table in re.findall(r"^static const \w+ (\w+)\[", text, re.M):
        assert len(re.findall(rf"\b{table}\b", text)) - 1 == text.count(f"READ({table}, ") > 0
    for function in re.findall(r"^static [^(=]*?(\w+)\(", text, re.M):
        assert function.islower() and text.count(f"{function}(") > 1
    for condition in re.findall(r"^#(?:el)?if.*", text, re.M):  # each asks about the compiler or the header
        assert re.search(r"__AVR|__AVX512F__|__GNUC__|DBL_MANT_DIG|MODEL_(WRITTEN_FOR|EXPORT_ID)", condition)
    run(tool("gcc"), *STRICT, "-fsyntax-only", "model.c")


def test_c_takes_float_where_only_onnx_would_need_double(monkeypatch):
    """Each target chooses its own precision. Here every float32 graph is made to fail its check."""

    def wrong_in_float32(rule_base, precision, metadata):
        if precision.arithmetic == "float32":
            rule_base = replace(
                rule_base, consequents=replace(rule_base.consequents, biases=rule_base.consequents.biases + 1)
            )
        return onnx_model.build_onnx(rule_base, precision, metadata)

    monkeypatch.setattr(targets, "build_onnx", wrong_in_float32)
    model = SparseTSKRegressor(max_rules=2, cv=2).fit(*make_friedman1(100, random_state=0))
    assert tsk_edge.export(model, "model.onnx").precision.arithmetic == "float64"
    assert tsk_edge.export(model, "model.c").precision.arithmetic == "float32"


def test_firmware_that_passes_doubles_goes_on_doing_so():
    model = SparseTSKRegressor(max_rules=1).fit(*make_friedman1(100, random_state=0))
    tsk_edge.export(model, "model.c")
    Path("model.h").write_text(
        Path("model.h").read_text().replace("typedef float model_input_t", "typedef double model_input_t")
    )
    report = tsk_edge.export(model, "model.c")
    assert report.precision.input == "float64" and report.interface_changes == []
