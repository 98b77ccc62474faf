"""The results as bars in SVG: for each thread count, the speeds and the share of peak."""

from collections.abc import Mapping, Sequence
from html import escape

from tenon_utils.bench.report import Results, name_threads

# In pixels: the column of names, a panel, the room in it for a bar, and a model's row.
NAMES, PANEL, BAR, ROW = 130, 340, 280, 30
# Told apart with any kind of colour vision. Grey is for the share of peak.
PEER_COLOURS, GREY = ["#0072b2", "#e69f00"], "#777"
# A longer bar is cut off here, and its label gives the value.
LONGEST = 3.0


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def panel(
    left: int, top: int, series: Mapping[str, Sequence[float | None]], form: str
) -> list[str]:
    """Bars from 0, with a line at 1. `series` goes by colour."""
    values = [value for column in series.values() for value in column if value]
    unit = BAR / min(max([1.0, *values]), LONGEST)
    height = (ROW - 6) / 2
    bottom = top + ROW * max(map(len, series.values()))
    shapes = [
        f'<path d="M{left + unit:.1f} {top}V{bottom}" stroke="#bbb" stroke-dasharray="3"/>'
    ]
    for place, (colour, column) in enumerate(series.items()):
        for index, value in enumerate(column):
            if value is None:
                continue
            y = top + (index + 0.5) * ROW + (place - len(series) / 2) * height
            width = min(value * unit, BAR)
            shapes += [
                f'<rect x="{left}" y="{y:.1f}" width="{width:.1f}" height="{height - 1}" fill="{colour}"/>',
                text(
                    left + width + 4,
                    y + height - 3,
                    format(value, form),
                    'font-size="10"',
                ),
            ]
    return shapes


def svg(results: Results) -> str:
    shapes, top = [text(10, 20, results.title)], 70
    peers = dict(zip(PEER_COLOURS, results.peers, strict=False))
    for threads in results.thread_counts():
        rows = [row for row in results.rows if row.threads == threads]
        names = [*(row.model for row in rows), "Geometric mean"]
        shapes.append(text(10, top - 10, name_threads(threads), 'font-weight="bold"'))
        for index, name in enumerate(names):
            y = top + (index + 0.5) * ROW + 4
            shapes.append(text(NAMES - 8, y, name, 'text-anchor="end"'))
        for index, (colour, peer) in enumerate(peers.items()):
            label = f"Speed over {peer}"
            shapes.append(
                text(NAMES + 170 * index, top - 10, label, f'fill="{colour}"')
            )
        speeds = {
            colour: [*(r.speed(peer) for r in rows), results.mean_speed(peer, threads)]
            for colour, peer in peers.items()
        }
        if speeds:
            shapes += panel(NAMES, top, speeds, ".2f")
        shapes.append(text(NAMES + PANEL, top - 10, "Share of peak", f'fill="{GREY}"'))
        shapes += panel(
            NAMES + PANEL, top, {GREY: list(map(results.share, rows))}, ".0%"
        )
        top += ROW * len(names) + 50
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{NAMES + 2 * PANEL}" height="{top - 40}" font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
