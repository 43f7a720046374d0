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
    blame: Array  # the size of the distance, but 0 where a leader has left its own range, and so is the cause

    @classmethod
    def of(cls, modes: Familiarity, z: Array) -> "Departures":
        links = modes.whitening
        assert isinstance(links, Links)
        nearest = modes.squares(z).argmin(axis=1)
        offsets, room = modes.residuals(z) - modes.centres[nearest], modes.room[nearest]
        distances = offsets / room
        has_a_cause = ((np.abs(distances) > 1)[:, links.leaders] & (links.slopes != 0)).any(axis=2)
        return cls(nearest, z[:, modes.features] - offsets, room, distances, np.abs(distances) * ~has_a_cause)

    def reasons(self, most: int = N_REASONS) -> list[Array]:
        """For each row, the judged features' places by blame: those out of range, or half as far as the furthest."""
        ranked = np.argsort(-self.blame, axis=1, kind="stable")[:, :most]
        return [
            places[blame[places] >= min(1, blame.max() / 2)] for places, blame in zip(ranked, self.blame, strict=True)
        ]
