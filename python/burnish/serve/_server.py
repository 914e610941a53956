"""Puts replicas on Ray Serve, and the HTTP server in front of them.

The server runs in this process and calls the replicas through a handle. Serve's own proxy would add a hop, would
refuse overload in plain text that Triton's clients cannot read, and has one address for a whole cluster.
"""

import contextlib
import functools
import logging
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn

from .._core import Error
from ._cluster import confine_replica, connect, read_engine
from ._http import BATCHES_PER_REPLICA, make_app
from ._model import Arrays, Description
from ._options import Limits, Placement, UsageError
from ._protocol import RequestError
from ._replica import Replica
from ._resources import Replicas

_QUIET = {"log_level": "WARNING", "enable_access_log": False}


def run_server(paths: Sequence[Path], host: str, port: int, placement: Placement, limits: Limits) -> None:
    names = [path.stem for path in paths]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"two engines would be named '{name}'; rename one of the files")
    for name in limits.assume_batchable:
        if name not in names:
            raise UsageError(f"there is no model '{name}' to assume batchable; the models are {', '.join(names)}")
    files = {path.stem: read_engine(path) for path in paths}
    with _bind(host, port) as listener, connect(placement) as replicas:
        port = listener.getsockname()[1]
        # A server that was killed leaves its replicas on a cluster. Under the same name, the next one replaces them.
        application = f"burnish-{socket.gethostname()}-{port}"
        with _deploy(application, files, replicas, placement, limits) as handle, _Census(application) as census:
            models = handle.describe.remote().result()
            app = make_app(models, functools.partial(_execute, handle), replicas.number, lambda: census.running, limits)
            config = uvicorn.Config(app, log_level="warning", lifespan="off", ws="none", timeout_keep_alive=75)
            listener.listen(config.backlog)
            _announce(models, replicas, f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
            with _stopping_quietly():
                uvicorn.Server(config).run([listener])


def _bind(host: str, port: int) -> socket.socket:
    """Fails before Ray has been started. Until it listens, connections are refused."""
    if not 0 <= port < 1 << 16:
        raise UsageError(f"the port must be from 0 to 65535, but is {port}")
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise Error(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return listener


@contextlib.contextmanager
def _deploy(
    application: str, files: dict[str, np.ndarray], replicas: Replicas, placement: Placement, limits: Limits
) -> Iterator[Any]:
    import ray
    from ray import serve

    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    deployment = serve.deployment(
        Replica,
        num_replicas=replicas.number,
        ray_actor_options=replicas.options,
        # The batchers bound the calls, so this is out of reach even for a last replica. Serve's router polls and
        # sleeps when it finds replicas full, which would leave them idle.
        max_ongoing_requests=4 * BATCHES_PER_REPLICA * len(files) * replicas.number,
        max_constructor_retry_count=1,
        health_check_period_s=1,
        graceful_shutdown_wait_loop_s=0.1,
    )
    # The engines travel through Ray's object store, so other machines need no copy of the files.
    fetch = functools.partial(_enter_replica, ray.put(files))
    files.clear()
    serve.start(proxy_location="Disabled", logging_config=_QUIET)
    serve.delete(application)
    try:
        bound = deployment.bind(fetch, replicas.device, limits, placement.operators)
        try:
            handle = serve.run(bound, name=application, route_prefix=None, logging_config=_QUIET)
        except RuntimeError as error:
            # Serve has only the text of the replica's traceback.
            reason = _status(application).message
            cause = re.findall(r"^burnish\.Error: (.*)", reason, re.MULTILINE)
            raise Error(cause[-1] if cause else f"the replicas did not start: {reason}") from error
        yield handle
    finally:
        serve.delete(application)


def _status(application: str) -> Any:
    from ray import serve

    return serve.status().applications[application].deployments[Replica.__name__]


def _enter_replica(files: Any) -> dict[str, np.ndarray]:
    import ray

    confine_replica()
    return ray.get(files)


async def _execute(handle: Any, name: str, inputs: Arrays) -> Arrays:
    from ray.exceptions import RayError

    # Running twice does no harm. More tries would let one batch that kills its replica go on to kill them all.
    for _ in range(2):
        try:
            result: Arrays | str = await handle.run.remote(name, inputs)
        except RayError as error:
            failure = type(error).__name__
            print(f"a replica failed while it ran '{name}': {error}", file=sys.stderr)
            continue
        if isinstance(result, str):
            raise RequestError(result)
        return result
    raise RequestError(f"a replica failed while it ran this request, twice ({failure}); try again", 503)


class _Census(contextlib.AbstractContextManager["_Census"]):
    """Counts the running replicas in the background, so that a health check never waits for Ray."""

    def __init__(self, application: str) -> None:
        self._application = application
        self.running = self._count()
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(1):
            self.running = self._count()

    def _count(self) -> int:
        from ray.exceptions import RayError

        try:
            return _status(self._application).replica_states.get("RUNNING", 0)
        except (KeyError, RayError):
            return 0


@contextlib.contextmanager
def _stopping_quietly() -> Iterator[None]:
    """Uvicorn finishes its requests on these signals, and then raises the signal again for the earlier handler."""
    earlier = {number: signal.signal(number, lambda *_: None) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _announce(models: Mapping[str, Description], replicas: Replicas, address: str) -> None:
    for name, model in models.items():
        alone = (
            "each request runs alone, since the graph shows no batch axis of independent rows; see --assume-batchable"
        )
        print(f"{name}: {f'batches of up to {model.rows[-1]} rows' if model.rows else alone}", file=sys.stderr)
    device = next(iter(models.values())).device
    print(f"serving at http://{address}, with {replicas.number} replica(s) on {device}", file=sys.stderr, flush=True)
