"""Why a row left the modes: which is the nearest, and which of its conditions the row strays from most."""

from typing import NamedTuple

import numpy as np

from tsk_edge.rulebase.arrays import Array
from tsk_edge.rulebase.familiarity import Familiarity
from tsk_edge.rulebase.whitening import Links

N_REASONS = 3


class Departures(NamedTuple):
    """But for the modes, each is rows x judged features, in scaled units."""

    modes: Array  # the nearest to each row
    expected: Array  # where that mode and the feature's leaders put it
    room: Array  # on either side of that. A feature that goes further makes an anomaly on its own
    distances: Array  # from there, in that room, and signed
    blame: Array  # the size of the distance, less what leaders that have left their own ranges can account for

    @classmethod
    def of(cls, modes: Familiarity, z: Array) -> "Departures":
        links = modes.whitening
        assert isinstance(links, Links)
        nearest = modes.squares(z).argmin(axis=1)
        offsets, room = modes.residuals(z) - modes.centres[nearest], modes.room[nearest]
        pulls = np.where(np.abs(offsets) > room, np.abs(offsets) + room, 0)[:, links.leaders] * np.abs(links.slopes)
        blame = (np.abs(offsets) - pulls.sum(axis=2)).clip(0) / room
        return cls(nearest, z[:, modes.features] - offsets, room, offsets / room, blame)

    def reasons(self, most: int = N_REASONS) -> list[Array]:
        """For each row, the judged features' places by blame: those out of range, or half as far as the furthest."""
        ranked = np.argsort(-self.blame, axis=1, kind="stable")[:, :most]
        return [
            places[blame[places] >= min(1, blame.max() / 2)] for places, blame in zip(ranked, self.blame, strict=True)
        ]
