"""Runs ONNX's own node cases through burnish.onnx_backend, in parallel processes, with ONNX's own tolerances.

A case is eligible if its inputs and outputs are all tensors of float16, float32, float64, boolean or 8- to 64-bit
integer type, and it has no training or random operator. Each result is printed as it comes. The exit status is 1 if a
case is wrong or crashes.
"""

import argparse
import faulthandler
import functools
import multiprocessing
import os
import queue
import re
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

import burnish
from burnish import onnx_backend

INTEGERS = [f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
TYPES = {TensorProto.DataType.Value(name) for name in ("FLOAT16", "FLOAT", "DOUBLE", "BOOL", *INTEGERS)}
OUTCOMES = ("pass", "refused", "disputed", "wrong", "crashed")
SECONDS_FOR_A_CASE = 60


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list
    rtol: float
    atol: float

    def element_types(self):
        return {port.type.tensor_type.elem_type for port in (*self.model.graph.input, *self.model.graph.output)}

    def nodes(self):
        return list(onnx_backend._all_nodes(self.model.graph))

    def is_inference(self):
        names = [self.name, *(f"{node.domain}.{node.op_type}" for node in self.nodes())]
        return not re.search(r"training_(mode|dropout)|\.(training|Random|Bernoulli|Multinomial)", " ".join(names))

    def is_eligible(self):
        return self.element_types() <= TYPES and self.is_inference()

    def save(self, folder):
        arrays = {f"input_{i}": x for i, x in enumerate(self.inputs)}
        arrays |= {f"output_{i}": y for i, y in enumerate(self.outputs)}
        model = np.frombuffer(self.model.SerializeToString(), np.uint8)
        np.savez_compressed(folder / f"{self.name}.npz", model=model, tolerances=[self.rtol, self.atol], **arrays)

    @classmethod
    def load(cls, path):
        with np.load(path) as file:
            data = [[file[key] for key in file if key.startswith(kind)] for kind in ("input_", "output_")]
            return cls(path.stem, onnx.load_from_string(file["model"].tobytes()), *data, *file["tolerances"])


def to_array(value):
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value if isinstance(value, list) else np.asarray(value)


@functools.cache
def installed_cases():
    """All of the installed ONNX's, eligible or not."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        every = collect_testcases()
    return [
        Case(case.name, case.model, [*map(to_array, inputs)], [*map(to_array, outputs)], case.rtol, case.atol)
        for case in every
        for inputs, outputs in case.data_sets
    ]


def assert_outputs(results, case):
    for actual, expected in zip(results, case.outputs, strict=True):
        found, wanted = (actual.shape, actual.dtype), (expected.shape, expected.dtype)
        assert found == wanted, f"{found} is not {wanted}"
        if expected.dtype.name == "bfloat16":
            # Two units in the last place, which is what ONNX's own runner allows.
            np.testing.assert_allclose(actual.astype(np.float32), expected.astype(np.float32), 2**-6, case.atol)
        elif expected.dtype.name == "float8_e4m3fn":
            # Widened, since not every NumPy matches this type's NaN with itself.
            np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))
        elif expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def without_overhang(case):
    """ONNX 1.24 expects an average to count what ceil_mode adds as padding. ONNX 1.21 and 1.23 expect the opposite of
    the same node in the same opset, as do ONNX Runtime and PyTorch. The last window on each axis has 4 of its 5 cells.
    """
    along = np.float32([*[1] * 8, 5 / 4])
    return case.outputs[0] * np.einsum("i,j,k->ijk", along, along, along)


def exact_inverse(case):
    """The case holds NumPy's float32 rounding error, of twice its own tolerance, where the answer is exactly 0."""
    y = np.fft.ifft(case.inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    return np.stack([y.real, y.imag], -1).astype(np.float32)


def as_in_newer_onnx(*values):
    def correct(case):
        """ONNX 1.24 corrected this case, and now agrees with ONNX Runtime."""
        return np.float32(values).reshape(case.outputs[0].shape)

    return correct


def at_flat_indices(case):
    """ONNX 1.24 corrected this case's indices, which ONNX Runtime too reads as places in the output."""
    y = np.zeros_like(case.outputs[0])
    y.put(case.inputs[1], case.inputs[0])
    return y


# The right outputs of cases whose own are faulty. To match one is "disputed", which does not count as a pass.
CORRECTIONS = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": without_overhang,
    "test_dft_inverse": exact_inverse,
    "test_dft_inverse_opset19": exact_inverse,
    "test_maxunpool_export_with_output_shape": at_flat_indices,
    "test_resize_downsample_scales_cubic_align_corners": as_in_newer_onnx(1, 2.5, 4, 7, 8.5, 10, 13, 14.5, 16),
    "test_resize_downsample_scales_linear_align_corners": as_in_newer_onnx(1, 4),
}


def mismatch(results, case):
    try:
        assert_outputs(results, case)
    except AssertionError as error:
        return str(error) or "it differs"
    return None


def judge(case, device):
    """One of OUTCOMES, and why. Any error but a refusal that names an operator of the model counts as a crash."""
    try:
        results = onnx_backend.run_model(case.model, case.inputs, device.upper())
    except burnish.Error as error:
        message = str(error)
        is_refusal = message.startswith("cannot import") and any(node.op_type in message for node in case.nodes())
        return "refused" if is_refusal else "crashed", message
    if not (difference := mismatch(results, case)):
        return "pass", ""
    if (correct := CORRECTIONS.get(case.name)) and not mismatch(results, case._replace(outputs=[correct(case)])):
        return "disputed", correct.__doc__
    return "wrong", difference


def judge_in_time(case, device):
    faulthandler.dump_traceback_later(SECONDS_FOR_A_CASE, exit=True)
    try:
        return judge(case, device)
    finally:
        faulthandler.cancel_dump_traceback_later()


def new_worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def run_cases(cases, device, jobs):
    """Yields (case, outcome, reason). A process that crashes takes one case with it, and is replaced."""
    idle = queue.SimpleQueue()
    for _ in range(jobs):
        idle.put(new_worker())

    def run(case):
        worker = idle.get()
        try:
            outcome, reason = worker.submit(judge_in_time, case, device).result()
        except BrokenExecutor:
            outcome, reason = "crashed", f"its process died, or took over {SECONDS_FOR_A_CASE} s"
        except Exception as error:
            outcome, reason = "crashed", repr(error)
        # After a fault on a GPU, nothing more runs in that process.
        if outcome == "crashed":
            worker.shutdown()
            worker = new_worker()
        idle.put(worker)
        return case, outcome, reason

    threads = ThreadPoolExecutor(jobs)
    try:
        for done in as_completed([threads.submit(run, case) for case in cases]):
            yield done.result()
    finally:
        threads.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()


def shard(text):
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return slice(index - 1, None, count)


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many processes")
    parser.add_argument("--filter", default="", metavar="REGEX", help="only the cases whose names hold a match")
    parser.add_argument("--shard", type=shard, default="1/1", metavar="K/N", help="every Nth case, from the Kth")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop and sum up after this long")
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="write the cases there, and run nothing")
    parser.add_argument("--cases", type=Path, metavar="FOLDER", help="run exported cases, not the installed ONNX's")
    options = parser.parse_args(arguments)
    if not options.export and not onnx_backend.supports_device(options.device.upper()):
        parser.error(f"there is no device '{options.device}'")
    return options


def main(arguments=None):
    options, start = parse_arguments(arguments), time.monotonic()
    every = map(Case.load, options.cases.glob("*.npz")) if options.cases else installed_cases()
    cases = [case for case in every if case.is_eligible() and re.search(options.filter, case.name)]
    cases = sorted(cases, key=lambda case: case.name)[options.shard]
    if not cases:
        sys.exit("there is no such case")
    if options.export:
        options.export.mkdir(parents=True, exist_ok=True)
        for case in cases:
            case.save(options.export)
        return 0

    os.environ.setdefault("OMP_NUM_THREADS", "1")
    outcomes = {}
    for case, outcome, reason in run_cases(cases, options.device, options.jobs):
        outcomes[case.name] = outcome
        print(f"{len(outcomes)}/{len(cases)} {outcome} {case.name}", *reason[:400].split(), flush=True)
        if time.monotonic() - start > options.seconds:
            break
    counts = Counter(outcomes.values())
    for outcome in filter(counts.get, OUTCOMES[1:]):
        print(f"{outcome}:", *sorted(name for name in outcomes if outcomes[name] == outcome))
    totals = ", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES)
    print(f"{len(cases)} cases: {totals}, {len(cases) - len(outcomes)} not run; {counts['pass'] / len(cases):.1%} pass")
    return int(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
