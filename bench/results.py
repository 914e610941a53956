"""The results file: a JSON list with an entry for each row and machine."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .rows import Row

Result = dict[str, Any]

#: Figures that many runs skip, since they take long. A row keeps the last that were measured.
_KEPT = {"microseconds": ("peer", "compiled"), "seconds": ("cold_build",)}


def row_of(result: Result) -> Row:
    return Row(result["model"], result["batch"], result["size"], result["precision"], result["ranged"])


def machine_of(result: Result) -> str:
    return result["hardware"] + (f", {result['threads']} threads" if result.get("threads") else "")


def is_measured(result: Result) -> bool:
    return "microseconds" in result


def is_accurate(result: Result) -> bool:
    """With no limit, any finite error passes."""
    error, limit = result["errors"]["burnish"], result["error_limit"]
    return math.isfinite(error) and (limit is None or error <= limit)


def passed(result: Result) -> bool:
    return "failure" not in result and is_accurate(result)


def merge(earlier: Sequence[Result], result: Result) -> list[Result]:
    """`result` replaces the same row's on the same machine. One that measured nothing replaces only a failure."""
    others = []
    for other in earlier:
        if (row_of(other), other["device"]) != (row_of(result), result["device"]):
            others.append(other)
        elif is_measured(other) and is_measured(result) and machine_of(other) == machine_of(result):
            result = _with_kept_figures(result, other)
        elif is_measured(other):
            others.append(other)
    return [*others, result]


def _with_kept_figures(result: Result, replaced: Result) -> Result:
    for group, names in _KEPT.items():
        if kept := {name: replaced[group][name] for name in names if name in replaced[group].keys() - result[group]}:
            result = result | {group: result[group] | kept, "kept": [*result.get("kept", []), *kept]}
    return result


def read(path: Path) -> list[Result]:
    return json.loads(path.read_text()) if path.exists() else []


def to_json(results: Sequence[Result]) -> str:
    """One line for each row, so that a diff shows which were measured again."""
    return "[\n" + ",\n".join(map(json.dumps, results)) + "\n]\n"


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text)
    partial.replace(path)
