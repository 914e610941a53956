"""Starts or joins Ray, so that it contacts no host that the user has not named.

Left alone, Ray does so in four ways as it starts:
- Its API server asks three cloud metadata addresses which cloud this is, even with the dashboard and usage statistics
  off. Under `ray start`, it then reports to Ray's usage server that statistics are off. No setting stops either, and
  neither Serve nor Data needs that process, so it is never started.
- Usage statistics, which the same process would send.
- It finds its own address by connecting a socket to a public DNS server, and then listens on every interface. With
  clusters switched off, it takes loopback. A node of a cluster is told its address.
- On a machine with TPUs it asks Google's metadata server about them, unless it is told that there are none.
"""

import contextlib
import json
import logging
import os
import secrets
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._core import Error, devices
from ._options import Placement, require_address
from ._resources import Replicas, plan_replicas

_ENVIRONMENT = {
    # Despite its name, this applies on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
}
_NO_TPUS = {"TPU": 0}


@contextlib.contextmanager
def connect(placement: Placement) -> Iterator[Replicas]:
    """Keeps this process connected to Ray, and gives the replicas that `placement` comes to there."""
    if placement.address is None:
        # Other users of this machine can reach loopback, and whoever can reach Ray can run code in it.
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        gpus = 0 if placement.device == "cpu" else len(devices()) - 1
        options: dict[str, Any] = {"address": "local", "num_gpus": gpus, "resources": _NO_TPUS}
    else:
        _require_token()
        options = {"address": placement.address}
    ray = _import_ray()
    try:
        try:
            ray.init(logging_level=logging.ERROR, **options)
        except ray.exceptions.AuthenticationError as error:
            raise Error(f"the cluster at {placement.address} refuses this token; use the one its head has") from error
        except ConnectionError as error:
            raise Error(f"{error}; this machine must be one of its nodes, as 'burnish node' makes it") from error
        except Exception as error:
            # Ray raises the bare base class when its processes are slow to start.
            raise Error(f"Ray did not start: {error}") from error
        yield plan_replicas(placement, [node["Resources"] for node in ray.nodes() if node["Alive"]])
    finally:
        ray.shutdown()


def run_node(ip: str, head: str | None, ray_options: Sequence[str]) -> None:
    """`ray start --block`, for the head or for a node that joins `head`."""
    if head is not None:
        require_address(head)
    _require_token()
    ray = _import_ray()
    from ray.scripts.scripts import start

    # Only this process may think that clusters are on: its children would probe for their address.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = True
    _replace(ray._private.services, "node_ip_address_from_perspective", lambda address=None: ip)
    _replace(ray._private.node.Node, "start_ray_client_server", lambda self: None)
    role = [f"--address={head}"] if head else ["--head", "--disable-usage-stats"]
    own = [f"--node-ip-address={ip}", f"--resources={json.dumps(_NO_TPUS)}", "--block"]
    start.main([*role, *own, *ray_options], prog_name="burnish node")


def confine_replica() -> None:
    """Called as a replica is made. Serve then opens a gRPC port in it, and would on every interface."""
    import ray
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    own = build_address(ray.util.get_node_ip_address(), 0)
    _replace(replica, "add_port_to_grpc_server", lambda server, address: add_port_to_grpc_server(server, own))


def read_engine(path: Path) -> np.ndarray:
    """A file's bytes, in the form that Ray shares between the processes of a machine without copying."""
    try:
        return np.frombuffer(path.read_bytes(), np.uint8)
    except OSError as error:
        raise Error(f"cannot read '{path}': {error.strerror}") from error


def _require_token() -> None:
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token")).expanduser()
    if not os.environ.get("RAY_AUTH_TOKEN") and not file.is_file():
        raise Error(f"a cluster needs a secret that all its machines share; put one in RAY_AUTH_TOKEN or in {file}")


def _import_ray() -> Any:
    if "ray" in sys.modules and any(os.environ.get(name) != value for name, value in _ENVIRONMENT.items()):
        raise Error(
            "Ray is already imported, with settings that let it contact other hosts; let burnish.serve import it"
        )
    os.environ.update(_ENVIRONMENT)
    # Serve's controller warns about its own use of Ray.
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")
    os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    import ray

    _replace(ray._private.node.Node, "start_api_server", lambda self, **options: None)
    return ray


def _replace(owner: object, name: str, value: object) -> None:
    """Fails if a release of Ray has moved `name`, since the original would then run."""
    if not hasattr(owner, name):
        raise Error(f"this release of Ray has no {name} to switch off; install the one that burnish[serve] names")
    setattr(owner, name, value)
