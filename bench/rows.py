"""What one measurement is of, and the named sets of them."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from .models import MODELS, OUTSIDE, PRACTICE, PRUNED, SPARSE, TABLE, Model

PRECISIONS = ("fp32", "tf32", "fp16", "bf16", "int8", "fp8")
EIGHT_BIT = ("int8", "fp8")
SYNTAX = "MODEL[:BATCH][@SIZE][:PRECISION][:ranged]"


@dataclass(frozen=True)
class Row:
    model: str
    batch: int
    #: The side of the image, or the length of the sequence. Zero stands for the model's usual one.
    size: int = 0
    #: None stands for the run's.
    precision: str | None = None
    #: Whether the engine is built for the model's `ranges`, and called at changing shapes.
    ranged: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", self.size or self.definition.size)

    def __str__(self) -> str:
        size = f"@{self.size}" if self.size != self.definition.size else ""
        return ":".join(filter(None, [self.model, f"{self.batch}{size}", self.precision, self.ranged * "ranged"]))

    @property
    def definition(self) -> Model:
        return MODELS[self.model]

    def in_precision(self, default: str) -> "Row":
        return replace(self, precision=self.precision or default)


def _grid(models: Iterable[str], *batches: int) -> list[Row]:
    return [Row(model, batch) for batch in batches for model in models]


SETS = {
    "table": [*_grid(TABLE, 1), Row("resnet50", 8), *_grid(TABLE, 128)],
    "outside": _grid(OUTSIDE, 1, 32),
    "practice": _grid(PRACTICE, 1, 32),
    "sweep": [
        *_grid(["resnet50"], 1, 2, 4, 8, 16, 32, 64, 128, 256),
        *(Row("resnet50", batch, size) for batch in (1, 128) for size in (225, 256)),
    ],
    "precisions": [
        *(Row("resnet50", batch, precision=each) for batch in (1, 128) for each in ("fp16", "bf16", "tf32", "int8")),
        *(Row(model, 128, precision=each) for model in ("vit_b16", "bert_base") for each in ("fp16", "fp8")),
        Row("bert_base", 128, precision="bf16"),
        *(Row(model, batch, precision="fp32") for model in ("resnet50", "bert_base") for batch in (1, 128)),
    ],
    "pruned": _grid(PRUNED, 1, 128),
    "sparse": _grid(SPARSE, 1, 128),
    "builds": _grid(["resnet50", "bert_base"], 1, 128),
    "shapes": [
        row
        for name, model in MODELS.items()
        if model.ranges
        for row in (Row(name, 8, ranged=True), *(Row(name, *probe) for probe in model.ranges.probes))
    ],
}

_PATTERN = re.compile(rf"([^:@]+)(?::([1-9]\d*))?(?:@([1-9]\d*))?(?::({'|'.join(PRECISIONS)}))?(:ranged)?")


def select_rows(patterns: Sequence[str]) -> list[Row]:
    return list(dict.fromkeys(row for pattern in patterns for row in _matching(pattern)))


def _matching(pattern: str) -> list[Row]:
    """A set is narrowed by a batch. A glob of models takes any batch, and otherwise each model's usual ones."""
    if not (parts := _PATTERN.fullmatch(pattern)):
        raise ValueError(f"'{pattern}' is not of the form {SYNTAX}; the precisions are {', '.join(PRECISIONS)}")
    name, batch, size, precision, ranged = parts.groups()
    models = fnmatch.filter(MODELS, name)
    if name in SETS:
        rows = [row for row in SETS[name] if not batch or row.batch == int(batch)]
    elif batch or ranged:
        rows = _grid(models, int(batch or 8))
    else:
        rows = [row for group in ("table", "outside", "practice") for row in SETS[group] if row.model in models]
    if not rows:
        raise ValueError(
            f"no row matches '{pattern}'; the sets are {', '.join(SETS)}, and the models {', '.join(MODELS)}"
        )
    if ranged and not (rows := [row for row in rows if row.definition.ranges]):
        raise ValueError(f"only {', '.join(name for name, model in MODELS.items() if model.ranges)} have ranges")
    return [
        Row(row.model, row.batch, int(size or row.size), precision or row.precision, bool(ranged) or row.ranged)
        for row in rows
    ]
