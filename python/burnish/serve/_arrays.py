"""Reads NumPy's files, which may be damaged or hostile. Nothing is unpickled, and every refusal is an Error."""

import contextlib
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._core import Error

#: An archive may unpack to this many bytes, or to this many times its own size.
_MOST_BYTES, _MOST_GROWTH = 768 << 20, 20


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    # NumPy and zipfile pass on whatever their parsers raise, from zlib.error to MemoryError.
    try:
        yield
    except Exception as error:
        raise Error(f"cannot read '{path.name}': {error}") from error


def read_npy(path: Path) -> np.ndarray:
    with _reading(path), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size, most = sum(member.file_size for member in members), max(_MOST_BYTES, _MOST_GROWTH * path.stat().st_size)
        if size > most:
            raise Error(f"it unpacks to {size} bytes, past the limit of {most}; save it with numpy.savez, uncompressed")
        # zipfile keeps to a member's stated size only for the two methods that NumPy writes.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise Error("it is compressed in a way that NumPy does not write")
        return {
            member.filename.removesuffix(".npy"): np.lib.format.read_array(archive.open(member), allow_pickle=False)
            for member in members
        }
