"""What memberships, aggregations and links share: a name and a few numbers, by which files store them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar

from tsk_edge.errors import TskEdgeError, quote, require

Kind = TypeVar("Kind", bound="Formula")


@dataclass(frozen=True)
class Formula:
    """A formula derives directly from its role's class, and its fields are its parameters.

    Files list the parameters of all roles together, so their names must not clash.
    """

    role: ClassVar[str]  # "membership", "aggregation" or "link"
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in self.parameters().items():
            require(type(value) is float and math.isfinite(value), f"{name} must be a finite number")
        self.check()

    def check(self) -> None:
        """Refuse parameters that are out of range."""

    def parameters(self) -> dict[str, float]:
        return {_public_name(field.name): getattr(self, field.name) for field in fields(self)}

    def metadata(self) -> dict[str, Any]:
        return {self.role: self.kind, **self.parameters()}

    @classmethod
    def from_metadata(cls: type[Kind], metadata: Mapping[str, Any]) -> Kind:
        """Call it on `Membership`, `Aggregation` or `Link`: it finds the direct subclass that the metadata names."""
        for subclass in cls.__subclasses__():
            if subclass.kind == metadata[cls.role]:
                return subclass(*(metadata[_public_name(field.name)] for field in fields(subclass)))
        raise TskEdgeError(f"this release has no {cls.role} {quote(metadata[cls.role])}; upgrade tsk-edge")


def _public_name(field_name: str) -> str:
    return field_name.removesuffix("_")  # a field cannot be called lambda
