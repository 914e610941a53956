"""Real inputs, in the forms that users hold them, for calibrating, comparing and pruning."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ._core import Error, TensorInfo

#: An array; an iterable of inputs, such as a `DataLoader`; or the path of a folder.
Samples = str | os.PathLike[str] | Iterable[Any]
#: What the library reads samples from: a path with its image recipe, or a function of the model's inputs.
Source = tuple[str | os.PathLike[str], str | None] | Callable[[Sequence[TensorInfo]], Iterator[list[Any]]] | None


class Calibration(NamedTuple):
    """The build options about samples, as the library takes them."""

    source: Source = None
    tolerance: float | None = None
    method: str = "auto"
    cache: str | os.PathLike[str] | None = None


def open_samples(samples: Samples | None, preprocess: str | None = None) -> Source:
    if isinstance(samples, str | os.PathLike):
        return samples, preprocess
    if preprocess is not None:
        raise Error("preprocess= is the recipe for a folder of images, but no folder is given")
    if samples is None:
        return None
    batches = [samples] if _is_array(samples) or isinstance(samples, Mapping) else _iterable(samples)
    return lambda inputs: (_arrange(batch, [info.name for info in inputs]) for batch in batches)


def _is_array(value: Any) -> bool:
    return hasattr(value, "__dlpack__")


def _iterable(samples: Any) -> Iterable[Any]:
    # A dataset need not end its indexing with an IndexError.
    if not hasattr(samples, "__iter__") and hasattr(samples, "__len__") and hasattr(samples, "__getitem__"):
        return (samples[index] for index in range(len(samples)))
    if not hasattr(samples, "__iter__"):
        raise Error(f"samples must be an array, an iterable or a folder, not a {type(samples).__name__}")
    return samples


def _arrange(batch: Any, names: Sequence[str]) -> list[Any]:
    """The batch's arrays in the model's order, on the host. Whatever else it holds, such as labels, is left."""
    first = batch[0] if isinstance(batch, list | tuple) and batch else batch
    if isinstance(first, Mapping) and all(name in first for name in names):
        arrays = [first[name] for name in names]
    elif isinstance(batch, Mapping):
        raise Error(f"a sample has the keys {list(batch)}, but the model's inputs are {list(names)}")
    else:
        arrays = list(_leaves(batch))[: len(names)] or [batch]
    return [array.detach().cpu() if hasattr(array, "detach") else array for array in arrays]


def _leaves(value: Any) -> Iterator[Any]:
    if _is_array(value):
        yield value
    elif isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
