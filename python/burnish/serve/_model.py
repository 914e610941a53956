"""An engine as a replica holds it, and the description that the server gets of it."""

import contextlib
import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import ml_dtypes  # noqa: F401  (It teaches NumPy the name "bfloat16".)
import numpy as np

from .. import _core
from .._core import Error

#: Inputs or outputs, by name.
Arrays = dict[str, np.ndarray]


class Port(NamedTuple):
    name: str
    dtype: np.dtype
    #: -1 for an axis whose size may change.
    shape: tuple[int, ...]


class Description(NamedTuple):
    inputs: list[Port]
    outputs: list[Port]
    device: str
    #: The numbers of rows that a joined batch, and each of its parts, may have. Empty if calls cannot be joined.
    rows: range

    def join_key(self, inputs: Arrays) -> Hashable | None:
        """Calls with equal keys may be joined. One that gets None must run alone."""
        arrays = [inputs[port.name] for port in self.inputs]
        rows = {len(array) if array.ndim else 0 for array in arrays}
        # Unequal first axes could add up to equal ones, and then rows would be paired with another call's.
        if len(rows) != 1 or rows.pop() not in self.rows:
            return None
        return tuple((array.dtype, array.shape[1:]) for array in arrays)


def rows_of(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def join(calls: Sequence[Arrays]) -> Arrays:
    return calls[0] if len(calls) == 1 else {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}


def split(outputs: Arrays, calls: Sequence[Arrays]) -> list[Arrays]:
    """Gives each of the calls that were joined its own rows."""
    if len(calls) == 1:
        return [outputs]
    ends = itertools.pairwise(itertools.accumulate(map(rows_of, calls), initial=0))
    return [{name: array[start:end] for name, array in outputs.items()} for start, end in ends]


def pad(inputs: Arrays, rows: int) -> Arrays:
    """Repeats the last row, since zeros need not be a valid input."""
    picks = np.minimum(np.arange(rows), rows_of(inputs) - 1)
    return {name: array[picks] for name, array in inputs.items()}


def batch_ladder(rows: range, tuned: int | None) -> list[int]:
    """The few sizes to pad batches to: powers of two, the ends of `rows`, and the size that has the tuned plan."""
    sizes = {rows[0], rows[-1], tuned or 1, *(1 << power for power in range(rows[-1].bit_length()))}
    return sorted(size for size in sizes if size in rows)


class Model:
    """Runs batches, and pads one that is under the least size that the engine takes, or between a GPU's sizes."""

    def __init__(self, file: np.ndarray, device: str, max_batch: int, assume_batchable: bool = False) -> None:
        self.engine = _core.deserialize(file, device)
        rows = self._sizes = range(0)
        self._ladder: list[int] = []
        if assume_batchable:
            _require_shared_first_axis([*self.engine.inputs, *self.engine.outputs])
        if assume_batchable or _core.can_join_calls(self.engine):
            least, tuned, most = _core.axis_sizes(self.engine.inputs[0])[0]
            self._sizes = range(max(least, 1), max(min(most, max_batch), least) + 1)
            rows = range(1, self._sizes.stop)
            # A new shape may compile kernels on a GPU. A CPU plans one in milliseconds, and pays for each padded row.
            self._ladder = batch_ladder(self._sizes, tuned) if device != "cpu" else []
        inputs, outputs = (list(map(_port, infos)) for infos in (self.engine.inputs, self.engine.outputs))
        self.description = Description(inputs, outputs, self.engine.device_name, rows)
        self._known_good: Arrays | None = None

    def run(self, inputs: Arrays) -> Arrays:
        # Tensors that follow a JSON header start at any byte.
        inputs = {name: np.require(array, requirements="A") for name, array in inputs.items()}
        if self.description.join_key(inputs) is None:
            return self.engine.run(inputs)
        rows = rows_of(inputs)
        padded = next(size for size in self._ladder or self._sizes if size >= rows)
        outputs = self.engine.run(inputs if padded == rows else pad(inputs, padded))
        return {name: array[:rows] for name, array in outputs.items()}

    def warm_up(self) -> None:
        """Runs zeros at the tuned shape and each padded size, so that no request waits for those plans."""
        zeros = {}
        for info in self.engine.inputs:
            shape = [tuned for _, tuned, _ in _core.axis_sizes(info) if tuned is not None]
            if len(shape) < len(info.shape):
                return
            zeros[info.name] = np.zeros(shape, info.dtype)
        # A model may refuse zeros, and still run real inputs.
        with contextlib.suppress(Error):
            self.engine.run(zeros)
            self._known_good = zeros
            for rows in self._ladder:
                self.engine.run(pad(zeros, rows))

    def check(self) -> None:
        """Raises if what ran at the start no longer does, as after a fault that disables a GPU for the process."""
        if self._known_good is not None:
            self.engine.run(self._known_good)


def _require_shared_first_axis(infos: Sequence[_core.TensorInfo]) -> None:
    for info in infos:
        if not info.shape or isinstance(info.shape[0], int) or info.shape[0] != infos[0].shape[0]:
            raise Error(f"to be batched, all inputs and outputs must start with one dynamic axis, and {info} does not")


def _port(info: _core.TensorInfo) -> Port:
    return Port(info.name, np.dtype(info.dtype), tuple(size if isinstance(size, int) else -1 for size in info.shape))
