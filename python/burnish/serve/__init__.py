"""Runs engines on Ray: behind an HTTP server, or over a folder of files. It needs the `serve` extra.

Ray reads its settings as it is imported, so these functions import it themselves, and nothing may have done so before.
"""

import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from .._core import Error
from ._options import Limits, Placement

__all__ = ["Limits", "Placement", "run_folder", "serve"]

_Path = str | os.PathLike[str]


def serve(
    engines: Sequence[_Path],
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    placement: Placement | None = None,
    limits: Limits | None = None,
) -> None:
    """Serves engine files over HTTP, each under its file's stem, until SIGINT or SIGTERM."""
    _require_extra()
    from ._server import run_server

    run_server([Path(path) for path in engines], host, port, placement or Placement(), limits or Limits())


def run_folder(
    engine: _Path,
    folder: _Path,
    output: _Path,
    *,
    preprocess: str | None = None,
    batch_size: int = 32,
    assume_batchable: bool = False,
    placement: Placement | None = None,
) -> dict[str, str | None]:
    """Runs an engine file on each image, .npy or .npz file under `folder`, and writes `output/<its path>.npz`.

    Returns each file's path within `folder`, with None if it was done and otherwise the reason why not.
    """
    _require_extra()
    from ._folder import Job, run_job

    job = Job(Path(folder).resolve(), Path(output).resolve(), preprocess, batch_size, assume_batchable)
    return run_job(Path(engine), job, placement or Placement())


def _require_extra() -> None:
    needed = ("ray", "ml_dtypes", "prometheus_client", "pyarrow", "starlette", "uvicorn")
    if missing := [name for name in needed if not importlib.util.find_spec(name)]:
        raise Error(f"this needs the serve extra, which brings {', '.join(missing)}; run pip install 'burnish[serve]'")
