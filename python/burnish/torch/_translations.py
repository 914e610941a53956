"""Operators that the exporter's own library translates wrongly, slowly, or into sizes that depend on data."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnxscript import opset20 as op
from onnxscript.function_libs.torch_lib.ops import core, nn

from .._core import Error

aten = torch.ops.aten


def _each(numbers: Sequence[int], rank: int) -> list[int]:
    """One number stands for every axis."""
    return list(numbers) * (rank // len(numbers))


def _conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Any:
    """The library gives a missing bias the wrong shape in three dimensions, and does not repeat a lone number."""
    rank = len(weight.shape) - 2
    strides, pads, dilations = (_each(each, rank) for each in (stride, padding, dilation))
    if rank == 2:
        return core.aten_conv2d(x, weight, bias, strides, pads, dilations, groups)
    batch = x if len(x.shape) == 5 else op.Unsqueeze(x, [0])
    y = op.Conv(batch, weight, bias, strides=strides, pads=pads * 2, dilations=dilations, group=groups)
    return y if batch is x else op.Squeeze(y, [0])


def _average_pool(rank: int) -> Callable[..., Any]:
    def translate(
        x: Any,
        kernel_size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Any:
        """The library ignores `divisor_override`."""
        pool = nn.aten_avg_pool2d if rank == 2 else nn.aten_avg_pool3d
        window, strides, pads = (_each(each, rank) for each in (kernel_size, stride or kernel_size, padding))
        if divisor_override is None:
            return pool(x, window, strides, pads, ceil_mode, count_include_pad)
        if ceil_mode:
            raise Error("average pooling with both ceil_mode and divisor_override is not supported")
        return op.Mul(pool(x, window, strides, pads, False, True), _number(math.prod(window) / divisor_override, x))

    return translate


def _number(value: float, like: Any) -> Any:
    return op.Constant(value=ir.tensor(value, dtype=like.dtype))


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """A query whose keys are all masked gives zeros, where the library gives a mean or NaN. It also takes only four
    axes."""
    rank, width = len(query.shape), query.shape[-1]
    if (attn_mask is None and rank == 4) or dropout_p or not isinstance(width, int):
        return nn.aten_scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        )
    order = list(range(len(key.shape)))
    order[-2:] = order[-1], order[-2]
    if is_causal:
        attn_mask = nn._causal_attention_mask(query, key)
    elif attn_mask is not None and attn_mask.dtype == ir.DataType.BOOL:
        attn_mask = op.Where(attn_mask, _number(0.0, query), _number(-math.inf, query))
    if enable_gqa and query.shape[-3] != key.shape[-3]:
        key, value = nn._attention_repeat_kv_for_group_query(query, key, value)
    scaled = op.Mul(query, _number(width**-0.5 if scale is None else scale, query))
    scores = op.MatMul(scaled, op.Transpose(key, perm=order))
    weights = op.Softmax(scores if attn_mask is None else op.Add(scores, attn_mask), axis=-1)
    return op.MatMul(op.Where(op.IsNaN(weights), _number(0.0, query), weights), value)


def _index_put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    """`x[mask] = value` is a choice at each place, unless each place has a value of its own."""
    *skipped, mask = indices
    if mask is not None and mask.dtype == ir.DataType.BOOL and all(index is None for index in skipped):
        trailing = len(x.shape) - len(skipped) - len(mask.shape)
        if all(size == 1 for size in values.shape[: max(len(values.shape) - trailing, 0)]):
            mask = op.Unsqueeze(mask, list(range(-trailing, 0))) if trailing else mask
            return op.Where(mask, op.Add(x, values) if accumulate else values, x)
    return core.aten_index_put(x, indices, values, accumulate)


def _masked_select(x: Any, mask: Any) -> Any:
    """The library lacks it."""
    x = op.Expand(x, op.Shape(mask))
    return op.Compress(x, op.Reshape(op.Expand(mask, op.Shape(x)), [-1]))


def _slice_scatter(x: Any, values: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    """`x[a:b] = values` is a concatenation, or just the values. The library scatters them one by one."""
    size = x.shape[dim]
    if not all(isinstance(each, int | None) for each in (start, end, step)) or step != 1:
        return core.aten_slice_scatter(x, values, dim, start, end, step)
    if not start and (end is None or end == sys.maxsize):
        return op.Identity(values)
    if not isinstance(size, int):
        return core.aten_slice_scatter(x, values, dim, start, end, step)
    kept = range(size)[start:end]
    before = [op.Slice(x, [0], [kept.start], [dim])] if kept.start else []
    after = [op.Slice(x, [kept.start + len(kept)], [size], [dim])] if kept.start + len(kept) < size else []
    return op.Concat(*before, values, *after, axis=dim)


def _select_scatter(x: Any, values: Any, dim: int, index: Any) -> Any:
    if not isinstance(index, int):
        return core.aten_select_scatter(x, values, dim, index)
    return _slice_scatter(x, op.Unsqueeze(values, [dim]), dim, index, index + 1 or None)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.avg_pool2d.default: _average_pool(2),
    aten.avg_pool3d.default: _average_pool(3),
    aten.conv2d.default: _conv,
    aten.conv3d.default: _conv,
    aten.index_put.default: _index_put,
    aten.masked_select.default: _masked_select,
    aten.scaled_dot_product_attention.default: _attention,
    aten.select_scatter.default: _select_scatter,
    aten.slice_scatter.default: _slice_scatter,
}
