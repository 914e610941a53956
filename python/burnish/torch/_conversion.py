"""The way from a module to its engines."""

import contextlib
import functools
import gc
import io
import logging
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch

from .. import _core
from .._build import ProgressCallback, Shapes, as_list, parse_shapes, progress_callback
from .._core import Engine, Error, Frames
from .._samples import Calibration
from . import _export, _script
from ._axes import plan_axes
from ._fallback import Splitter
from ._hybrid import Hybrid
from ._module import ConvertedModule
from ._onnx import FALLBACK_ADVICE, Exported, explained, first_success, identity_network, without_advice
from ._signature import FlatModule, Signature, checked_names

Converted = TypeVar("Converted", bound=ConvertedModule)

_IMPORT_FAILURE = "cannot import the model"
_MOST_REPORTED = 10
log = logging.getLogger("burnish")


class _Accepted(Exception):
    """Cancels a build that has got past everything that could refuse an operator."""


def _stop_at_once(stage: str, done: int, total: int) -> None:
    raise _Accepted


def _stop_at_tuning(stage: str, done: int, total: int) -> None:
    if stage != "Optimising the graph":
        raise _Accepted


def check_options(precision: str | None) -> None:
    """Raises what any build with these options would, for callers that go on after a failed build."""
    with contextlib.suppress(_Accepted):
        _core.build(identity_network(), "cpu", precision, {}, {}, [], [], None, _stop_at_once)


class Conversion:
    """A module and its examples, which are exported once however often they are built."""

    def __init__(
        self,
        module: Any,
        examples: Any,
        *,
        device: str | torch.device | None = None,
        shapes: Shapes | None = None,
        frames: Frames | None = None,
        fallback: bool = False,
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        if frames and fallback:
            raise Error("frames= needs the whole module in one engine, so it cannot go with fallback=True")
        with _exporting():
            module = _open(module)
            self.signature = Signature(module, examples)
            given = self.signature.take_examples()
            names = checked_names(input_names, list(given), "input")
            #: The example tensors, by the name of the engine's input.
            self.tensors = _beside(module, dict(zip(names, given.values(), strict=True)))
        #: Which axes vary. It may be replaced until the first build.
        self.axes = plan_axes(self.tensors, parse_shapes(shapes))
        if device is None:
            device = next((tensor.device for tensor in given.values() if tensor.device.type != "cpu"), "cpu")
        self._device = str(device)
        self._frames = frames
        self._fallback = fallback
        self._is_script = isinstance(module, torch.jit.ScriptModule)
        self.flat = FlatModule(module, self.signature, output_names)

    def build(
        self,
        kind: type[Converted] = ConvertedModule,
        *,
        precision: str | None = None,
        calibration: Calibration | None = None,
        keep_fp32: str | Sequence[str] = (),
        workspace: int | None = None,
        time_budget: float | None = None,
        progress: bool | ProgressCallback = True,
    ) -> Converted:
        report = progress_callback(progress)
        build = functools.partial(
            _core.build,
            device=self._device,
            precision=precision,
            calibration=calibration,
            outputs=[],
            frames=self._frames,
            keep_fp32=as_list(keep_fp32),
            workspace=workspace,
            time_budget=time_budget,
        )
        program: Engine | Hybrid
        try:
            program = self._build_whole(build, report)
        except Error as error:
            if not self._fallback:
                raise
            if calibration and (calibration.source or calibration.cache):
                raise Error(
                    f"{without_advice(error)}\nCalibrating needs one engine, so no part can fall back on PyTorch"
                ) from None
            program = self._build_parts(build, report)
        return kind.around(program, self.signature, self.flat.outputs())

    @functools.cached_property
    def script(self) -> torch.jit.ScriptModule:
        """A TorchScript module as one graph in eval mode, with flat inputs and outputs."""
        with _exporting(), explained():
            return _script.flatten(self.flat, self.tensors, self.axes)

    @functools.cached_property
    def traced(self) -> _export.Traced:
        with _exporting(), explained():
            module = _script.Exportable(self.script) if self._is_script else self.flat
            return first_success(lambda axes: _export.trace(module, self.tensors, axes), self.axes)

    @functools.cached_property
    def _whole(self) -> Exported:
        with _exporting(), explained():
            if self._is_script:
                return _script.export(self.script, self.flat, self.tensors, self.axes)
            if self._fallback:
                return _export.export(self.traced, self.flat)
            return first_success(
                lambda axes: _export.export(_export.trace(self.flat, self.tensors, axes), self.flat), self.axes
            )

    def _build_whole(self, build: Callable[..., Engine], report: ProgressCallback | None) -> Engine:
        announce = report if report and "_whole" not in vars(self) else lambda *_: None
        announce("exporting", 0, 1)
        exported = self._whole
        announce("exporting", 1, 1)
        try:
            return build(exported.network, shapes=exported.shapes, bounds=exported.bounds, progress=report)
        except Error as error:
            if not str(error).startswith(_IMPORT_FAILURE):
                raise
        # Some operators, such as squeeze(), have a meaning only once the batch size is known.
        try:
            return build(exported.network, shapes=self.axes.declared_ranges(), bounds={}, progress=report)
        except Error as error:
            raise Error(without_advice(error) + FALLBACK_ADVICE) from None

    def _build_parts(self, build: Callable[..., Engine], report: ProgressCallback | None) -> Hybrid:
        def build_part(part: Exported, progress: ProgressCallback | None = report) -> Engine:
            return build(part.network, shapes=part.shapes, bounds=part.bounds, progress=progress)

        def check(part: Exported) -> None:
            with contextlib.suppress(_Accepted):
                build_part(part, _stop_at_tuning)

        traced = self.traced
        with _exporting():
            splitter = Splitter(traced, check)
        device = _core.devices()[0] if self._device == "auto" else self._device
        hybrid = splitter.build(build_part, torch.device(device))
        for fallback in hybrid.fallbacks[:_MOST_REPORTED]:
            log.warning("%s", fallback)
        if len(hybrid.fallbacks) > _MOST_REPORTED:
            log.warning("%d more run in PyTorch; see .fallbacks", len(hybrid.fallbacks) - _MOST_REPORTED)
        return hybrid


def _open(module: Any) -> torch.nn.Module:
    if isinstance(module, str | os.PathLike | torch.jit.ScriptModule):
        return _script.private_copy(module)
    if not isinstance(module, torch.nn.Module):
        raise Error(
            f"cannot convert a {type(module).__name__}: give an nn.Module, a ScriptModule or a TorchScript path"
        )
    return module


def _beside(module: torch.nn.Module, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """The examples on the module's device, if it has just one."""
    devices = {tensor.device for tensor in (*module.parameters(), *module.buffers())}
    if len(devices) != 1:
        return tensors
    (device,) = devices
    return {name: tensor.to(device) for name, tensor in tensors.items()}


@contextlib.contextmanager
def true_fp32() -> Iterator[None]:
    """Stops PyTorch from rounding FP32 to TF32 on the GPU, as it does for convolutions by default."""
    with contextlib.ExitStack() as changed:
        for backend in (torch.backends.cudnn, torch.backends.cuda.matmul):
            # These are the switches that torch.export uses. Reading one fails once the newer ones have been set.
            with contextlib.suppress(RuntimeError):
                if backend.allow_tf32:
                    changed.callback(setattr, backend, "allow_tf32", True)
                    backend.allow_tf32 = False
        yield


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # The exporters' advice is about options that our users do not have.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        # Tracing makes millions of objects that stay alive, and each full collection walks them all.
        if gc.isenabled():
            stack.callback(gc.enable)
            gc.disable()
        # The exported graph is compared with the module more finely than TF32 rounds.
        stack.enter_context(true_fp32())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.no_grad())
        yield
