"""Lets torch.export through torchvision's `batched_nms`, which picks its method by the number of boxes."""

import contextlib
import sys
from collections.abc import Iterator

import torch


def _batched_nms(boxes: torch.Tensor, scores: torch.Tensor, idxs: torch.Tensor, iou_threshold: float) -> torch.Tensor:
    """Moves each class's boxes clear of the others'. It runs with torchvision's globals."""
    span = 2 * torch.cat([boxes.abs().flatten(), boxes.new_zeros(1)]).max() + 1
    kept: torch.Tensor = torch.ops.torchvision.nms(boxes + idxs.to(boxes)[:, None] * span, scores, iou_threshold)
    return kept


@contextlib.contextmanager
def exportable_nms() -> Iterator[None]:
    """Replaces the function's code and not its name, since a model may have imported it under any."""
    boxes = sys.modules.get("torchvision.ops.boxes")
    if boxes is None:
        yield
        return
    original = boxes.batched_nms.__code__
    boxes.batched_nms.__code__ = _batched_nms.__code__
    try:
        yield
    finally:
        boxes.batched_nms.__code__ = original
