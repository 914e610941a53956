"""Draws each row's speed over its best peer as SVG, with a panel for each batch size."""

import math
from html import escape

from .report import Machine, speedup
from .results import row_of
from .rows import SETS

_PANELS = [
    ("Batch 1", "table", 1),
    ("Batch 128", "table", 128),
    ("Not tuned for, batch 1", "outside", 1),
    ("Not tuned for, batch 32", "outside", 32),
]
# In pixels: a panel has labels, then bars, then room for the longest bar's figure.
_LABELS, _BARS, _PANEL, _PITCH, _TOP = 160, 230, 440, 24, 70
_INK, _FAINT, _FASTER, _SLOWER = "#1f2328", "#59636e", "#2a78d6", "#c2571a"

Bars = list[tuple[str, float]]


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def _panel(title: str, bars: Bars, left: int, top: int, scale: float) -> list[str]:
    zero, bottom = left + _LABELS, top + 12 + len(bars) * _PITCH
    shapes = [_text(zero, top, title, 'font-weight="bold"')]
    for index, (label, ratio) in enumerate(bars):
        y, colour = top + 14 + index * _PITCH, _FASTER if ratio >= 1 else _SLOWER
        shapes += [
            _text(zero - 8, y + 13, label, 'text-anchor="end"'),
            f'<rect x="{zero}" y="{y}" width="{ratio * scale:.1f}" height="17" fill="{colour}"/>',
            _text(zero + max(ratio, 1) * scale + 6, y + 13, f"{ratio:.2f}x"),
        ]
    return [
        *shapes,
        f'<path d="M{zero + scale:.1f} {top + 9}V{bottom}" stroke="{_INK}" stroke-dasharray="3 2"/>',
        _text(zero + scale, bottom + 14, "PyTorch = 1", f'text-anchor="middle" font-size="11" fill="{_FAINT}"'),
    ]


def draw(machine: Machine) -> str:
    panels: list[tuple[str, Bars]] = []
    for title, name, batch in _PANELS:
        results = machine.among(row for row in SETS[name] if row.batch == batch)
        if bars := [(row_of(result).definition.title, ratio) for result in results if (ratio := speedup(result))]:
            panels.append((title, bars))
    scale = _BARS / max([1.0, *(ratio for _, bars in panels for _, ratio in bars)])
    band = max((len(bars) for _, bars in panels), default=0) * _PITCH + 60
    width, height = 2 * _PANEL, _TOP + math.ceil(len(panels) / 2) * band - 16
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        _text(16, 26, "Speed over the fastest PyTorch mode that was timed", 'font-size="16" font-weight="bold"'),
        _text(16, 44, f"{machine.name}, {machine.precision.upper()}; longer is faster", f'fill="{_FAINT}"'),
    ]
    for index, (title, bars) in enumerate(panels):
        shapes += _panel(title, bars, index % 2 * _PANEL, _TOP + index // 2 * band, scale)
    frame = f'viewBox="0 0 {width} {height}" width="{width}" font-family="sans-serif" font-size="13" fill="{_INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])
