"""Quality in words. A model card holds only some of the figures, so each is shown only where it is there."""

from dataclasses import dataclass

import numpy as np

from tsk_edge.rulebase import Outputs, RuleBase
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.card import BY_TARGET
from tsk_edge.rulebase.outputs import Quality
from tsk_edge.rulebase.outputs.classification import by_class
from tsk_edge.rulebase.outputs.intervals import COVERAGE
from tsk_edge.rulebase.profile import PROFILE_ROWS
from tsk_edge.wording import counted

_FLOAT16_ROUNDING, _SAMPLING_ERROR = 1e-3, 0.06  # of a stored mean: in ranges, and in deviations
_FIGURES = {  # the name, the format, and what the baseline does
    "accuracy": ("accuracy", ".1%", "always the most common class"),
    "balanced_accuracy": ("balanced accuracy", ".1%", ""),
    "false_alarms": ("false alarms", ".1%", ""),
    "caught": ("faults caught", ".1%", ""),
    "auc": ("AUC", ".3f", ""),
    "alarm_false_alarms": ("alarm on while normal", ".1%", ""),
    "alarm_caught": ("alarm on in a fault", ".1%", ""),
    "recording_false_alarms": ("normal recordings with an alarm", ".1%", ""),
    "recording_caught": ("faulty recordings with an alarm", ".1%", ""),
    "log_loss": ("log loss", ".3f", ""),
    "r2": ("R2", ".3f", ""),
    "rmse": ("RMSE", ".4g", "always the mean"),
    "free_run_rmse": ("RMSE running free", ".4g", ""),
    "mae": ("MAE", ".4g", ""),
    "interval_coverage": (f"inside {COVERAGE:.0%} interval", ".1%", ""),
    "unfamiliar_share": ("unfamiliar rows", ".1%", ""),
}


@dataclass(frozen=True)
class Evaluation:
    """A model's answers on rows with a known target."""

    X: Array  # it has no rows where they were not asked for
    truth: Array  # class indices or target values
    answers: Array
    quality: Quality
    starts: Array | None = None  # where rows are windows: each one's first sample
    places: Array | None = None  # where they come from a file: each one's last line
    files: Array | None = None  # where they come from several: each one's name


def row_noun(rule_base: RuleBase) -> str:
    return "row" if rule_base.framing is None else rule_base.framing.noun


def unanswered_text(counts: Quality) -> str | None:
    if not counts.get("unanswered_recordings"):
        return None
    return (
        f"{counts['unanswered_recordings']:,} of {counted(counts['recordings'], 'recording')} gave no window "
        f"({counted(counts['unanswered_rows'], 'row')})"
    )


def _omissions(quality: Quality) -> list[str]:
    texts = [
        unanswered_text(quality),
        quality.get("left_out_recordings") and f"{counted(quality['left_out_recordings'], 'recording')} left out",
        quality.get("lone_recordings") and f"{counted(quality['lone_recordings'], 'recording')} alone in a class",
        quality.get("suspected_faults") and counted(quality["suspected_faults"], "suspected fault"),
        quality.get("bad_rows") and counted(quality["bad_rows"], "bad row"),
        quality.get("rows_without_target") and f"{counted(quality['rows_without_target'], 'row')} with no target",
    ]
    return list(filter(None, texts))


def quality_entries(quality: Quality, outputs: Outputs | None = None) -> list[tuple[str, str]]:
    entries = []
    if BY_TARGET in quality:
        for target, its_own in quality[BY_TARGET].items():
            entries += [(f"{target}: {name}", text) for name, text in quality_entries(its_own)]
        quality = quality | {"r2": None}
    is_dynamic = "free_run_rmse" in quality
    linear = "linear ARX" if is_dynamic else "linear model"
    for key, (name, style, baseline) in _FIGURES.items():
        name += " one step ahead" if is_dynamic and key in ("r2", "rmse", "mae") else ""
        if key == "r2" and "rmse" in quality and quality.get(key) is None:
            entries.append((name, "undefined: the target is constant"))
        if quality.get(key) is None:
            continue
        beside = [
            f"{words}: {quality[f'{prefix}_{key}']:{style}}"
            for prefix, words in (("linear", linear), ("persistence", "persistence"), ("baseline", baseline))
            if quality.get(f"{prefix}_{key}") is not None
        ]
        text = f"{quality[key]:{style}}"
        if {f"least_{key}", f"most_{key}"} <= set(quality):
            text += f", from {quality[f'least_{key}']:{style}} to {quality[f'most_{key}']:{style}} over the folds"
        elif f"most_{key}" in quality:
            text += f", and {quality[f'most_{key}']:{style}} in the worst fold"
        if key == "false_alarms" and (asked := getattr(outputs, "false_alarms", None)):
            beside.append(f"asked for: {100 * asked:.3g}%")
        text += f" of {quality['faults']:,}" if key == "caught" and "faults" in quality else ""
        entries.append((name, f"{text} ({'; '.join(beside)})" if beside else text))
    return entries + [("not covered", text) for text in _omissions(quality)]


def class_entries(quality: Quality, outputs: Outputs) -> list[tuple[str, str]]:
    if "confusion" not in quality:
        return []

    noun = "clip" if "clips" in quality else "row"

    def share(value: float | None) -> str:
        return "undefined" if value is None else f"{value:.1%}"

    return [
        (
            str(c["class"]),
            f"recall {share(c['recall'])}, precision {share(c['precision'])} ({counted(c['rows'], noun)})",
        )
        for c in by_class(outputs.classes, quality["confusion"])
    ]


def verdict(quality: Quality) -> str | None:
    if quality.get("beats_guessing", True):
        return None
    failed = [name for name, its_own in quality.get(BY_TARGET, {}).items() if not its_own.get("beats_guessing", True)]
    at_what = f" at {', '.join(failed)}" if failed else ""
    return f"On rows that it has not seen, this model is no better than guessing{at_what}. Do not rely on it."


def has_seen(rule_base: RuleBase, X: Array) -> bool:
    """Whether these raw rows seem to be those of training, in any order: as many, and with the same means."""
    profile = rule_base.profile
    if rule_base.card.training_rows != len(X) - (rule_base.card.quality or {}).get("suspected_faults", 0):
        return False
    if profile is None:
        return True
    means = sum(z.sum(axis=0) for z in rule_base.scaled_chunks(X)) / len(X)
    if rule_base.is_detector:  # its means are without wild values and suspected faults
        shifts = np.abs(means - profile.feature_means) - _SAMPLING_ERROR * profile.feature_deviations
        return bool(np.median(shifts[rule_base.features_that_count]) <= _FLOAT16_ROUNDING)
    slack = _FLOAT16_ROUNDING + _SAMPLING_ERROR * profile.feature_deviations * (len(X) > PROFILE_ROWS)
    return bool((np.abs(means - profile.feature_means) <= slack)[rule_base.features_that_count].all())
