"""The results, as Markdown tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean

from tenon_utils.bench import suite
from tenon_utils.bench.programs import Cost

NOISE_LIMIT = 0.03


@dataclass
class Row:
    """One model on one number of threads. The dictionaries go by a peer's title."""

    model: str
    threads: int
    seconds: float
    error: str
    right: bool
    operations: float
    # Set if the model is held against memory and not against arithmetic.
    bandwidth: float | None
    peer_seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    dynamic_seconds: float | None = None

    def speed(self, peer: str) -> float | None:
        return (
            self.peer_seconds[peer] / self.seconds
            if peer in self.peer_seconds
            else None
        )


@dataclass
class Results:
    peers: list[str]
    title: str
    rows: list[Row] = field(default_factory=list)
    # Operations in a second of one core: the most that any measurement saw.
    peak: float = 0
    # A model, the bytes of its source and of its .tenon file, and the cost.
    compiles: list[tuple[str, int, int, Cost]] = field(default_factory=list)
    # A model, the threads, and the costs of Tenon and of ONNX Runtime.
    starts: list[tuple[str, int, Cost, Cost]] = field(default_factory=list)

    def thread_counts(self) -> list[int]:
        return sorted({row.threads for row in self.rows})

    def share(self, row: Row) -> float:
        if row.bandwidth:
            # For one token, each multiply-add reads four bytes that no other does.
            return 2 * row.operations / row.seconds / row.bandwidth
        return row.operations / row.seconds / (self.peak * row.threads)

    def mean_speed(self, peer: str, threads: int) -> float | None:
        """Over the float32 models that the peer ran, but the perceptron."""
        speeds = [
            row.speed(peer)
            for row in self.rows
            if row.threads == threads and row.model not in (*suite.INT8, suite.CALL)
        ]
        known = [speed for speed in speeds if speed]
        return geometric_mean(known) if known else None


def describe_cpu() -> str:
    fields = dict(
        re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M)
    )
    flags = (fields.get("flags") or fields.get("Features") or "").split()
    names = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    widest = next(
        (name for flag, name in names.items() if flag in flags), "no wide vectors"
    )
    return f"{fields.get('model name', 'unknown CPU')} ({widest})"


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [list(map(str, row)) for row in (titles, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines
    )


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.{1 if seconds >= 0.01 else 2 if seconds >= 1e-3 else 4}f}"


def ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f}"


def speed_table(results: Results, threads: int) -> str:
    peers, lines = results.peers, []
    for row in results.rows:
        if row.threads == threads:
            limit = f" of {row.bandwidth / 1e9:.1f} GB/s" if row.bandwidth else ""
            lines.append(
                [
                    row.model,
                    milliseconds(row.seconds),
                    *(milliseconds(row.peer_seconds.get(peer)) for peer in peers),
                    *(ratio(row.speed(peer)) for peer in peers),
                    f"{results.share(row):.0%}{limit}",
                    row.error,
                    "; ".join(row.notes),
                ]
            )
    means = [ratio(results.mean_speed(peer, threads)) for peer in peers]
    lines.append(["Geometric mean", "", *[""] * len(peers), *means, "", "", ""])
    titles = [
        "Model",
        *(f"{name}, ms" for name in ("Tenon", *peers)),
        *(f"Speed over {peer}" for peer in peers),
        *("Share of peak", "Error", "Notes"),
    ]
    return table(titles, lines)


def name_threads(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def markdown(results: Results) -> str:
    parts = [
        f"{results.title}. A core's FMA peak is {results.peak / 1e9:.1f} GFLOP/s.\n"
    ]
    for threads in results.thread_counts():
        parts += [f"### {name_threads(threads)}\n", speed_table(results, threads)]

    def add(heading: str, titles: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            parts.extend([f"### {heading}\n", table(titles.split("|"), rows)])

    add(
        "Dynamic shapes",
        "Model|Threads|Static, ms|Dynamic, ms|Dynamic over static",
        [
            (
                row.model,
                row.threads,
                milliseconds(row.seconds),
                milliseconds(dynamic),
                ratio(dynamic / row.seconds),
            )
            for row in results.rows
            if (dynamic := row.dynamic_seconds)
        ],
    )
    add(
        "From process start to the first result",
        "Model|Threads|Tenon, ms|ONNX Runtime, ms|Share|Tenon, MB|ONNX Runtime, MB",
        [
            (
                model,
                threads,
                milliseconds(ours.seconds),
                milliseconds(theirs.seconds),
                ratio(ours.seconds / theirs.seconds),
                megabytes(ours.peak_bytes),
                megabytes(theirs.peak_bytes),
            )
            for model, threads, ours, theirs in results.starts
        ],
    )
    add(
        "Compiling",
        "Model|Seconds|Peak memory, MB|Source, MB|Compiled, MB",
        [
            (model, f"{cost.seconds:.1f}", *map(megabytes, (cost.peak_bytes, *sizes)))
            for model, *sizes, cost in results.compiles
        ],
    )
    return "\n".join(parts)
