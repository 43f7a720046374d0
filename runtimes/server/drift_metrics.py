"""The metrics of the loaded files, which are worked out only when they are asked for."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tsk_edge.explain.drift import Signal
from tsk_edge.runtimes.onnx_file import CHECKSUM_KEY
from tsk_edge.runtimes.server.models import ServedModel
from tsk_edge.wording import printable

_MOST_SERIES = 200  # of each kind of signal, as a model may read thousands of features
_OF_A_SIGNAL = {
    "score": "Above 1, the signal has drifted",
    "recent": "The signal's mean in the window, in its own units or as a share",
    "shift": "That mean less the training mean",
    "deviations": "The shift in training deviations",
}


def _highest(signals: list[Signal]) -> dict[str, Signal]:
    """By the text of their label. Prometheus refuses a page on which two series have the same."""
    return {printable(signal.name): signal for signal in reversed(signals[:_MOST_SERIES])}


class DriftMetrics(Collector):
    def __init__(self, models: Mapping[str, ServedModel]) -> None:
        self._models = models

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"tsk_edge_{name}", meaning, labels=["model", *labels])

        files = gauge("model_info", "The file that is being served", CHECKSUM_KEY)
        rows = gauge("drift_rows", "Rows in the window that is compared with training")
        drifted = gauge("drifted_signals", "Signals that have drifted", "kind")
        figures = {name: gauge(f"drift_{name}", meaning, "kind", "name") for name, meaning in _OF_A_SIGNAL.items()}
        for model, served in self._models.items():
            predictor, monitor, *_ = served.loaded
            files.add_metric([model, predictor.file.checksum], 1)
            if monitor is None:
                continue
            report = monitor.report()
            rows.add_metric([model], report.rows)
            by_kind = report.by_kind()
            for kind in monitor.kinds:
                signals = by_kind.get(kind, [])
                drifted.add_metric([model, kind], sum(signal.drifted for signal in signals))
                for name, signal in sorted(_highest(signals).items()):
                    for figure, family in figures.items():
                        family.add_metric([model, kind, name], getattr(signal, figure))
        yield from (files, rows, drifted, *figures.values())
