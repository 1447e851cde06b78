"""Small SVG charts."""

import math
from collections.abc import Mapping
from html import escape

import numpy as np

MODALITY_COLORS = {"rgb": "#e69f00", "dhs": "#0072b2", "cppm": "#009e73", "auto": "#222222", "none": "#999999"}
LEFT, TOP, WIDTH, HEIGHT = 42, 22, 240, 160


def render_line_chart(
    title: str, lines: Mapping[str, tuple[np.ndarray, np.ndarray]], x_label: str, y_label: str
) -> str:
    """Return an SVG chart. `lines` maps a modality to its x values, from 0 up, and its y values, 0 to 100."""
    x_limit = max(20 * math.ceil(max((x.max() for x, _ in lines.values()), default=0) / 20), 20)
    right, bottom = LEFT + WIDTH, TOP + HEIGHT
    parts = [
        _render_text(LEFT + WIDTH / 2, 14, title, 'font-weight="bold"'),
        _render_text(LEFT + WIDTH / 2, bottom + 30, x_label),
    ]
    parts.append(_render_text(0, 0, y_label, f'transform="translate(12 {TOP + HEIGHT / 2}) rotate(-90)"'))
    for fraction in np.linspace(0, 1, 5):
        x, y = LEFT + fraction * WIDTH, bottom - fraction * HEIGHT
        parts.append(f'<path d="M{x:g} {TOP}V{bottom}M{LEFT} {y:g}H{right}" stroke="#ddd"/>')
        parts += [
            _render_text(x, bottom + 14, f"{fraction * x_limit:g}"),
            _render_text(LEFT - 14, y + 4, f"{fraction * 100:g}"),
        ]
    for index, (name, (xs, ys)) in enumerate(lines.items()):
        points = zip(LEFT + xs / x_limit * WIDTH, bottom - ys / 100 * HEIGHT, strict=True)
        style = f'fill="none" stroke="{MODALITY_COLORS[name]}" stroke-width="2"' + (
            ' stroke-dasharray="3 4"' * (name == "auto")
        )
        parts.append(f'<polyline points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in points)}" {style}/>')
        parts.append(_render_text(right - 20, TOP + 14 + 13 * index, name, f'fill="{MODALITY_COLORS[name]}"'))
    layout = f'width="{right + 16}" height="{bottom + 44}" font-size="11" text-anchor="middle"'
    return f'<svg {layout} role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'


def _render_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(text)}</text>'
