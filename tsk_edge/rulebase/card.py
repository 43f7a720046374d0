"""Where a model comes from, and how well it did there. Nothing here changes a prediction."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from tsk_edge.errors import quote, require
from tsk_edge.registry import ORIGINS

BY_TARGET = "targets"  # in the quality of several: each one's own, by its name
_TABLES = {"roc": 2, "calibration": 3, "confusion": None}  # their widths; None is square
_MOST_CLASSES = 20  # in a confusion matrix that is kept


@dataclass(frozen=True)
class Card:
    """Imports and older files know only their family."""

    family: str  # a key of ORIGINS
    training_rows: int | None = None
    target_names: list[str] | None = None
    library_version: str | None = None
    data_fingerprint: str | None = None
    validation: str | None = None  # how `quality` was measured
    quality: dict[str, Any] | None = None
    max_flash: int | None = None  # the budget that it was trained for
    learning_steps: int | None = None  # since training; the rate of further ones follows from it
    outliers: int | None = None  # cells of the training rows that the model's ranges leave out
    max_instructions: int | None = None
    locked_rules: list[int] | None = None  # which `train --start` leaves as they are
    monotone: dict[str, int] | None = None  # by column: 1 if the answer never falls as it rises, and -1 for the reverse
    max_ram: int | None = None

    def __post_init__(self) -> None:
        require(self.family in ORIGINS, f"unknown model family {quote(self.family)}; upgrade tsk-edge")
        counts = {"training rows": self.training_rows, "bytes": self.max_flash, "learning steps": self.learning_steps}
        counts |= {"outliers": self.outliers, "instructions": self.max_instructions, "bytes of RAM": self.max_ram}
        for what, count in counts.items():
            require(count is None or 0 < count < 2**63, f"the number of {what} is invalid")
        require(all(_is_valid(*entry) for entry in (self.quality or {}).items()), "the card's quality is invalid")
        require(set((self.monotone or {}).values()) <= {1, -1}, "a monotone effect must be 1 or -1")

    @property
    def title(self) -> str:
        return ORIGINS[self.family].title

    @property
    def target(self) -> str | None:
        """For people to read."""
        return ", ".join(self.target_names) if self.target_names else None

    def metadata(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Card":
        return cls(metadata["family"], *(metadata.get(field.name) for field in fields(cls)[1:]))


def _is_valid(name: str, value: Any) -> bool:
    if name == BY_TARGET:
        return all(
            key != BY_TARGET and _is_valid(key, figure) for each in value.values() for key, figure in each.items()
        )
    if name not in _TABLES:
        return isinstance(value, int | float) and math.isfinite(value)
    table = np.array(value)
    is_numbers = table.dtype.kind in "if" and bool((np.isfinite(table) & (table >= 0)).all())
    return is_numbers and table.shape == (len(table), _TABLES[name] or len(table))


def for_card(quality: Mapping[str, Any]) -> dict[str, Any]:
    """The figures and the small tables, with enough digits to print as they did before they were stored."""
    if BY_TARGET in quality:
        quality = {**quality, BY_TARGET: {name: for_card(each) for name, each in quality[BY_TARGET].items()}}
    kept = {name: value for name, value in quality.items() if _is_valid(name, value) and name != "positive"}
    if len(kept.get("confusion", ())) > _MOST_CLASSES:
        del kept["confusion"]
    return {name: float(f"{value:.6g}") if isinstance(value, float) else value for name, value in kept.items()}
