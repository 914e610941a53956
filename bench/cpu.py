"""Measures the CPU backend beside ONNX Runtime, and writes the figures into docs/cpu.md.

OMP_NUM_THREADS sets every contestant's threads. With one, times are CPU times, which other load disturbs less.
"""

import argparse
import functools
import inspect
import io
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

import burnish

from .measure import relative_error
from .models import MODELS, Model
from .peers import onnxruntime_session
from .results import write_atomically

_PAGE = Path(__file__).parents[1] / "docs/cpu.md"
_NETWORKS = ("lenet5", "alexnet", "vgg16", "resnet50", "mobilenet_v2", "efficientnet_b0", "bert_base", "unet", "yolo")
#: The (batch, size) at which a ranged engine is first called, and those at which it races an exact one.
_SHAPES = {
    "resnet50": ([(1 + size % 2, size) for size in range(131, 320, 17)], [(1, 129), (1, 225), (3, 288)]),
    "bert_base": ([(1 + size % 2, size) for size in range(9, 130, 11)], [(1, 9), (1, 25), (1, 73), (3, 200)]),
}

_clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter


def _milliseconds(call: Callable[[], object]) -> float:
    start = _clock()
    call()
    return (_clock() - start) * 1e3


def _race(*calls: Callable[[], object]) -> list[float]:
    """Medians over five turns each. A turn lasts 0.15 s, and starts with a call that is not counted."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(5):
        for call, own in zip(calls, times, strict=True):
            call()
            deadline = _clock() + 0.15
            while _clock() < deadline:
                own.append(_milliseconds(call))
    return [statistics.median(own) for own in times]


def _row(*cells: object) -> str:
    return "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |"


def _check(title: str, found: Sequence[Any], expected: Sequence[Any], limit: float) -> None:
    error = relative_error(*(tuple(torch.from_numpy(x).double() for x in side) for side in (found, expected)))
    if not error <= limit:
        raise SystemExit(f"{title} differs from ONNX Runtime by {error:.2g}")


class _Exported:
    def __init__(self, model: Model) -> None:
        self.model, module, file = model, model.create().eval(), io.BytesIO()
        inputs = model.inputs(*model.shape(1, model.size))
        self.names = list(inspect.signature(module.forward).parameters)[: len(inputs)]
        sized = range(1 + len(model.channels), inputs[0].ndim) if model.ranges else ()
        axes = {name: {axis: f"axis{axis}" for axis in (0, *sized)} for name in self.names}
        torch.onnx.export(module, inputs, file, dynamo=False, input_names=self.names, dynamic_axes=axes)
        self.onnx = file.getvalue()
        self.network = burnish.Network.from_onnx(self.onnx, {})

    def feeds(self, batch: int, size: int) -> dict[str, Any]:
        inputs = self.model.inputs(*self.model.shape(batch, size))
        return {name: x.numpy() for name, x in zip(self.names, inputs, strict=True)}

    def build(self, *shapes: tuple[int, int], **options: Any) -> burnish.Engine:
        """For one (batch, size), or for the least, the usual and the greatest."""
        whole = [self.model.shape(*shape) for shape in shapes]
        ranges: Any = dict.fromkeys(self.names, whole if len(whole) > 1 else whole[0])
        return burnish.build(self.network, device="cpu", shapes=ranges, progress=False, **options)


def _speed(exported: _Exported, precisions: Sequence[str]) -> Iterator[str]:
    model, session = exported.model, onnxruntime_session(exported.onnx)
    feeds = exported.feeds(1, model.size)
    for precision in precisions:
        samples = (
            {"calibration": exported.feeds(8, model.size)["x"], "tolerance": np.inf} if precision == "int8" else {}
        )
        engine = exported.build((1, model.size), precision=precision, **samples)
        title = model.title if precision == "fp32" else f"{model.title}, Burnish in {precision.upper()}"
        if precision == "fp32":  # random weights amplify the others' rounding
            _check(title, list(engine.run(feeds).values()), session.run(None, feeds), 1e-3)
        if engine.precision == precision:
            ours, theirs = _race(functools.partial(engine.run, feeds), functools.partial(session.run, None, feeds))
            yield _row(title, ours, theirs, f"{theirs / ours:.2f}x")


def _suppression() -> Iterator[str]:
    random = np.random.default_rng(0)
    centres, halves = random.uniform(0, 640, (1, 8400, 2)), random.uniform(5, 60, (1, 8400, 2))
    boxes = np.concatenate([centres - halves, centres + halves], -1).astype(np.float32)
    for title, power, most in [("few pass, no limit", 2000, 8400), ("most pass, 100 a class", 1, 100)]:
        model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
            g (float[1, 8400, 4] boxes, float[1, 80, 8400] scores) => (int64[n, 3] kept)
            <int64[1] most = {{{most}}}, float[1] overlap = {{0.5}}, float[1] least = {{0.25}}> {{
                kept = NonMaxSuppression(boxes, scores, most, overlap, least) }}""")
        feeds = {"boxes": boxes, "scores": random.random((1, 80, 8400), np.float32) ** power}
        engine = burnish.build(model, device="cpu", progress=False)
        session = onnxruntime_session(model.SerializeToString())
        _check(title, [engine(**feeds)], session.run(None, feeds), 0)
        ours, theirs = _race(functools.partial(engine.run, feeds), functools.partial(session.run, None, feeds))
        yield _row(f"Suppression of 80x8400: {title}", ours, theirs, f"{theirs / ours:.2f}x")


def _shapes(exported: _Exported, firsts: Sequence[tuple[int, int]], probes: Sequence[tuple[int, int]]) -> str:
    model = exported.model
    assert model.ranges
    low, high = zip(model.ranges.batches, model.ranges.sizes, strict=True)
    ranged = exported.build(low, (1, model.size), high)
    extras, ratios = [], []
    for shape in firsts:
        call = functools.partial(ranged.run, exported.feeds(*shape))
        first, *later = (_milliseconds(call) for _ in range(4))
        extras.append(first - statistics.median(later))
    for batch, size in probes:
        feeds, exact = exported.feeds(batch, size), exported.build((batch, size))
        ours, theirs = _race(functools.partial(ranged.run, feeds), functools.partial(exact.run, feeds))
        ratios.append(f"{ours / theirs:.2f}x at {batch}x{size}")
    title = f"{model.title}, batch {low[0]}-{high[0]}, size {low[1]}-{high[1]}"
    return _row(title, f"{statistics.median(extras):.1f}", f"{max(extras):.1f}", ", ".join(ratios))


def main() -> None:
    argparse.ArgumentParser("python -m bench.cpu", description=__doc__).parse_args()
    warnings.simplefilter("ignore")
    speed = [_row("Model", "Burnish", "ONNX Runtime", "Speed-up"), "|---|--:|--:|--:|"]
    shapes = [_row("Engine", "Median extra", "Largest extra", "Later calls"), "|---|--:|--:|---|"]
    for name in _NETWORKS:
        exported = _Exported(MODELS[name])
        speed += _speed(exported, ["fp32", "bf16", "int8"] if name == "resnet50" else ["fp32"])
        if name in _SHAPES:
            shapes.append(_shapes(exported, *_SHAPES[name]))
    speed += _suppression()

    threads, processor = torch.get_num_threads(), _Exported(MODELS["lenet5"]).build((1, 32)).device_name
    how = "CPU times on one thread" if threads == 1 else f"wall times on {threads} threads"
    page = _PAGE.read_text()
    for name, lines in {"speed": [f"These are {how} ({processor}).", "", *speed], "shapes": shapes}.items():
        text = "\n".join(lines)
        print(text, end="\n\n")
        page = re.sub(rf"(<!-- cpu: {name} -->\n).*?(<!-- end -->)", rf"\g<1>{text}\n\g<2>", page, flags=re.DOTALL)
    write_atomically(_PAGE, page)


if __name__ == "__main__":
    main()
