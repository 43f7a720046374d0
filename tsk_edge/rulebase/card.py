"""Where a model comes from. Nothing here changes an answer."""

from dataclasses import dataclass

from tsk_edge.errors import quote, require
from tsk_edge.registry import FAMILIES


@dataclass(frozen=True)
class Card:
    family: str  # a key of FAMILIES
    training_rows: int | None = None  # unknown for imports and older files

    def __post_init__(self) -> None:
        require(self.family in FAMILIES, f"unknown model family {quote(self.family)}; upgrade tsk-edge")
        valid = self.training_rows is None or (type(self.training_rows) is int and 0 < self.training_rows < 2**63)
        require(valid, "the number of training rows is invalid")

    @property
    def title(self) -> str:
        return FAMILIES[self.family].title
