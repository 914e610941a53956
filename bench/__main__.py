"""Times Burnish beside its peers, checks the outputs, and merges each result into a JSON file as it comes.

A time is the median of one call from Python and a device synchronise. On a GPU, Burnish takes FP32 NCHW input and
gives a fresh output; the peer, "Frozen", is the faster of the FP16 channels-last module and its frozen TorchScript,
replayed in a CUDA graph. Beside bf16 the peer is in BF16; beside tf32 it is the FP32 module with PyTorch's defaults,
in a CUDA graph, and beside fp32 the same without TF32. On the CPU it is ONNX Runtime in FP32 on as many threads.
The error is relative L2 against FP32 PyTorch. 8-bit rows calibrate on seeded noise, and have no limit on it.

A ranged row builds one engine for ranges of batch and size. It times first calls at new shapes, follows memory over
2,000 calls of random shape, and times a few shapes that other rows of the set `shapes` build for exactly.
"""

import argparse
import dataclasses
import datetime
import os
import sys
import tempfile
from pathlib import Path

import burnish

from . import report, results
from .rows import PRECISIONS, SETS, SYNTAX, select_rows
from .schedule import run_rows
from .settings import Settings

_EXTRAS = {
    "cpp": "also load the saved engine, and time it from C++",
    "steps": "record the time of each of the engine's steps",
    "eager": "also time eager PyTorch in FP32",
    "no-peers": "time no peers; the output is still checked",
    "cold": "build one row at a time with empty caches, and report how long that takes",
}


def _parser(cores: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROWS",
        help=f"{SYNTAX}, where MODEL is a glob or one of the sets\n{', '.join(SETS)}\n"
        "the default is table, or table:1 on the CPU",
    )
    add("--device", choices=["cpu", "cuda"], help="the default is the GPU if there is one")
    add("--precision", choices=PRECISIONS, help="for rows that name none; the default is fp16, or fp32 on the CPU")
    add("--output", type=Path, default=Path("build/bench.json"), help="the JSON file; the table goes beside it, as .md")
    add("--engines", type=Path, metavar="DIR", help="keep the engine files here")
    add("--seconds", type=float, help="how long to time each contestant; the default is 0.3 on a GPU and 3 on the CPU")
    add("--patience", type=float, default=40, help="cut short each part of a ranged row after this many seconds")
    add("--resume", action="store_true", help="skip the rows that have passed in the JSON file")
    add("--wave", type=int, default=4, help="how many rows to build at once, before timing them")
    add("--jobs", type=int, default=cores, help="how many rows to prepare at once")
    add("--threads", type=int, default=cores, help="how many threads each contestant gets on the CPU")
    add("--timeout", type=float, default=3600, help="give up a row if one stage takes this many seconds")
    add("--serial-peers", action="store_true", help="tune one row's peers at a time, so that cuDNN chooses undisturbed")
    add("--compile", nargs="+", default=[], metavar="ROWS", help="on a GPU, time torch.compile too, in minutes a row")
    for name, text in _EXTRAS.items():
        add(f"--{name}", action="append_const", dest="extras", const=name, default=[], help=text)
    return parser


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    parser = _parser(cores)
    options = parser.parse_args()
    on_gpu = (options.device or burnish.devices()[0]) != "cpu"
    device = "cuda" if on_gpu else "cpu"
    try:
        selected = select_rows(options.rows or ["table" if on_gpu else "table:1"])
        compiled = select_rows(options.compile)
        known = results.read(options.output)
    except ValueError as error:
        parser.error(str(error))
    if min(options.jobs, options.wave, options.threads, options.timeout, options.patience, options.seconds or 1) <= 0:
        parser.error("--jobs, --wave, --threads, --timeout, --patience and --seconds must be positive")
    precision = options.precision or report.USUAL_PRECISION[device]
    rows = list(dict.fromkeys(row.in_precision(precision) for row in selected))
    if options.resume:
        done = {results.row_of(result) for result in known if result["device"] == device and results.passed(result)}
        rows = [row for row in rows if row not in done]
    wave = 1 if "cold" in options.extras else options.wave

    all_passed = True
    with tempfile.TemporaryDirectory() as temporary:
        settings = Settings(
            device=device,
            seconds=options.seconds or (0.3 if on_gpu else 3),
            patience=options.patience,
            threads=max(cores // min(options.jobs, len(rows) or 1), 1) if on_gpu else options.threads,
            extras=frozenset(options.extras),
            compiled=frozenset(row.in_precision(precision) for row in compiled),
            engine_folder=options.engines or Path(temporary),
        )
        settings.engine_folder.mkdir(parents=True, exist_ok=True)
        if not on_gpu:
            os.environ["OMP_NUM_THREADS"] = str(options.threads)
        for first in range(0, len(rows), options.jobs):
            together = rows[first : first + options.jobs]
            for row, measured in run_rows(together, settings, wave, options.timeout, options.serial_peers):
                date = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
                result = dataclasses.asdict(row) | {"device": device, "date": date} | measured
                known = results.merge(known, result)
                results.write_atomically(options.output, results.to_json(known))
                results.write_atomically(options.output.with_suffix(".md"), report.everything(known))
                print(report.line(result), file=sys.stderr)
                all_passed &= results.passed(result)
    print(report.everything(known), end="")
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main())
