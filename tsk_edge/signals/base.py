"""What the transformers share. Each fits one step of a front end, so it computes just what an export does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tsk_edge.errors import require
from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.front_end import FrontEnd


class SignalTransformer(TransformerMixin, BaseEstimator, ABC):
    front_end_: FrontEnd

    @abstractmethod
    def _feature_names(self, channels: Sequence[str]) -> list[str]: ...

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names that rules show."""
        check_is_fitted(self)
        channels = self.front_end_.channels
        names = channels.column_names if input_features is None else list(map(str, input_features))
        require(len(names) == channels.n_columns, "input_features should have length equal to the number of columns")
        return np.array(self._feature_names(names), object)
