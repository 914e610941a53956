"""What the parent process tells each row's worker."""

from dataclasses import dataclass
from pathlib import Path

from .rows import Row


@dataclass(frozen=True)
class Settings:
    device: str
    #: For each contestant.
    seconds: float
    #: For each part of a ranged row.
    patience: float
    threads: int
    #: Any of "eager", "no-peers", "cold", "cpp" and "steps".
    extras: frozenset[str]
    #: The rows that are also timed against torch.compile.
    compiled: frozenset[Row]
    engine_folder: Path
