"""`tsk_edge.save` and `tsk_edge.load`: between whatever users have fitted and checkpoints."""

from typing import Any

from tsk_edge.checkpoint import read_checkpoint
from tsk_edge.families import estimator_for
from tsk_edge.files import PathLike
from tsk_edge.guards import guarded
from tsk_edge.importers.pipeline import fold_pipeline
from tsk_edge.rulebase.storage import reading


@guarded
def save(model: Any, path: PathLike) -> None:
    """Write a checkpoint that `load` and `tsk-edge export` read. It holds no training rows.

    Parameters
    ----------
    model : estimator, Pipeline or search
        A fitted tsk-edge estimator, or a Pipeline or refitted search that ends in one. A Pipeline's steps are folded
        into the model.
    path : str or path
        The file to write. It takes this name only once it is whole.
    """
    fold_pipeline(model).save(path)


@guarded
def load(path: PathLike) -> Any:
    """The fitted estimator in a checkpoint. It takes the same raw columns as whatever was saved.

    Parameters
    ----------
    path : str or path
        A checkpoint of any format version up to this release's. No code in the file is run.
    """
    checkpoint = read_checkpoint(path)
    rule_base = checkpoint.rule_base
    with reading(path):
        return estimator_for(rule_base.card.family, rule_base.outputs.task).from_checkpoint(checkpoint)
