from collections.abc import Callable
from typing import Any

from tsk_edge.estimators.cross_validation import cross_validate


def hold_out(template: Any, data: Any, scheme: Any, splits: Any, after_fold: Callable[[], None]) -> Any:
    return cross_validate(data, template, splits, after_fold)
