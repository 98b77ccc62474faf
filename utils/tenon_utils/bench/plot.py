"""The speeds as bars in SVG, with a panel for each thread count."""

from collections.abc import Mapping, Sequence
from html import escape

from tenon_utils.bench.report import Results, name_threads

# In pixels: the column of names, a panel, the longest bar, a model's row and the header.
NAMES, PANEL, BAR, ROW, TOP = 120, 340, 290, 22, 56
# Distinguishable with any kind of color vision.
PEER_COLORS = ["#0072b2", "#e69f00"]
# A larger speed is cut off here, and its label gives the value.
LONGEST = 3.0


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def panel(left: int, series: Mapping[str, Sequence[float | None]]) -> list[str]:
    """Bars from 0, with a line at 1. `series` is keyed by color."""
    unit, height = BAR / LONGEST, (ROW - 4) / len(PEER_COLORS)
    shapes = []
    for place, (color, column) in enumerate(series.items()):
        for index, value in enumerate(column):
            if value is None:
                continue
            y = TOP + (index + 0.5) * ROW + (place - len(series) / 2) * height
            width = min(value * unit, BAR)
            # A label keeps clear of the line.
            label = left + max(width, unit) + 4, y + height - 1.5, f"{value:.2f}"
            shapes += [
                f'<rect x="{left}" y="{y:.1f}" width="{width:.1f}" height="{height - 1}" fill="{color}"/>',
                text(*label, 'font-size="9"'),
            ]
    bottom = TOP + ROW * max(map(len, series.values()), default=0)
    line = f'<path d="M{left + unit:.1f} {TOP}V{bottom}" stroke="#333" stroke-dasharray="3"/>'
    return [*shapes, line]


def svg(results: Results) -> str:
    peers = dict(zip(PEER_COLORS, results.peers, strict=False))
    rows = {(row.model, row.threads): row for row in results.rows}
    models = list(dict.fromkeys(row.model for row in results.rows))
    shapes = [text(10, 18, results.title)]
    for index, name in enumerate([*models, "float32 geomean"]):
        y = TOP + (index + 0.5) * ROW + 4
        shapes.append(text(NAMES - 8, y, name, 'text-anchor="end"'))
    bottom = TOP + ROW * (len(models) + 1) + 18
    for index, (color, peer) in enumerate(peers.items()):
        label = f"Speed over {peer}"
        shapes.append(text(NAMES + PANEL * index, bottom, label, f'fill="{color}"'))
    counts = results.thread_counts()
    for index, threads in enumerate(counts):
        left = NAMES + PANEL * index
        shapes.append(text(left, TOP - 8, name_threads(threads), 'font-weight="bold"'))
        speeds = {
            color: [
                *(rows[model, threads].speed(peer) for model in models),
                results.mean_speed(peer, threads),
            ]
            for color, peer in peers.items()
        }
        shapes += panel(left, speeds)
    width = NAMES + PANEL * max(len(counts), len(PEER_COLORS))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 12}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
