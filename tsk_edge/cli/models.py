"""Opens any kind of model file, for the commands that take them all."""

from tsk_edge.errors import needs_extra
from tsk_edge.files import is_checkpoint, is_text_model
from tsk_edge.rulebase.model import Model


def open_model(path: str) -> Model:
    if is_text_model(path):
        from tsk_edge.text_files import read_text_model

        return read_text_model(path)
    if is_checkpoint(path):
        with needs_extra("train"):
            from tsk_edge.checkpoint import read_checkpoint
            from tsk_edge.persistence import LoadedRuleBase

        return LoadedRuleBase.of(read_checkpoint(path))

    from tsk_edge.runtimes.predictor import Predictor

    return Predictor(path)
