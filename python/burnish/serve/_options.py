"""What a user may choose about serving."""

import dataclasses
import math

from .._core import Error


class UsageError(Error):
    """An option is wrong in itself. The command line exits with 2."""


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where the replicas run. Each is a process that holds every engine."""

    #: The head of a cluster, as HOST:PORT. None starts a Ray of our own, on loopback.
    address: str | None = None
    #: "cpu" or "cuda". "auto" takes GPUs if there are any.
    device: str = "auto"
    #: None is one for each GPU, or on CPUs one for each machine.
    replicas: int | None = None
    #: Shared libraries of custom operators, which every machine must have at these paths.
    operators: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "cuda"):
            raise UsageError(
                f"the device must be auto, cpu or cuda, not '{self.device}'; CUDA_VISIBLE_DEVICES picks GPUs"
            )
        if self.replicas is not None:
            require_positive("replicas", self.replicas)
        if self.address is not None:
            require_address(self.address)


@dataclasses.dataclass(frozen=True)
class Limits:
    """How requests are batched, and when they are refused. Each model is counted apart."""

    #: The most rows that are joined into one batch. A larger request runs alone.
    max_batch: int = 32
    #: The models whose rows the user knows to be independent, although their graphs do not show it.
    assume_batchable: tuple[str, ...] = ()
    #: The seconds that a request may wait for others to fill its batch, although a replica is free.
    max_delay: float = 0.0
    #: The most requests that are being read, waiting or running. Further ones get 503.
    max_queue: int = 256
    #: The most bytes in a request's body, before or after it is decompressed.
    max_request_bytes: int = 64 << 20
    #: The seconds after which a request gets 504.
    timeout: float = 60.0

    def __post_init__(self) -> None:
        for name in ("max_batch", "max_queue", "max_request_bytes", "timeout"):
            require_positive(name, getattr(self, name))
        if not 0 <= self.max_delay < self.timeout:
            raise UsageError(f"max_delay must be at least 0 and under the timeout, but is {self.max_delay}")


def require_positive(name: str, value: float) -> None:
    if not 0 < value < math.inf:
        raise UsageError(f"{name} must be over 0, but is {value}")


def require_address(address: str) -> None:
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit():
        raise UsageError(f"a cluster's address is its head's HOST:PORT, such as 10.0.0.1:6379, not '{address}'")
