"""Convolutions, pools and resampling."""

from functools import partial
from typing import Any

import numpy as np

from tenon_utils.layers.layer import Layer, Recipe
from tenon_utils.layers.movement import on_image


def convolve(
    side: int, g: Layer, group: int = 1, rank: int = 2, **attributes: Any
) -> None:
    """A `group` of 0 is depthwise."""
    channels = g.channels()
    small, large = {1: (200, 6000), 2: (16, 64), 3: (6, 14)}[rank]
    x = g.input(1, channels, *(g.free(small, large) for _ in range(rank)))
    outputs, group = g.channels() if group else channels, group or channels
    weights = g.weights(outputs, channels // group, *[side] * rank)
    pads = [side // 2] * 2 * rank
    g("Conv", x, weights, g.normal(outputs), pads=pads, group=group, **attributes)


def convolve_pixels(g: Layer) -> None:
    x = g.input(1, 3, g.free(48, 224), g.free(48, 224))
    g("Conv", x, g.weights(g.channels(24, 64), 3, 7, 7), pads=[3] * 4, strides=[2, 2])


def convolve_inputs(g: Layer) -> None:
    shape = g.image_shape()
    g("Conv", g.input(*shape), g.input(g.channels(), shape[1], 3, 3), pads=[1] * 4)


def spread(side: int, stride: int, rank: int, g: Layer) -> None:
    channels = g.channels()
    sizes = [g.free(100, 2000)] if rank == 1 else [g.free(12, 48), g.free(12, 48)]
    weights = g.weights(channels, g.channels(16, 64), *[side] * rank)
    x, pads = g.input(1, channels, *sizes), [(side - stride) // 2] * 2 * rank
    g("ConvTranspose", x, weights, strides=[stride] * rank, pads=pads)


def pool(op: str, side: int, stride: int) -> Recipe:
    pads = [(side - 1) // 2] * 4
    return on_image(op, kernel_shape=[side] * 2, strides=[stride] * 2, pads=pads)


def enlarge(mode: str) -> Recipe:
    return on_image("Resize", "", np.array([1, 1, 2, 2], np.float32), mode=mode)


def photograph(g: Layer) -> str:
    return g.input(1, 3, g.free(160, 1500), g.free(160, 1500))


def quarter(g: Layer) -> None:
    """At other scales, ONNX Runtime's float32 coordinates make it no reference."""
    g(
        "Resize",
        photograph(g),
        "",
        np.array([1, 1, 0.25, 0.25], np.float32),
        mode="linear",
    )


def shrink(g: Layer) -> None:
    x, sizes = photograph(g), [1, 3, *[g.size(40, 224)] * 2]
    g("Resize", x, "", "", sizes, mode="cubic", antialias=1)


def sample_grid(g: Layer) -> None:
    shape = g.image_shape(g.channels(8, 32))
    grid = 1, *shape[2:], 2
    g("GridSample", g.input(*shape), g.feed(g.uniform(-1, 1, *grid), grid))


def align_regions(g: Layer) -> None:
    g.opsets[""] = 21  # ONNX Runtime has no later RoiAlign.
    shape, count = g.image_shape(), g.free(8, 100)
    corners = g.uniform(0, min(shape[2:]) / 2, count, 2)
    sizes = g.uniform(2, min(shape[2:]) / 2, count, 2)
    regions = g.feed(np.concatenate([corners, corners + sizes], 1), (count, 4))
    operands = g.input(*shape), regions, g.feed(np.zeros(count, np.int64), (count,))
    g("RoiAlign", *operands, output_height=7, output_width=7, sampling_ratio=2)


LAYERS: dict[str, Recipe] = {
    **{f"Conv {n}x{n}": partial(convolve, n) for n in (1, 3, 5)},
    "Conv 3x3 strided": partial(convolve, 3, strides=[2, 2]),
    "Conv 3x3 dilated": partial(convolve, 3, dilations=[2, 2]),
    "Conv 3x3 in groups": partial(convolve, 3, group=4),
    **{f"Conv {n}x{n} depthwise": partial(convolve, n, group=0) for n in (3, 7)},
    "Conv 7x7 of RGB": convolve_pixels,
    "Conv 1D": partial(convolve, 5, rank=1),
    "Conv 1D depthwise": partial(convolve, 31, rank=1, group=0),
    "Conv 3D": partial(convolve, 3, rank=3),
    "Conv of two inputs": convolve_inputs,
    "ConvTranspose 2x2": partial(spread, 2, 2, 2),
    "ConvTranspose 4x4": partial(spread, 4, 2, 2),
    "ConvTranspose 1D": partial(spread, 16, 8, 1),
    "MaxPool 2x2": pool("MaxPool", 2, 2),
    "MaxPool 3x3": pool("MaxPool", 3, 2),
    "AveragePool 2x2": pool("AveragePool", 2, 2),
    "AveragePool 3x3": pool("AveragePool", 3, 1),
    **{f"Resize {mode}": enlarge(mode) for mode in ("nearest", "linear", "cubic")},
    "Resize down": quarter,
    "Resize antialiased": shrink,
    "GridSample": sample_grid,
    "RoiAlign": align_regions,
}
