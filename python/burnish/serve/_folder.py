"""Batch inference over a folder, with Ray Data. Replicas read and write the files, so only names pass through Ray."""

import functools
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _core
from .._core import Error
from ._arrays import read_npy, read_npz
from ._cluster import connect, read_engine
from ._model import Arrays, Model, join, rows_of, split
from ._options import Placement, UsageError, require_positive

_SUFFIXES = (".jpg", ".jpeg", ".png", ".npy", ".npz")


class Job(NamedTuple):
    folder: Path
    output: Path
    recipe: str | None
    batch_size: int
    assume_batchable: bool


def run_job(engine: Path, job: Job, placement: Placement) -> dict[str, str | None]:
    require_positive("batch_size", job.batch_size)
    folder, output = job.folder, job.output
    if output.is_relative_to(folder):
        raise UsageError(f"the outputs would be taken for inputs in '{folder}'; give them a folder outside it")
    names, file = list_files(folder), read_engine(engine)
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder '{output}': {error.strerror}") from error

    with connect(placement) as replicas:
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        fetch = functools.partial(ray.get, ray.put(file))
        worker = functools.partial(FolderWorker, fetch, replicas.device, placement.operators, job)
        # A block is what one task does, and what is done again if its replica dies.
        blocks = min(math.ceil(len(names) / job.batch_size), 64 * replicas.number)
        dataset = ray.data.from_items([{"name": name} for name in names], override_num_blocks=blocks).map_batches(
            _Task,
            fn_constructor_args=[worker],
            batch_size=job.batch_size,
            compute=ray.data.ActorPoolStrategy(size=replicas.number),
            **replicas.options,
        )
        outcomes = {}
        for row in dataset.iter_rows():
            if not row["name"]:
                raise Error(f"cannot load '{engine}': {row['error']}")
            outcomes[row["name"]] = row["error"] or None
        return dict(sorted(outcomes.items()))


def list_files(folder: Path) -> list[str]:
    """Those that hold inputs, at any depth, but for hidden ones."""
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    names = sorted(str(path) for path in paths if not any(part.startswith(".") for part in path.parts))
    if not names:
        raise Error(f"'{folder}' is not a folder that holds any {', '.join(_SUFFIXES)} file")
    return names


class FolderWorker:
    """A file that cannot be read, run or written does not stop the others."""

    def __init__(self, fetch: Callable[[], np.ndarray], device: str, operators: Sequence[str], job: Job) -> None:
        for library in operators:
            _core.load_operators(library)
        self._model = Model(fetch(), device, job.batch_size, job.assume_batchable)
        self._job = job
        self._readers = ThreadPoolExecutor()

    def run(self, names: Sequence[str]) -> dict[str, str]:
        """Gives the reason for each file that failed."""
        errors: dict[str, str] = {}
        calls: dict[str, Arrays] = {}
        for name, reading in [(name, self._readers.submit(self._read, self._job.folder / name)) for name in names]:
            try:
                calls[name] = reading.result()
            except (Error, OSError) as error:
                errors[name] = str(error)
        for batch in self._batches(calls):
            errors |= self._run(batch)
        return errors

    def _read(self, path: Path) -> Arrays:
        ports = self._model.description.inputs
        if path.suffix.lower() == ".npz":
            arrays = read_npz(path)
        elif len(ports) != 1:
            raise Error(f"the engine has {len(ports)} inputs, so it needs .npz files that hold them by name")
        elif path.suffix.lower() == ".npy":
            arrays = {ports[0].name: read_npy(path)}
        else:
            arrays = {ports[0].name: _core.read_image_input(self._model.engine, path, self._job.recipe)}
        if set(arrays) != {port.name for port in ports}:
            raise Error(f"it holds {sorted(arrays)}, but the engine's inputs are {[port.name for port in ports]}")
        # A lone row needs no batch axis.
        return {
            name: arrays[name][None] if arrays[name].ndim == len(shape) - 1 else arrays[name]
            for name, _, shape in ports
        }

    def _batches(self, calls: Mapping[str, Arrays]) -> Iterator[dict[str, Arrays]]:
        model = self._model.description
        filling: dict[Hashable, dict[str, Arrays]] = defaultdict(dict)
        for name, inputs in calls.items():
            key = model.join_key(inputs)
            if key is None:
                yield {name: inputs}
                continue
            if sum(map(rows_of, [inputs, *filling[key].values()])) not in model.rows:
                yield filling.pop(key)
            filling[key][name] = inputs
        yield from filling.values()

    def _run(self, batch: Mapping[str, Arrays]) -> dict[str, str]:
        calls = list(batch.values())
        try:
            results = split(self._model.run(join(calls)), calls)
            for name, outputs in zip(batch, results, strict=True):
                (self._job.output / name).parent.mkdir(parents=True, exist_ok=True)
                _core.write_npz(self._job.output / f"{name}.npz", outputs)
        except (Error, OSError) as error:
            if len(batch) == 1:
                return dict.fromkeys(batch, str(error))
            return {name: reason for each in batch for name, reason in self._run({each: batch[each]}).items()}
        return {}


class _Task:
    """Ray Data's form of a worker. A row with no name says that the engine did not load."""

    def __init__(self, make: Callable[[], FolderWorker]) -> None:
        # Ray Data would restart an actor whose constructor raises, and bury the reason in tracebacks.
        self._make = functools.cache(make)

    def __call__(self, batch: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
        try:
            worker = self._make()
        except Error as error:
            return {"name": [""], "error": [str(error)]}
        names = [str(name) for name in batch["name"]]
        errors = worker.run(names)
        return {"name": names, "error": [errors.get(name, "") for name in names]}
