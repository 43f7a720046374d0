"""Quality against flash on the data folder's suite/, beside emlearn's forests and MLPs, all linked for a Cortex-M0+.

Splits are those of suite.py. Ours is one fit with max_flash, scored in fixed point, and linked with its novelty flag.
A peer is the best of many that fit, and is linked with its predict function alone.
"""

import common

import contextlib
import tempfile
import warnings
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import cortex_m0
import emlearn
import numpy as np
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import tsk_edge

BUDGETS = (2, 4, 8, 16)  # KB
MODELS = "tsk-edge", "emlearn's forest", "The same, chosen on the test rows", "emlearn's MLP, chosen on them"
OURS, FOREST, LUCKY_FOREST, MLP = MODELS


def ours(split: list[Any], classify: bool, seed: int, budget: int) -> dict[str, float]:
    X, new_X, y, new_y = split
    kind = tsk_edge.SparseTSKClassifier if classify else tsk_edge.SparseTSKRegressor
    model = kind(max_flash=budget, random_state=seed).fit(X, y)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        report = tsk_edge.export(model, folder / "model.c", arithmetic="fixed", data=new_X, min_agreement=0)
        answers = cortex_m0.fixed_answers(
            folder, cortex_m0.as_integers(new_X, report), getattr(model, "classes_", None)
        )
        used = cortex_m0.flash(folder) / budget
    score = (accuracy_score if classify else r2_score)(new_y, answers)
    assert report.change is not None
    kept = {"Answers kept": report.change.agreement, "Flags kept": report.change.flag_agreement}
    return {OURS: score, "Fixed less float": score - model.score(new_X, new_y), **kept, "Budget used": used}


def peer_flash(model: Any, function: str, **options: str) -> int:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):  # emlearn writes into the working folder
        Path(scratch, "model.c").write_text(emlearn.convert(model, **options).save(name="model"))
        return cortex_m0.flash(Path(scratch), [function], f"-I{emlearn.includedir}")


def forest_flash(forest: Any) -> int:
    """As nested ifs or as a table, whichever is smaller. Both take 16-bit integers."""
    return min(peer_flash(forest, "model_predict", method=method, dtype="int16_t") for method in ("inline", "loadable"))


def best_forest(split: list[Any], classify: bool, seed: int, budget: int, on_test_rows: bool) -> float:
    """Of 50 shapes, chosen on the test rows or else, as a user must, on a quarter of the training rows."""
    scaler = MinMaxScaler((-16000, 16000), clip=True).fit(split[0])
    (X, new_X), (y, new_y) = (scaler.transform(rows).round() for rows in split[:2]), split[2:]

    def forest(n_trees: int, n_leaves: float, share: Any = 1.0) -> Any:
        kind = RandomForestClassifier if classify else RandomForestRegressor
        size = {"max_leaf_nodes": max(2, int(n_leaves / n_trees)), "max_features": share}
        return kind(n_trees, bootstrap=n_trees > 1, random_state=seed, **size)

    def score(forest: Any, X: Any, y: Any) -> float:
        if not classify:
            return forest.score(X, y)
        votes = np.array([tree.predict(X) for tree in forest.estimators_], int)  # emlearn counts whole votes
        return accuracy_score(y, [np.bincount(row).argmax() for row in votes.T])

    probe = forest(5, budget / 10).fit(X, y)
    n_leaves = sum(tree.get_n_leaves() for tree in probe.estimators_) * budget / forest_flash(probe)
    grid = product((1, 3, 5, 10, 20), (1.2, 1.05, 0.95, 0.8, 0.4), ("sqrt", 1.0))
    forests = [forest(n_trees, fill * n_leaves, share) for n_trees, fill, share in grid]
    choosing = [X, new_X, y, new_y] if on_test_rows else train_test_split(X, y, test_size=0.25, random_state=seed)
    forests.sort(key=lambda forest: score(forest.fit(*choosing[::2]), *choosing[1::2]), reverse=True)
    return next(score(forest, new_X, new_y) for forest in forests if forest_flash(forest.fit(X, y)) <= budget)


def networks(split: list[Any], classify: bool, seed: int) -> Iterable[tuple[int, float]]:
    """Each one's flash and score. Their scaling is not counted."""
    scaler, (y, new_y) = StandardScaler().fit(split[0]), split[2:]
    X, new_X = map(scaler.transform, split[:2])
    if not classify:
        y, new_y = ((values - y.mean()) / y.std() for values in (y, new_y))
    for n_hidden in (4, 12, 32, 80):
        network = (MLPClassifier if classify else MLPRegressor)(hidden_layer_sizes=(n_hidden,), max_iter=500)
        with warnings.catch_warnings(action="ignore"):  # it does not always converge
            network.set_params(random_state=seed, learning_rate_init=0.005).fit(X, y)
        function, kind = ("model_predict", "classifier") if classify else ("model_regress1", "regressor")
        yield peer_flash(network, function, method="loadable", return_type=kind), network.score(new_X, new_y)


def measure(path: Path) -> dict[str, Any]:
    """For each figure, seeds x budgets."""
    np.seterr(all="ignore")  # importing emlearn makes them raise
    with np.load(path) as data:
        X, y, classify = data["X"].astype(float), data["y"], data["y"].dtype.kind != "f"
    y, results = np.unique(y, return_inverse=True)[1] if classify else y, []
    for seed in range(3 if len(y) < 2500 else 1):
        split = train_test_split(X, y, test_size=0.3, random_state=seed, stratify=y if classify else None)
        sized_networks = list(networks(split, classify, seed))
        for budget in (1024 * kb for kb in BUDGETS):
            network = max((score for flash, score in sized_networks if flash <= budget), default=np.nan)
            peers = {
                name: best_forest(split, classify, seed, budget, name != FOREST) for name in (FOREST, LUCKY_FOREST)
            }
            results.append(ours(split, classify, seed, budget) | peers | {MLP: network})
    figures = {name: 100 * np.reshape([each[name] for each in results], (-1, len(BUDGETS))) for name in results[0]}
    for name in MODELS:
        common.row([path.stem, name, *(f"{mean:.1f}" for mean in figures[name].mean(axis=0))])
    return figures | {"task": "Accuracy" if classify else "R2"}


def plot(means: dict[str, dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3), layout="constrained")
    for axes, (title, by_model) in zip(figure.subplots(1, 2), means.items(), strict=True):
        for (name, values), style in zip(by_model.items(), ("o-", "s--", "s:", "^:"), strict=True):
            axes.plot(BUDGETS, values, style, label=name)
        axes.set_xscale("log", base=2)
        axes.set_xticks(BUDGETS, [f"{kb} KB" for kb in BUDGETS])
        axes.set(title=title, xlabel="Flash on a Cortex-M0+", ylabel="%")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, fontsize="small")
    figure.savefig(path, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    parser = common.command_line(__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="a picture to write, such as docs/flash.png")
    arguments, headings = parser.parse_args(), [f"{kb} KB" for kb in BUDGETS]
    common.table("Set", "Model", *headings)
    sets = Parallel(arguments.jobs)(map(delayed(measure), sorted((arguments.data / "suite").glob("*.npz"))))
    means = {}
    for task in ("Accuracy", "R2"):
        its_sets = [figures for figures in sets if figures["task"] == task]
        title, by_model = f"{task}, mean of {len(its_sets)} sets", {}
        common.table(title, *headings)
        for name in MODELS:
            by_model[name] = np.mean([figures[name].mean(axis=0) for figures in its_sets], axis=0)
            common.row([name, *(f"{mean:.1f}" for mean in by_model[name])])
        means[title] = by_model
        common.table(f"{task}, over all fits", "Mean", "Least", "Most")
        for name in ("Fixed less float", "Answers kept", "Flags kept", "Budget used"):
            values = np.concatenate([figures[name] for figures in its_sets])
            common.row([name, *(f"{summary(values):.2f}" for summary in (np.mean, np.min, np.max))])
    if arguments.plot:
        plot(means, arguments.plot)
