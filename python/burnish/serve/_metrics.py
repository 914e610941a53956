"""What /metrics reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_SECONDS = [step * 10.0**power for power in range(-3, 2) for step in (1, 2.5, 5)]


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.replicas = Gauge("burnish_replicas", "Replicas that are running", registry=registry)
        self.requests = Counter("burnish_requests", "Requests, by HTTP status", ["model", "status"], registry=registry)
        self.queued = Gauge("burnish_queued_requests", "Requests in progress", ["model"], registry=registry)
        self.request_seconds = Histogram(
            "burnish_request_seconds", "Time to answer with 200", ["model"], buckets=_SECONDS, registry=registry
        )
        self.batch_seconds = Histogram(
            "burnish_batch_seconds", "Time of a call to a replica", ["model"], buckets=_SECONDS, registry=registry
        )
