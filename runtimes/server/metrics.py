"""What /metrics reports. Labels come from the server's own names, never from a request."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tsk_edge_{name}", meaning, ("model", *labels), registry=registry)

        self.requests = counter("requests", "Inference requests")
        self.errors = counter("errors", "Refused requests", "status")
        self.rows = counter("rows", "Rows answered")
        self.out_of_range_rows = counter("out_of_range_rows", "Rows with a value well outside the training range")
        self.unfamiliar_rows = counter("unfamiliar_rows", "Rows that are unlike the training rows")
        self.reloads = counter("reloads", "Attempts to load a replaced model file", "result")
        self.latency = Histogram(
            "tsk_edge_request_seconds", "Time to answer", ["model"], registry=registry, buckets=_BUCKETS
        )
