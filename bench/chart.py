"""Draws the comparison as an SVG of bar charts."""

from html import escape
from pathlib import Path

_PANEL, _BAR, _ROW = 330, 130, 26


def draw(path: Path, panels: dict[str, dict[str, float]]) -> None:
    """Each panel has a title and a value for each contender. The first is highlighted."""
    height = 50 + _ROW * max(map(len, panels.values()))
    parts = [f'<rect width="100%" height="{height}" fill="white"/>']
    for column, (title, values) in enumerate(panels.items()):
        x = 12 + column * _PANEL
        parts.append(f'<text x="{x}" y="24" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(values.items()):
            y, width = 40 + row * _ROW, _BAR * value / max(values.values())
            colour = "#a9afbb" if row else "#5b5bd6"
            parts += [
                f'<text x="{x}" y="{y + 14}">{escape(name)}</text>',
                f'<rect x="{x + 124}" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>',
                f'<text x="{x + 130 + width:.0f}" y="{y + 14}">{value:.{value < 100:d}f}</text>',
            ]
    size = f'width="{_PANEL * len(panels)}" height="{height}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    path.write_text("\n".join([opening, *parts, "</svg>\n"]))
