"""A dataset with the columns, the category codes and the targets of a model that exists already."""

from dataclasses import replace

import numpy as np

from tsk_edge.data.dataset import Dataset
from tsk_edge.data.roles import Roles
from tsk_edge.data.table import Note
from tsk_edge.errors import listing, quote, require
from tsk_edge.rulebase import Inputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.names import code_finder, name_key


def roles_for(rule_base: RuleBase, given: Roles) -> Roles:
    """Whatever the rules read is a feature, however it looks."""
    inputs, task = rule_base.inputs, rule_base.outputs.task
    require(given.task in (None, task), f"the rules are for {task}, and --task says {given.task}")
    targets = given.targets or [f"name:{name}" for name in rule_base.card.target_names or []]
    if inputs.names is None or rule_base.front_end is not None:
        return replace(given, targets=targets, task=task)
    read = {column: f"name:{name}" for column, name in enumerate(inputs.names) if column not in inputs.unread}
    keep, category = (
        [name for column, name in read.items() if (column in inputs.categories) == kind] for kind in (0, 1)
    )
    return replace(given, targets=targets, task=task, keep=[*given.keep, *keep], category=[*given.category, *category])


def _recoded(data: Dataset, place: int, inputs: Inputs, column: int) -> Array:
    name, values = quote(inputs.column_names[column]), data.X[:, place]
    if column not in inputs.categories:
        require(place not in data.categories, f"the rules take {name} for a number, and the data has words there")
        return values
    require(place in data.categories, f"the rules take {name} for a category, and the data has numbers there")
    find, recoded = code_finder(inputs.categories[column]), np.full(len(values), np.nan)
    for code, word in data.categories[place].items():
        require(find(word) is not None, f"{name} has the word {quote(word)}, which its input line lacks; add it there")
        recoded[values == code] = find(word)
    return recoded


def _places(data: Dataset, inputs: Inputs) -> dict[int, int]:
    """Where the model's columns stand in the data."""
    if inputs.names is None or data.names is None:
        counts = f"the rules have {inputs.n_columns:,} inputs, and the data has {data.X.shape[1]:,} features"
        require(data.X.shape[1] == inputs.n_columns, f"{counts} without names to match them by")
        return {column: column for column in range(inputs.n_columns)}
    given = {name_key(name): place for place, name in enumerate(data.names)}
    found = {column: given.get(name_key(name)) for column, name in enumerate(inputs.names)}
    has_range = np.isin(range(inputs.n_columns), inputs.sources[inputs.scale > 0])
    return {column: place for column, place in found.items() if place is not None and has_range[column]} | (
        inputs.find_columns(data.names) if inputs.is_read.any() else {}
    )


def for_model(data: Dataset, rule_base: RuleBase, note: Note) -> Dataset:
    inputs, outputs = rule_base.inputs, rule_base.outputs
    if rule_base.front_end is not None or data.front_end is not None:
        is_same = data.names == inputs.names and (data.front_end and data.front_end.row_shape) == rule_base.row_shape
        require(
            is_same, "the rules read other features; give the --window, --lags or --spectrum options that made them"
        )
    if outputs.classes:
        absent = sorted(set(map(str, outputs.classes)) - set(map(str, np.unique(data.y).tolist())))
        require(not absent, f"the rules have the class {listing(absent)}, and no row of the data does")
    n_targets = len(rule_base.by_target())
    require(data.y.size == len(data.y) * n_targets, f"the rules have {n_targets} outputs: give --target once for each")
    y, own, given = data.y, list(map(name_key, outputs.each_target)), list(map(name_key, data.target_names or []))
    if own and sorted(own) == sorted(given):
        y = y[:, list(map(given.index, own))]

    places, X = _places(data, inputs), np.empty((len(y), inputs.n_columns))
    for column in range(inputs.n_columns):
        X[:, column] = _recoded(data, places[column], inputs, column) if column in places else inputs.stand_ins[column]
    if unused := [name for place, name in enumerate(data.names or ()) if place not in places.values()]:
        note(f"Left out {listing(unused)}: no input line gives a range or words for them")
    names = list(outputs.each_target) or data.target_names
    return replace(data, X=X, y=y, names=inputs.names, categories=inputs.categories, target_names=names)
