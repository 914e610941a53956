"""What Burnish is timed against."""

import contextlib
import copy
import io
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import torch

from .measure import Call, Inputs, Outputs, as_tuple, relative_error, true_fp32
from .rows import EIGHT_BIT, Row

#: The type that PyTorch computes in beside each precision. It has no 8-bit mode that takes any network.
_TYPES = {"fp32": torch.float32, "tf32": torch.float32, "bf16": torch.bfloat16}


@dataclass
class Peers:
    #: The output in true FP32, and how far from it Burnish's may be.
    expected: Outputs = ()
    error_limit: float | None = None
    calls: dict[str, Call] = field(default_factory=dict)
    #: The calls of which the fastest is "the peer".
    rivals: list[str] = field(default_factory=list)
    #: Why peers are missing. The row is then timed without them, and marked as failed.
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, prepare: Callable[[], Call], *, is_rival: bool) -> None:
        try:
            self.calls[name] = prepare()
            self.rivals += [name] * is_rival
        except RuntimeError as error:
            self.failures.append(f"the peer {name} could not be prepared: {error}")


def prepare_peers(row: Row, network: torch.nn.Module, inputs: Inputs, extras: Collection[str], compiles: bool) -> Peers:
    """`network` is on the CPU, where it stays, and `inputs` are on the device."""
    on_gpu = inputs[0].is_cuda
    single = copy.deepcopy(network).cuda() if on_gpu else network
    narrow, narrow_inputs = _narrowed(single, inputs, _TYPES.get(str(row.precision), torch.float16))

    # The peers run first, since PyTorch would keep the algorithms that an untuned call had chosen.
    peers = Peers()
    if "eager" in extras:
        peers.add("eager_fp32", lambda: lambda: single(*inputs), is_rival=False)
    if "no-peers" not in extras and not row.ranged:
        if on_gpu:
            with true_fp32() if row.precision == "fp32" else contextlib.nullcontext():
                _add_gpu_peers(peers, row, narrow, narrow_inputs, compiles)
        else:
            peers.add("onnxruntime", lambda: _onnxruntime(network, inputs), is_rival=True)

    torch.backends.cudnn.benchmark = False
    with true_fp32():
        peers.expected = _in_pieces(single, inputs)
    if row.precision == "fp32":
        peers.error_limit = 1e-3
    elif row.precision not in EIGHT_BIT:
        # Random weights amplify rounding, so the limit follows PyTorch's own error in that precision.
        peers.error_limit = max(1e-2, 2 * relative_error(_in_pieces(narrow, narrow_inputs), peers.expected))
    if on_gpu:
        torch.cuda.empty_cache()
    return peers


def _in_pieces(network: torch.nn.Module, inputs: Inputs) -> Outputs:
    """Every row's worker shares the device's memory."""
    pieces = [as_tuple(network(*piece)) for piece in zip(*(x.split(8) for x in inputs), strict=True)]
    return tuple(map(torch.cat, zip(*pieces, strict=True)))


def _narrowed(network: torch.nn.Module, inputs: Inputs, dtype: torch.dtype) -> tuple[torch.nn.Module, Inputs]:
    """FP32 is left as PyTorch's default has it. Otherwise the peers get the easier job: narrow, channels-last input."""
    if dtype == torch.float32:
        return network, inputs
    inputs = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    inputs = tuple(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs)
    return copy.deepcopy(network).to(dtype, memory_format=torch.channels_last), inputs


def onnxruntime_session(model: bytes) -> Any:
    """On as many threads as PyTorch has."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads may spin within a call, but not after it, when they would slow the next contestant.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _onnxruntime(network: torch.nn.Module, inputs: Inputs) -> Call:
    """In FP32, whatever the row's precision."""
    file = io.BytesIO()
    feed = {f"x{index}": x.numpy() for index, x in enumerate(inputs)}
    torch.onnx.export(network, inputs, file, dynamo=False, input_names=list(feed))
    session = onnxruntime_session(file.getvalue())
    return lambda: tuple(map(torch.from_numpy, session.run(None, feed)))


def _add_gpu_peers(peers: Peers, row: Row, network: torch.nn.Module, inputs: Inputs, with_compile: bool) -> None:
    def frozen() -> Call:
        if not row.definition.peer_fuses_cat:
            os.environ["PYTORCH_TENSOREXPR_DONT_FUSE"] = "cat"
        script = torch.jit.freeze(torch.jit.trace(network, inputs, check_trace=False))
        return _Graph(torch.jit.optimize_for_inference(script), inputs)

    def compiled() -> Call:
        from torch._inductor import config

        config.freezing = True
        return _Graph(torch.compile(copy.deepcopy(network), mode="max-autotune-no-cudagraphs"), inputs)

    torch.backends.cudnn.benchmark = True
    peers.add("graph", lambda: _Graph(network, inputs), is_rival=True)
    if row.definition.eager_is_peer:
        peers.add("eager", lambda: lambda: network(*inputs), is_rival=True)
    if row.precision not in ("fp32", "tf32"):
        peers.add("graph_frozen", frozen, is_rival=True)
    if with_compile:
        peers.add("compiled", compiled, is_rival=False)


class _Graph:
    """A module captured in a CUDA graph. It holds the module and the inputs, whose memory the graph reads."""

    def __init__(self, module: torch.nn.Module, inputs: Inputs) -> None:
        self._module, self._inputs = module, inputs
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            # cuDNN chooses its algorithms in the first call, and TorchScript fuses after profiling the first two.
            for _ in range(4):
                module(*inputs)
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=stream):
            self._output = module(*inputs)

    def __call__(self) -> Outputs:
        self._graph.replay()
        return self._output
