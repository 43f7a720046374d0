"""The module for MicroPython, run there, and held to the bits of the fixed-point C and to torch."""

import ast
import json
import re
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from general_models import STRAIGHT, Written, controller
from helpers import TOOLS, cli, refusal, run, tool
from random_models import (
    like_trained,
    random_detector,
    random_front_end,
    random_rule_base,
    reading_all,
    rows_in_modes,
)
from signal_data import gestures, on_a_stream
from signal_zoo import events_in_python, soft_sensor, two_contents, waved
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from test_detectors import answers, by_hand, code_of, of_signals

import tsk_edge
from tsk_edge.errors import TskEdgeError
from tsk_edge.exporters.c.code import Extras
from tsk_edge.exporters.c.compiler import compiled
from tsk_edge.exporters.c.fixed.model import build_fixed
from tsk_edge.exporters.micropython.c_program import CProgram
from tsk_edge.exporters.micropython.module import module_text
from tsk_edge.exporters.micropython.statements import Statements
from tsk_edge.formulas.links import Rescale, Softmax
from tsk_edge.persistence import rule_base_of
from tsk_edge.rulebase import Antecedents, Card, Classes, Consequents, Inputs, RuleBase, Target
from tsk_edge.rulebase.front_end.windows import STATISTICS
from tsk_edge.rulebase.monotone import made_monotone
from tsk_edge.rulebase.simplify import simplify
from tsk_edge.rulebase.values import category_codes
from tsk_edge.rulebase.whitening import Links
from tsk_edge.runtimes.probes import probe_groups
from tsk_edge.signals import Windows


def on_micropython(expression, given=None, module="model", heap="16M"):
    """Its value, where `model` is the module and `given` is data."""
    Path("given.json").write_text(json.dumps(given))
    program = f"""
import json, {module} as model
def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return repr(error)
given = json.load(open("given.json"))
print(json.dumps({expression}))"""
    return json.loads(run(tool(TOOLS / "micropython/bin/micropython"), "-X", f"heapsize={heap}", "-c", program))


def assert_has_only_integers(text):
    nodes = list(ast.walk(ast.parse(text)))
    assert not [node for node in nodes if isinstance(node, ast.Div | ast.Pow | ast.Import)]
    assert not [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, float)]
    assert "float" not in {node.id for node in nodes if isinstance(node, ast.Name)}
    assert [node.module for node in nodes if isinstance(node, ast.ImportFrom)] == ["array"]


def with_nones(X):
    return np.where(np.isnan(X), None, X).tolist()


def every_statistic(length, **options):
    rng = np.random.default_rng(length)
    X = rng.standard_normal((12, length, 2)) * rng.uniform(0.1, 3, (12, 1, 2))
    return reading_all(Windows(length, rate=length, statistics=list(STATISTICS), **options).fit(X).front_end_, X)


def with_several_rules(make):
    """The first of two classes. A single rule would need no code to fire it."""
    return next(each for each in map(make, count()) if each.n_rules > 2 and each.outputs.size == 2)


def monotone():
    """Its code differs, so that no rounding undoes an effect."""
    rule_base = with_several_rules(like_trained)
    consequents = replace(rule_base.consequents, weights=0 * rule_base.consequents.weights)
    effects = {rule_base.inputs.column_names[column]: 1 for column in range(rule_base.inputs.n_columns)}
    return made_monotone(replace(rule_base, consequents=consequents, card=replace(rule_base.card, monotone=effects)))


MODELS = {
    **{f"forest {seed}": lambda seed=seed: like_trained(seed) for seed in range(4)},
    **{f"any {seed}": lambda seed=seed: random_rule_base(seed, wild=seed % 2) for seed in range(8)},
    **{f"detector {seed}": lambda seed=seed: random_detector(seed, wild=seed % 2) for seed in range(4)},
    **{f"front end {seed}": lambda seed=seed: random_front_end(seed, longest=512)[0] for seed in range(3)},
    "sigmoids": lambda: with_several_rules(partial(random_rule_base, family="sigmoids", kind="table")),
    "ayatsk": lambda: with_several_rules(partial(random_rule_base, family="ayatsk", kind="table")),
    "a table and an array that are both `means`": lambda: random_rule_base(144),
    "written": lambda: Written(0, STRAIGHT).rule_base.in_float32(),
    "controller": lambda: controller(1).rule_base.in_float32(),
    "by FFT": lambda: every_statistic(256),
    "by segments": lambda: every_statistic(301, segment=128),
    "monotone": monotone,
    "clips": lambda: rule_base_of(waved()[0]),
}


def assert_same_bits(rule_base, n_rows=40):
    code, n_rows = build_fixed(rule_base, "model", Extras()), 4 if rule_base.framing else n_rows
    Path("model.py").write_text(module_text(code, "model"))
    assert_has_only_integers(Path("model.py").read_text())
    groups = [X[:n_rows].copy() for X in probe_groups(rule_base)]
    groups[0][1].flat[0] = np.nan
    with compiled(code, rule_base, tool("gcc"), has_self_test=False) as in_c:
        expected = np.vstack([in_c.table(X) for X in groups])
    rows = [in_c.as_passed(row).ravel().tolist() for X in groups for row in X]
    rows = [[None if value == code.units.missing else value for value in row] for row in rows]
    outputs = "predict_proba" if rule_base.outputs.classes else "score" if rule_base.is_detector else "predict"
    found = on_micropython(f"[(model.predict(x), model.predict_flagged(x), model.{outputs}(x)) for x in given]", rows)
    assert (expected[:, 0] >= 0).any()
    for (answer, flagged, values), (index, _, flag, *out) in zip(found, expected.tolist(), strict=True):
        assert flagged == [answer, bool(flag)]
        if index < 0:
            assert answer is values is None
        else:
            assert np.ravel(values).tolist() == out
            assert outputs == "predict" or answer == index


@pytest.mark.parametrize("name", MODELS)
def test_it_gives_the_bits_of_the_c(name):
    assert_same_bits(simplify(MODELS[name]()))


def test_wine_from_the_command_line_without_a_compiler_and_in_a_small_heap(wine, monkeypatch):
    model, X, _ = wine
    monkeypatch.setattr("tsk_edge.exporters.api.find_compiler", lambda: None)
    shown = cli("export", "wine.pt", "--format", "micropython", "--data", "wine.csv").stdout
    assert re.search(r"against torch +100.0% of 178 data rows keep the label", shown) and "`import wine`" in shown
    asked = "[(model.CLASSES[model.predict(x)], model.predict_proba(x)) for x in map(model.encode, given)]"
    labels, probabilities = zip(*on_micropython(asked, X.to_dict("records"), "wine"), strict=True)
    assert list(labels) == model.predict(X).tolist()
    assert np.array(probabilities) / 32768 == pytest.approx(model.predict_proba(X), abs=0.01)
    once = on_micropython("model.predict(model.encode(given))", X.iloc[0].tolist(), "wine", heap="96K")
    assert once == model.predict_proba(X)[0].argmax()

    written = Path("wine.py").read_text()
    assert "# Rule 1: IF " in written
    assert "stays right" in cli("export", "wine.pt", "-o", "wine.py", "--arithmetic", "fixed").stdout
    assert Path("wine.py").read_text() == written


def table_model(names=("load", "kind"), words=("oak", "pine"), highest=30.0):
    """A line in `load`, and a step for each word."""
    n_words = len(words)
    inputs = Inputs.fit(np.array([[0.0] * (1 + n_words), [highest] + [1] * n_words]))
    columns = {"columns": np.array([0] + [1] * n_words), "levels": np.arange(-1, n_words), "n_columns": 2}
    inputs = replace(inputs, names=names, categories={1: dict(enumerate(words))}, markers=(-1e9,), **columns)
    weights = np.array([[[1.0, *(len(word) / 10 for word in words)]]])
    terms = Consequents(np.arange(1 + n_words)[None], weights, np.zeros((1, 1)))
    return RuleBase(inputs, Antecedents.always(0), terms, Target(Rescale(0.0, 1.0)), Card("sparse"))


def test_bad_rows_get_an_error_or_no_answer():
    tsk_edge.export(table_model(), "model.py")
    calls = {
        "model.predict, [1]": "takes 2 values, not 1",
        "model.encode, [1, 'oak', 3]": "takes 2 values, not 3",
        "model.predict, [1.5, 0]": "1.5 is not an integer",
        "model.predict, [1, 'oak']": "'oak' is not an integer",
        "model.encode, ['1', 'oak']": "load takes a number",
        "model.encode, [1, 'elm']": "kind has no word 'elm'",
        "model.encode, {'kind': 'oak'}": "load",
    }
    errors = on_micropython(f"[{', '.join(f'error_of({call})' for call in calls)}]")
    assert [wanted for wanted, error in zip(calls.values(), errors, strict=True) if wanted not in str(error)] == []
    blanks = "[model.encode([value, 'oak']) for value in (None, float('nan'), float('inf'), -1e9)] + [[1, 7]]"
    assert on_micropython(f"[model.predict_flagged(x) for x in {blanks}]") == 5 * [[None, True]]
    far, furthest = on_micropython("[model.predict_flagged([value, 0]) for value in (10**9, 10**30)]")
    assert far == furthest and far[1] is True


def test_encode_finds_words_as_python_does_and_survives_a_huge_reading():
    model = table_model(words=("oak", "35", "v1", "(other)"))
    tsk_edge.export(model, "model.py")
    words = [" Oak", 35, 35.0, "elm", "v1.0"]
    codes = on_micropython("[model.encode([1, word])[1] for word in given]", words)
    assert (
        codes == category_codes(list(map(str, words)), model.inputs.categories[1], "kind").tolist() == [0, 1, 1, 3, 3]
    )
    answers = on_micropython("[model.predict_flagged(model.encode([x, 'oak'])) for x in (1e308, 1e9, -1e308, -1e8)]")
    assert answers[0] == answers[1] != answers[2] == answers[3]


def test_an_export_over_an_earlier_one_keeps_its_units_and_codes_or_says_so():
    first = tsk_edge.export(table_model(), "model.py")
    later = table_model(words=("ash", "oak", "pine"), highest=29.0)
    assert tsk_edge.export(later, "afresh.py").input_steps != first.input_steps
    report = tsk_edge.export(later, "model.py")
    assert (report.interface_changes, report.input_steps) == ([], first.input_steps)
    assert report.category_codes == {"kind": {"oak": 0, "pine": 1, "ash": 2}}
    n, (step, parts) = on_micropython(
        "[model.predict(given), model.OUTPUT_STEPS[0]]", [round(20 / first.input_steps[0]), 1]
    )
    assert n * step / parts == pytest.approx(20 / 29 + 0.4, abs=1e-3)
    assert tsk_edge.export(table_model(highest=1e9), "model.py").interface_changes == [
        "the units of 'load'",
        "the codes of 'kind'",
    ]


def test_words_of_ordered_and_plain_categories_and_blanks_go_as_in_the_pipeline(rng):
    sizes = ["small", "medium", "large"]
    X = pd.DataFrame({"size": rng.choice(sizes, 60), "wood": rng.choice(["oak", "ash"], 60), "load": rng.random(60)})
    y = X["size"].map(sizes.index) + 2 * (X.wood == "oak") + X.load
    X.loc[::7, "load"] = np.nan
    steps = (OrdinalEncoder(categories=[sizes]), ["size"]), (OneHotEncoder(), ["wood"]), (SimpleImputer(), ["load"])
    model = tsk_edge.SparseTSKRegressor(max_rules=1, teacher=None, cv=2, random_state=0)
    pipeline = make_pipeline(make_column_transformer(*steps), model).fit(X, np.column_stack([y, 10 - y]))
    assert tsk_edge.export(pipeline, "model.py").input_steps[:2] == [1, 1]
    assert tsk_edge.export(pipeline, "model.c", arithmetic="fixed").change.agreement == 1
    asked = "[[model.predict(model.encode(row)) for row in given], model.OUTPUT_STEPS]"
    found, steps = on_micropython(asked, json.loads(X.to_json(orient="records")))
    assert np.array(found) * np.divide(*np.transpose(steps)) == pytest.approx(pipeline.predict(X), abs=0.005)


def test_names_stay_text():
    names, words = ('a"""\nraise SystemExit(3) # \\', "größe \u2028\r'"), ("\\N{x}\0", "}\ndef const(")
    tsk_edge.export(table_model(names, words), "model.py")
    assert on_micropython("[model.COLUMNS, model.CATEGORIES]") == [list(names), {names[1]: {words[0]: 0, words[1]: 1}}]
    assert tsk_edge.export(table_model(names, words), "model.py").interface_changes == []


def test_refusals(wine):
    Path("mine.py").write_text('"""My program."""\n')
    cli("export", "wine.pt", "-o", "edited.py")
    Path("edited.py").write_text(Path("edited.py").read_text() + "print(1)\n")
    refused = {
        "-o mine.py": "exists and is not a module from tsk-edge",
        "-o edited.py": "was edited",
        **{f"-o {name}.py": "could not import" for name in ("my-model", "2nd", "class", "a.b", "__init__")},
        **{f"-o {name}.py": "has its own use" for name in ("array", "Machine", "main", "boot", "utime")},
        "-o model.txt --format micropython": "must end in .py",
        "-o model.py --arithmetic float": "--arithmetic float needs",
        **{f"-o model.py {option}": "MicroPython cannot do" for option in ("--learn", "--self-test", "--weights int8")},
    }
    for options, wanted in refused.items():
        assert wanted in refusal("export", "wine.pt", *options.split())
    with pytest.raises(TskEdgeError, match="cannot do SNV"):
        tsk_edge.export(two_contents()[0], "model.py")
    assert sorted(path.name for path in Path().glob("*.py")) == ["edited.py", "mine.py"]


def test_the_longest_table_is_read_whole_and_a_longer_one_is_refused(rng):
    def one_rule(n_terms):
        inputs, outputs = Inputs.fit(rng.random((5, n_terms))), Classes(np.arange(100), Softmax(1.0))
        terms = Consequents(np.arange(n_terms)[None], rng.normal(0, 0.1, (1, 100, n_terms)), np.zeros((1, 100)))
        return RuleBase(inputs, Antecedents.always(0), terms, outputs, Card("sparse"))

    assert_same_bits(one_rule(599), n_rows=2)
    with pytest.raises(TskEdgeError, match="cannot do a table of over"):
        tsk_edge.export(one_rule(660), "longer.py")


def test_a_module_that_answers_wrongly_is_not_written(wine, monkeypatch):
    def spoilt(code, name):
        return module_text(code, name).replace("if strength == 0:", "if strength != 0:")

    monkeypatch.setattr("tsk_edge.exporters.targets.module_text", spoilt)
    assert "keeps the answer on only" in refusal("export", "wine.pt", "-o", "model.py")
    assert not Path("model.py").exists()


@pytest.mark.parametrize(
    "body", ["return n % 3;", "return n > 0 && n++;", "int *p = &n; return *p;", "goto end; end:;"]
)
def test_c_that_would_mean_something_else_in_python_is_refused(body):
    with pytest.raises(TskEdgeError, match="cannot do this line"):
        Statements(CProgram(f"int f(int n) {{ {body} }}"), {}).function("f")


PUSHED = """[
    [stream.first_row, stream.last_row] + list(answer){more}
    for stream in [model.Stream()] for sample in given for answer in [stream.push(model.encode(sample))] if answer
]"""


def test_a_stream_of_lags_answers_as_the_model_and_begins_again_after_a_blank():
    pipeline, X = soft_sensor()
    tsk_edge.export(pipeline, "model.py", data=X)
    length, samples = X.shape[1], np.vstack([X[0], X[1:30, -1]])
    samples[20] = np.nan
    found = on_micropython(PUSHED.format(more=""), with_nones(samples))
    assert found.pop(21 - length) == [21, 21, None, True]
    ends = [*range(length, 21), *range(21 + length, len(samples) + 1)]
    assert [answer[:2] for answer in found] == [[end - length + 1, end] for end in ends]
    (step, parts), widths = on_micropython("[model.OUTPUT_STEPS[0], model.HALF_WIDTHS[90]]")
    expected = pipeline.predict(np.array([samples[end - length : end] for end in ends]))
    assert [answer[2] * step / parts for answer in found] == pytest.approx(
        expected, abs=0.002 * np.ptp(pipeline.predict(X))
    )
    assert widths[0] * step / parts == pytest.approx(rule_base_of(pipeline).outputs.half_width(0.9), abs=step / parts)


def test_a_stream_finds_the_events_that_python_does():
    pipeline, known = waved()
    tsk_edge.export(pipeline, "model.py", data=known[:10])
    clips, _ = gestures(8, seed=1)
    samples, starts = on_a_stream(clips, [0, 1], 0.005, 80)
    samples[starts[2] + len(clips[2]) // 2, 0] = np.nan
    found = on_micropython(PUSHED.format(more=""), with_nones(samples))
    expected, _ = events_in_python(rule_base_of(pipeline), samples)
    assert len(expected) >= 8
    assert [[-1 if value is None else value for value in event] for event in found] == expected


def assert_as_in_c(detector, X, form, found):
    """`found` has each answer's verdict, score, alarm and why. Other tests hold the C's to NumPy's."""
    code = code_of(simplify(detector), "fixed")
    table, reasons = answers(code, X, form)
    columns = dict(enumerate(detector.raw_inputs.column_names))
    assert len(set(table.verdict)) == 3 and len(set(table.alarm)) == 2
    for (verdict, score, alarm, why), row, expected in zip(found, table.itertuples(), reasons, strict=True):
        assert alarm == row.alarm
        if row.verdict < 0:
            assert verdict is score is why is None
            continue
        assert (verdict, score, why["rule"]) == (row.verdict, round(1000 * row.score), row.rule)
        assert (why["dead_channel"], why["blank_column"]) == (columns.get(row.dead), columns.get(row.blank))
        named = [
            [code.reasons.names.index(name), *np.multiply(ends, 10.0**power)] for name, *ends, power in why["reasons"]
        ]
        np.testing.assert_allclose(named, expected[: int(row.n_reasons)], rtol=1e-12)


def test_a_detector_gives_the_scores_alarms_and_reasons_of_the_c(rng):
    low = np.array([0, 1.7e9, -5])  # the second needs an offset, as Unix time does
    inputs = Inputs(3, low, low + 10, fill=low + 5, unfilled=np.array([1, 0, 0]))
    links = Links(np.zeros((3, 1), int), np.array([[0], [0.5], [-0.7]]))
    detector = by_hand(inputs, [[0.2, 0.3, 0.5], [0.8, 0.1, 0.9]], 0.2, (2, 3), links).with_blank_weights(np.array([2]))
    X = rows_in_modes(detector, 90, rng.choice([0.3, 1.5, 50], (90, 1))).round(3)
    X[5, 0] = X[9, 2] = np.nan
    tsk_edge.export(detector, "model.py")
    asked = """[
        (model.predict(x), model.score(x), alarm.update(model.predict(x)), model.why(x))
        for alarm in [model.Alarm()] for x in map(model.encode, given)
    ]"""
    assert_as_in_c(detector, X, "rows", on_micropython(asked, with_nones(X)))


def test_a_detectors_stream_counts_its_alarm_and_names_a_dead_channel(rng):
    samples = rng.standard_normal((800, 2)).round(2)
    detector = of_signals(Windows(16, 8, 100, ["mean", "deviation"]), samples.reshape(-1, 16, 2))
    samples[100:160] *= 5
    samples[300:340, 1], samples[500, 0] = 0.5, np.nan
    tsk_edge.export(detector, "model.py")
    found = on_micropython(
        PUSHED.format(more=" + [stream.score, stream.alarm.is_on, stream.why()]"), with_nones(samples)
    )
    assert_as_in_c(detector, samples, "push", [(verdict, *rest) for _, _, verdict, _, *rest in found])
    assert any(why and why["dead_channel"] for *_, why in found)
