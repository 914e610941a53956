"""The tables that results give."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from .results import Result, is_accurate, is_measured, machine_of, row_of
from .rows import PRECISIONS, SETS, Row

USUAL_PRECISION = {"cuda": "fp16", "cpu": "fp32"}
_KEPT_MARK = "†"


class Machine:
    """The rows that were measured on one machine."""

    def __init__(self, name: str, results: Sequence[Result]) -> None:
        self.name = name
        self.device = results[0]["device"]
        self.precision = USUAL_PRECISION[self.device]
        self.results = {row_of(result): result for result in results}

    def among(self, rows: Iterable[Row]) -> list[Result]:
        return [self.results[row] for each in rows if (row := each.in_precision(self.precision)) in self.results]

    def time(self, row: Row) -> float | None:
        """A time counts only with the right output."""
        return next((result["microseconds"]["burnish"] for result in self.among([row]) if is_accurate(result)), None)


def machines(results: Sequence[Result]) -> list[Machine]:
    """The one with the most rows comes first."""
    measured = sorted(filter(is_measured, results), key=machine_of)
    found = [Machine(name, list(rows)) for name, rows in itertools.groupby(measured, machine_of)]
    return sorted(found, key=lambda machine: -len(machine.results))


def speedup(result: Result, peers: Sequence[str] = ("peer", "compiled")) -> float | None:
    """Over the fastest of `peers`."""
    times = result["microseconds"]
    best = min((times[name] for name in peers if name in times), default=None)
    return best / times["burnish"] if best and is_accurate(result) else None


def _markdown(rows: Sequence[Mapping[str, str | None]]) -> str:
    """A cell of None is a dash, and a column of them is left out."""
    if not rows:
        return ""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---", *["--:"] * (len(titles) - 1)], *([row[title] or "-" for title in titles] for row in rows)]
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return text + (f"\n\n{_KEPT_MARK} From an earlier run on the same model of device." if _KEPT_MARK in text else "")


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:.1f}" if abs(value) < 100 else f"{value:,.0f}"


def _ratio(above: float | None, below: float | None = 1) -> str | None:
    return f"{above / below:.2f}x" if above and below else None


def _figure(result: Result, group: str, name: str) -> str | None:
    text = _number(result[group].get(name))
    return text and text + _KEPT_MARK * (name in result.get("kept", ()))


def _cells(result: Result) -> dict[str, str | None]:
    row, limit = row_of(result), result["error_limit"]
    return {
        "Model": row.definition.title + (f" at {row.size}" if row.size != row.definition.size else ""),
        "Batch": str(row.batch),
        "Precision": None if row.precision == USUAL_PRECISION[result["device"]] else row.precision,
        "Burnish": f"**{_figure(result, 'microseconds', 'burnish')}**",
        "From C++": _figure(result, "microseconds", "burnish_cpp"),
        "Frozen" if result["device"] == "cuda" else "ONNX Runtime": _figure(result, "microseconds", "peer"),
        "Compiled": _figure(result, "microseconds", "compiled"),
        "Eager": _figure(result, "microseconds", "eager_fp32"),
        "Over best": _ratio(speedup(result)) if is_accurate(result) else "WRONG",
        "Error": f"{result['errors']['burnish']:.1e}",
        "Limit": limit and f"{limit:.1e}",
    }


def _table(machine: Machine) -> str:
    return _markdown([_cells(result) for result in machine.among(SETS["table"])])


def _with_means(name: str) -> Callable[[Machine], str]:
    def section(machine: Machine) -> str:
        means = []
        for batch, group in itertools.groupby(SETS[name], lambda row: row.batch):
            rows = list(group)
            if ratios := [ratio for result in machine.among(rows) if (ratio := speedup(result, ["peer"]))]:
                means.append(
                    {
                        "Batch": str(batch),
                        "Networks": f"{len(ratios)} of {len(rows)}",
                        f"Geometric mean over {'Frozen' if machine.device == 'cuda' else 'ONNX Runtime'}": _ratio(
                            statistics.geometric_mean(ratios)
                        ),
                        "Least": _ratio(min(ratios)),
                    }
                )
        return _paragraphs([_markdown([_cells(result) for result in machine.among(SETS[name])]), _markdown(means)])

    return section


def _precisions(machine: Machine) -> str:
    rows = [row for row in machine.results if row.precision != machine.precision and not row.ranged]
    rows.sort(key=lambda row: (row.model, row.batch, row.size, PRECISIONS.index(str(row.precision))))
    return _markdown(
        [
            _cells(machine.results[row])
            | {
                f"Time over {machine.precision}'s": _ratio(
                    machine.time(row), machine.time(replace(row, precision=None))
                ),
                "Samples/s": ((time := machine.time(row)) and f"{row.batch / time * 1e6:,.0f}") or None,
            }
            for row in rows
        ]
    )


def _against_whole(name: str) -> Callable[[Machine], str]:
    """For a set of variants, whose models' names are those of whole ones and a suffix."""

    def section(machine: Machine) -> str:
        rows = []
        for result in machine.among(SETS[name]):
            row, cells = row_of(result), _cells(result)
            wholes = machine.among([replace(row, model=row.model.rpartition("_")[0])])
            # With no peers to alternate with, a row runs without a pause, as calls from C++ do. That matters at the
            # power limit, whereas for one sample Python's own time does.
            alike = "burnish" if "peer" in result["microseconds"] or row.batch == 1 else "burnish_cpp"
            whole = next((each["microseconds"].get(alike) for each in wholes), None)
            rows.append(
                {title: cells[title] for title in ("Model", "Batch", "Burnish", "Error", "Limit")}
                | {"Speed over the whole network": _ratio(whole, machine.time(row))}
            )
        return _markdown(rows)

    return section


def _sweep(machine: Machine) -> str:
    times = {row: time for row in SETS["sweep"] if (time := machine.time(row))}
    if times.keys() <= set(SETS["table"]):
        return ""
    batches, sizes, best = [], [], None
    for row, time in times.items():
        usual = row.definition.size
        if row.size == usual:
            each = time / row.batch
            batches.append(
                {
                    "Batch": str(row.batch),
                    "Time": _number(time),
                    "Time per image": _number(each),
                    "Over the least at a smaller batch": _ratio(each, best),
                }
            )
            best = min(best or each, each)
        else:
            per_pixel = _ratio(time * (usual / row.size) ** 2, times.get(replace(row, size=usual)))
            sizes.append(
                {
                    "Size": f"{row.size}x{row.size}",
                    "Batch": str(row.batch),
                    "Time": _number(time),
                    f"Time per pixel, over {usual}x{usual}'s": per_pixel,
                }
            )
    return _paragraphs([_markdown(batches), _markdown(sizes)])


def _builds(machine: Machine) -> str:
    return _markdown(
        [
            {title: _cells(result)[title] for title in ("Model", "Batch", "Precision")}
            | {"Cold build (s)": _figure(result, "seconds", "cold_build")}
            for result in machine.results.values()
            if "cold_build" in result["seconds"]
        ]
    )


def _shapes(machine: Machine) -> str:
    first_calls, later_calls = [], []
    for row, result in machine.results.items():
        if not row.ranged:
            continue
        title = row.definition.title + (f" in {row.precision}" if row.precision != machine.precision else "")
        extras, growth = result["first_call_extra_milliseconds"], result["memory_growth"]
        halfway, last = growth[(len(growth) - 1) // 2], growth[-1]
        first_calls.append(
            {
                "Model": title,
                "New shapes": str(len(extras)),
                "First call's extra (ms), median": _number(statistics.median(extras)),
                "Worst": _number(max(extras)),
                "Random calls": f"{halfway['calls']:,} / {last['calls']:,}",
                "Host growth (MB)": f"{halfway['host'] / 1e6:,.0f} / {last['host'] / 1e6:,.0f}",
                "GPU growth (MB)": f"{halfway['gpu'] / 1e6:,.0f} / {last['gpu'] / 1e6:,.0f}" if "gpu" in last else None,
            }
        )
        for probe in result["probes"]:
            exact = machine.time(Row(row.model, probe["batch"], probe["size"], row.precision))
            later_calls.append(
                {
                    "Model": title,
                    "Batch": str(probe["batch"]),
                    "Size": str(probe["size"]),
                    "Ranged": _number(probe["microseconds"]),
                    "Exact": _number(exact),
                    "Over exact": _ratio(probe["microseconds"], exact) if is_accurate(result) else "WRONG",
                }
            )
    return _paragraphs([_markdown(first_calls), _markdown(later_calls)])


SECTIONS: dict[str, Callable[[Machine], str]] = {
    "table": _table,
    "outside": _with_means("outside"),
    "practice": _with_means("practice"),
    "precisions": _precisions,
    "pruned": _against_whole("pruned"),
    "sparse": _against_whole("sparse"),
    "sweep": _sweep,
    "builds": _builds,
    "shapes": _shapes,
}


def _others(machine: Machine) -> str:
    listed = machine.among(row for name in ("table", "outside", "practice", "pruned", "sparse") for row in SETS[name])
    rest = (result for row, result in machine.results.items() if row.precision == machine.precision and not row.ranged)
    return _markdown([_cells(result) for result in rest if result not in listed])


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def line(result: Result) -> str:
    """One row, for showing progress."""
    figures = (
        [f"{title} {cell}" for title, cell in list(_cells(result).items())[3:] if cell] if is_measured(result) else []
    )
    failure = [f"FAILED: {result['failure']}"] if "failure" in result else []
    return f"{row_of(result)}: {', '.join(figures + failure).replace('**', '')}"


def everything(results: Sequence[Result]) -> str:
    sections = [
        f"## {name}: {machine.name}, {machine.precision} unless named, microseconds\n\n{text}"
        for machine in machines(results)
        for name, section in (SECTIONS | {"other rows": _others}).items()
        if (text := section(machine))
    ]
    failures = [
        f"FAILED: {row_of(result)} on {result['device']} at {result['date']}: {result['failure']}"
        for result in results
        if "failure" in result
    ]
    return _paragraphs(sections + failures) + "\n"
