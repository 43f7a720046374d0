"""What /metrics reports. Labels come from the server's own names, never from a request."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
_REFUSALS = (400, 401, 403, 404, 405, 408, 413, 415, 503)


class Metrics:
    def __init__(self, models: Iterable[str] = ()) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tsk_edge_{name}", meaning, ("model", *labels), registry=registry)

        self.requests = counter("requests", "Inference requests")
        self.errors = counter("errors", "Refused requests", "status")
        self.rows = counter("rows", "Rows answered")
        self.out_of_range_rows = counter("out_of_range_rows", "Rows with a value well outside the training range")
        self.unfamiliar_rows = counter("unfamiliar_rows", "Rows that are unlike the training rows")
        self.bad_rows = counter("bad_rows", "Rows that were flagged, and not answered")
        self.reloads = counter("reloads", "Replaced model files that were loaded, or failed to", "result")
        self.latency = Histogram(
            "tsk_edge_request_seconds", "Time to answer", ["model"], registry=registry, buckets=_BUCKETS
        )
        # Prometheus misses the first event of a series that appears only with it.
        for status in _REFUSALS:
            self.errors.labels("", status)  # refused before a model is known
        for model in models:
            self.bad_rows.labels(model)
            for status in _REFUSALS:
                self.errors.labels(model, status)
            for result in ("ok", "failed"):
                self.reloads.labels(model, result)

    def count_refusal(self, model: str, status: int) -> None:
        self.errors.labels(model, status).inc()
