"""The rule base of anything that can be exported."""

import os
from typing import Any

from tsk_edge.checkpoint import HIGHFIS_FORMAT, checkpoint_in, read_archive
from tsk_edge.errors import require
from tsk_edge.importers.highfis import read_highfis, with_scaling
from tsk_edge.importers.pipeline import fold_pipeline
from tsk_edge.rulebase import RuleBase
from tsk_edge.tables.model_input import load_named_rows


def rule_base_from(model: Any, scale_from: Any = None, prescaled: bool = False) -> RuleBase:
    if isinstance(model, str | os.PathLike):
        archive = read_archive(model)
        if archive["format"] == HIGHFIS_FORMAT:
            return _scaled_import(read_highfis(archive, model), model, scale_from, prescaled)
        rule_base = checkpoint_in(archive, model).rule_base
    else:
        rule_base = fold_pipeline(model).rule_base_
    require(
        scale_from is None and not prescaled,
        "a tsk-edge model holds its own scaling; --scale-from and --prescaled are for highFIS checkpoints",
    )
    return rule_base


def _scaled_import(imported: RuleBase, path: object, scale_from: Any, prescaled: bool) -> RuleBase:
    require(
        (scale_from is not None) != prescaled,
        f"{path} is a highFIS checkpoint, which holds no scaler: give either --scale-from DATA (scale_from=), the "
        "training data that was scaled to [0, 1], or --prescaled (prescaled=True) if inputs arrive as the model "
        "saw them",
    )
    if prescaled:
        return imported
    X, names = load_named_rows(scale_from, imported.inputs)
    require(len(X) > 1, "the data to scale from needs more than one row")
    return with_scaling(imported, X, names)
