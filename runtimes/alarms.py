"""A detector's alarm, for answers that come one at a time."""

from collections.abc import Hashable

from tsk_edge import limits
from tsk_edge.rulebase import Outputs
from tsk_edge.rulebase.outputs.anomaly import Anomalies


class Alarms:
    """Each recording has its own, and their answers may be mixed."""

    def __init__(self, outputs: Outputs) -> None:
        assert isinstance(outputs, Anomalies)
        self._needed, self.of_last = outputs.alarm
        self._recent: dict[Hashable, int] = {}  # a bit for each answer, by recording, with the latest last

    def is_on_after(self, is_anomaly: bool, recording: Hashable) -> bool:
        bits = self._recent[recording] = (self._recent.pop(recording, 0) << 1 | is_anomaly) % (1 << self.of_last)
        if len(self._recent) > limits.SOURCES:  # a live stream has any number of recordings, one after another
            del self._recent[next(iter(self._recent))]
        return bits.bit_count() >= self._needed
