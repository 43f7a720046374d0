"""`tsk_edge.save` and `tsk_edge.load`: between whatever users have and rule bases.

scikit-learn is slow to import and a rule base does not need it, so each function imports it only on a path that does.
"""

import os
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from tsk_edge.checkpoint import HIGHFIS_FORMAT, Checkpoint, checkpoint_in, read_archive, write_checkpoint
from tsk_edge.errors import listing, require
from tsk_edge.files import PathLike, is_text_model
from tsk_edge.guards import guarded
from tsk_edge.registry import WRITTEN
from tsk_edge.rulebase import RuleBase
from tsk_edge.rulebase.storage import reading


def _parts(rule_base: RuleBase) -> dict[str, Any]:
    return {part.name: getattr(rule_base, part.name) for part in fields(RuleBase)}


@dataclass(frozen=True, eq=False, repr=False)
class LoadedRuleBase(RuleBase):
    """A rule base that remembers how it was trained, and that scikit-learn's tools take for a fitted estimator.

    Their `fit` and `partial_fit` work in place. So this is the one rule base that can change, and only its caller
    holds it: the rest of the library takes `rule_base_`.
    """

    parameters: dict[str, Any] = field(default_factory=dict)
    history_: dict[str, list[float]] = field(default_factory=dict)
    ridge_alpha_: float | None = None

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "LoadedRuleBase":
        return cls(
            **_parts(checkpoint.rule_base),
            parameters=checkpoint.parameters,
            history_=checkpoint.history,
            ridge_alpha_=checkpoint.ridge_alpha,
        )

    @cached_property
    def rule_base_(self) -> RuleBase:  # type: ignore[override]
        """The model as it is now, which never changes."""
        return RuleBase(**_parts(self))

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self.rule_base_, self.parameters, self.history_, self.ridge_alpha_)

    def _become(self, checkpoint: Checkpoint) -> "LoadedRuleBase":
        object.__setattr__(self, "__dict__", vars(self.of(checkpoint)))  # cached properties go too
        return self

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, passes: int | None = None) -> "LoadedRuleBase":
        """`adapted`, in place. `classes`, if given, must be the model's own."""
        labels = np.ravel(getattr(self, "classes_", [])).tolist()
        is_same = classes is None or set(np.ravel(classes).tolist()) == set(labels)
        require(is_same, f"classes must be those that the model was first given, {listing(labels) or 'none'}")
        return self._become(replace(self._checkpoint(), rule_base=self.adapted(X, y, passes)))

    def estimator(self) -> Any:
        """A new estimator of the model's family and with its parameters, not fitted."""
        from tsk_edge.families import estimator_for

        with reading("the checkpoint"):
            return estimator_for("sparse" if self.family == WRITTEN else self.family, self.task)(**self.parameters)

    def fit(self, X: Any, y: Any = None, *arguments: Any, **keywords: Any) -> "LoadedRuleBase":
        """Train afresh as `estimator()` does, in place."""
        return self._become(self.estimator().fit(X, y, *arguments, **keywords)._checkpoint())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return self.estimator().get_params(deep)

    def set_params(self, **parameters: Any) -> "LoadedRuleBase":
        changed = self.estimator().set_params(**parameters).get_params(deep=False)
        return self._become(replace(self._checkpoint(), parameters=changed))

    def __sklearn_clone__(self) -> Any:
        return self.estimator()

    def __sklearn_tags__(self) -> Any:
        return self.estimator().__sklearn_tags__()

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _checkpoint_of(model: Any) -> Checkpoint:
    if isinstance(model, RuleBase):
        return model._checkpoint()
    from tsk_edge.importers.pipeline import fold_pipeline

    return fold_pipeline(model)


def _require_own_scaling(scale_from: Any, prescaled: bool) -> None:
    require(
        scale_from is None and not prescaled,
        "a tsk-edge model holds its own scaling; --scale-from and --prescaled are for highFIS checkpoints",
    )


@guarded
def save(model: Any, path: PathLike) -> None:
    """Write a checkpoint that `load` and `tsk-edge export` read. It holds no training rows.

    Parameters
    ----------
    model : RuleBase, estimator, Pipeline or search
        A rule base, a fitted tsk-edge estimator, or a Pipeline or refitted search that ends in one. A Pipeline's
        steps are folded into the model.
    path : str or path
        The file to write. It takes this name only once it is whole.
    """
    write_checkpoint(_checkpoint_of(model), path)


@guarded
def load(path: PathLike, *, scale_from: Any = None, prescaled: bool = False) -> LoadedRuleBase:
    """The `RuleBase` in a checkpoint, .rules file or .fis file. It takes the raw columns of whatever was saved.

    Parameters
    ----------
    path : str or path
        A text, or a checkpoint of highFIS or of any format version so far. No code in it is run.
    scale_from : table or path, optional
        For highFIS: the training data that was scaled to [0, 1].
    prescaled : bool, default=False
        For highFIS: inputs will arrive as the model saw them.
    """
    if is_text_model(path):
        from tsk_edge.text_files import read_text_model

        _require_own_scaling(scale_from, prescaled)
        return LoadedRuleBase.of(Checkpoint(read_text_model(path)))
    archive = read_archive(path)
    if archive["format"] == HIGHFIS_FORMAT:
        from tsk_edge.importers.highfis import import_highfis

        return LoadedRuleBase.of(Checkpoint(import_highfis(archive, path, scale_from, prescaled)))
    _require_own_scaling(scale_from, prescaled)
    return LoadedRuleBase.of(checkpoint_in(archive, path))


def rule_base_of(model: Any, scale_from: Any = None, prescaled: bool = False) -> RuleBase:
    """Of anything that `save` takes, or of a path that `load` takes."""
    if isinstance(model, str | os.PathLike):
        return load(model, scale_from=scale_from, prescaled=prescaled).rule_base_
    _require_own_scaling(scale_from, prescaled)
    return _checkpoint_of(model).rule_base
