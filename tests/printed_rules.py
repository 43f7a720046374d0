"""A reader of printed rules that knows only what their footnotes say. It shares no code with the product."""

import json
import re

import numpy as np
import pandas as pd

NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
NAME = r'"(?:\\.|[^"\\])*"|\w+'
RAMP = rf"({NUMBER})\.\.({NUMBER})"


def unquoted(name):
    return json.loads(name) if name.startswith('"') else name


def note(text, start):
    return next((line.split(": ", 1)[1][:-1] for line in text.splitlines() if line.startswith(start)), "")


def prepared(text, table):
    """The columns once they are filled and stopped, and where they were blank."""
    columns, blanks = {name: x.astype(float) if x.dtype.kind in "fi" else x for name, x in table.items()}, table.isna()
    for name, value in re.findall(rf"({NAME}) ({NUMBER}(?=,|$)|{NAME})", note(text, "A missing value")):
        column = columns[unquoted(name)]
        columns[unquoted(name)] = column.fillna(float(value) if column.dtype.kind in "fi" else unquoted(value))
    for name, least, most in re.findall(rf"({NAME}) {RAMP}", note(text, "Values stop")):
        columns[unquoted(name)] = columns[unquoted(name)].clip(float(least), float(most))
    return columns, blanks


def above(x, start, end):
    return np.clip((x - float(start)) / (float(end) - float(start)), 0, 1)


def truth(condition, columns, blanks):
    name, is_not, rest = re.fullmatch(rf"({NAME}) is (not )?(.*)", condition).groups()
    x = columns[unquoted(name)]
    if match := re.fullmatch(rf"(above|below) {RAMP}", rest):
        degree = above(x, match[2], match[3]) if match[1] == "above" else 1 - above(x, match[2], match[3])
    elif match := re.fullmatch(rf"between {RAMP} and {RAMP}", rest):
        degree = above(x, match[1], match[2]) * (1 - above(x, match[3], match[4]))
    elif rest == "missing":
        degree = blanks[unquoted(name)]
    elif x.dtype.kind in "fi":
        degree = np.isclose(x, float(rest))
    else:
        degree = x.isin([unquoted(word) for word in rest.split(" or ")])
    degree = np.asarray(degree, float)
    return 1 - degree if is_not else degree


def value(expression, columns, blanks):
    level, terms = re.fullmatch(rf"({NUMBER})(.*)", expression).groups()
    total = float(level)
    for sign, slope, factor in re.findall(rf" ([+-]) ({NUMBER}) \* (\((?:{NAME}) [+-] \S+\)|\[.*?\]|{NAME})", terms):
        if factor.startswith("["):
            x = truth(factor[1:-1], columns, blanks)
        elif match := re.fullmatch(rf"\(({NAME}) ([+-]) (\S+)\)", factor):
            x = columns[unquoted(match[1])] + float(match[2] + match[3])
        else:
            x = columns[unquoted(factor)]
        total = total + float(sign + slope) * np.asarray(x, float)
    return total


def scores_in(conclusion, columns, blanks):
    if match := re.fullmatch(rf"risk ({NUMBER})%", conclusion):
        return {"log-odds": np.log(float(match[1]) / (100 - float(match[1])))}
    if conclusion.endswith("%"):
        shares = re.findall(rf"({NAME}) ({NUMBER})%", conclusion)
        return {f"score({label})": np.log(float(share)) for label, share in shares}
    equations = re.findall(rf"(log-odds|score\(.*?\)|{NAME}) \+?= (.*?)(?:,\s+(?=\S+ \+?= )|$)", conclusion)
    return {name: value(expression, columns, blanks) for name, expression in equations}


def answers(text, table):
    """A DataFrame with a column for each target, or for each class's probability."""
    (columns, blanks), totals, all_strength = prepared(text, table), {}, 0
    for rule in re.findall(r"^Rule \d+: IF (.*(?:\n  .*)*)", text, re.M):
        premise, conclusion = re.sub(r" \([\d,]+ rows?[^)]*\)", "", rule).split(" THEN")
        strength = np.ones(len(table))
        for condition in [] if premise == "always" else premise.split(" AND "):
            strength = strength * truth(condition, columns, blanks)
        all_strength = all_strength + strength
        for name, score in scores_in(conclusion.strip(), columns, blanks).items():
            totals[name] = totals.get(name, 0) + strength * score
    scores = pd.DataFrame(totals) if "add them all up" in text else pd.DataFrame(totals).div(all_strength, axis=0)
    if match := re.search(rf"those of ({NAME}) rather than ({NAME})\.", text):
        scores = pd.DataFrame({f"score({match[1]})": scores["log-odds"], f"score({match[2]})": 0.0})
    if not scores.columns[0].startswith("score("):
        return scores.rename(columns=unquoted)
    powers = np.exp(scores.sub(scores.max(axis=1), axis=0)).rename(columns=lambda name: unquoted(name[6:-1]))
    return powers.div(powers.sum(axis=1), axis=0)


def largest_difference(model, table):
    """Between the model and its printed rules: of a probability, or in ranges of a target."""
    by_hand = answers(str(model.rules()), table)
    if hasattr(model, "classes_"):
        return np.abs(by_hand[list(map(str, model.classes_))].to_numpy() - model.predict_proba(table)).max()
    differences = by_hand.to_numpy() - model.predict(table).reshape(len(table), -1)
    return np.abs(differences / model.rule_base_.outputs.link.gain).max()
