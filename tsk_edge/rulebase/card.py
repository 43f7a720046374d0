"""Where a model comes from. Nothing here changes an answer."""

from dataclasses import dataclass

from tsk_edge.errors import quote, require
from tsk_edge.registry import FAMILIES


@dataclass(frozen=True)
class Card:
    family: str  # a key of FAMILIES

    def __post_init__(self) -> None:
        require(self.family in FAMILIES, f"unknown model family {quote(self.family)}; upgrade tsk-edge")

    @property
    def title(self) -> str:
        return FAMILIES[self.family].title
