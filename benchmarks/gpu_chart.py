"""Draws the kernels' speeds as an SVG bar chart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape

from .gpu_kernels import Row

_COLOURS = {"Python": "#2a6fb0", "C#": "#e08a1e"}
_LEFT, _TOP, _WIDTH, _STEP = 120, 56, 540, 26


def chart(rows: Sequence[Row], device: str) -> str:
    """Two bars for each kernel that both languages have, against a line at nvcc's speed."""
    rows = [row for row in rows if _COLOURS.keys() <= row.milliseconds.keys()]
    most = math.ceil(max([1, *(row.speed(language) for row in rows for language in _COLOURS)]))
    scale, bottom = _WIDTH / most, _TOP + _STEP * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_LEFT + _WIDTH + 50}" '
        f'height="{bottom + 30}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{_LEFT}" y="20" font-size="14">Speed over nvcc on {escape(device)}</text>',
    ]
    for k, (language, colour) in enumerate(_COLOURS.items()):
        parts.append(f'<text x="{_LEFT + 60 * k}" y="42" fill="{colour}">■ {language}</text>')
        for number, row in enumerate(rows):
            y, length = _TOP + _STEP * number + 11 * k, row.speed(language) * scale
            parts += [
                f'<rect x="{_LEFT}" y="{y}" width="{length:.1f}" height="10" fill="{colour}"/>',
                f'<text x="{_LEFT + length + 4:.1f}" y="{y + 9}" font-size="10">'
                f"{row.speed(language):.2f}</text>",
            ]
    for number, row in enumerate(rows):
        y = _TOP + _STEP * number + 15
        parts.append(f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{row.name}</text>')
    x = f"{_LEFT + scale:.1f}"
    parts += [
        f'<line x1="{x}" y1="{_TOP - 4}" x2="{x}" y2="{bottom}" stroke="black"/>',
        f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">nvcc</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])
