"""What the parent process tells each row's worker."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    device: str
    #: For each contestant.
    seconds: float
    #: For each part of a ranged row.
    patience: float
    threads: int
    #: Any of "eager", "compile", "no-peers", "cold", "cpp" and "steps".
    extras: frozenset[str]
    engine_folder: Path
