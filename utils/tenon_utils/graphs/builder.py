"""Grows a graph node by node, and keeps it valid in each of its runs."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

from tenon_utils.graphs.graph import Extent, Graph, Tensor, get_size, join_sizes
from tenon_utils.graphs.reference import (
    MOST_ELEMENTS,
    SPECIAL_RUN,
    evaluate,
)
from tenon_utils.graphs.values import UnfitError, need
from tenon_utils.models import Array

T = TypeVar("T")
Shape: TypeAlias = Sequence[Extent]

# Around the widths of vectors and tiles.
SIZES = [
    1,
    1,
    2,
    2,
    3,
    3,
    4,
    5,
    6,
    7,
    8,
    9,
    12,
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    48,
    65,
    100,
    130,
]
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 1e-40]
# What sensors and rasters put where they have no data, and other outliers.
OUTLIERS = [30, -300, -9999, 65535, 1e9, -1e12]


class Builder:
    """A tensor is its name, which starts with the seed."""

    def __init__(self, seed: int, opset: int, runs: int) -> None:
        self.graph = Graph(opset, runs)
        self.prefix = f"s{seed}_"
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.dynamic_share = self.pick(0, 0, 0.2, 0.6)
        self.empty_share = self.pick(0, 0, 0, 0, 0, 0.15)
        # Extents of 1, and equal ones, take paths of their own through the compiler.
        self.largest = self.pick(130, 130, 130, 3)
        self.miss_share = 0.4
        # Whether the third run has a wide range of finite values, and no special floats.
        self.is_wide = self.chance(0.5)
        # What makes the pattern that is being built a near miss, or "".
        self.flaw = ""

    # Choices

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def between(self, low: int, high: int) -> int:
        need(low <= high)
        return self.random.randint(low, high)

    def shuffled(self, *items: T) -> list[T]:
        return self.random.sample(items, len(items))

    def size(self, most: int = 65, least: int = 1) -> int:
        most = max(min(most, self.largest), least)
        return self.pick(*(size for size in SIZES if least <= size <= most))

    def extent(self, most: int = 65, least: int = 0) -> Extent:
        """Static or dynamic. The run with special floats has the sizes of the first."""
        first, second = (
            0
            if least == 0 and self.chance(self.empty_share)
            else self.size(most, least)
            for _ in range(2)
        )
        if not self.chance(self.dynamic_share):
            return first
        return join_sizes([first, second, first][: self.graph.runs])

    def any_shape(self, rank: int) -> list[Extent]:
        limits = [130, 33, 9, 4, 3][:rank] if rank > 1 else [130] * rank
        limits = self.shuffled(*limits) if self.chance(0.5) else limits[::-1]
        return [self.extent(most if rank < 4 else min(most, 33)) for most in limits]

    def choose_flaw(self, *flaws: str) -> str:
        """Any pattern can also miss by a step that has another user."""
        self.flaw = self.pick("shared", *flaws) if self.chance(self.miss_share) else ""
        return self.flaw

    # Questions

    def shape(self, x: str) -> list[Extent]:
        return self.graph.tensors[x].shape

    def dtype(self, x: str) -> np.dtype[Any]:
        return self.graph.tensors[x].values[0].dtype

    def is_exact(self, x: str) -> bool:
        return not self.graph.tensors[x].errors

    def axis(self, x: str) -> int:
        """Counted from either end."""
        rank = len(self.shape(x))
        return self.between(-rank, rank - 1)

    def apply(self, function: Callable[..., int], *extents: Extent) -> Extent:
        runs = range(self.graph.runs)
        return join_sizes(
            function(*(get_size(e, run) for e in extents)) for run in runs
        )

    def product(self, shape: Shape) -> Extent:
        return self.apply(lambda *sizes: math.prod(sizes), *shape)

    # Sources

    def add(self, tensor: Tensor) -> str:
        name = f"{self.prefix}{len(self.graph.tensors)}"
        self.graph.tensors[name] = tensor
        return name

    def draw(
        self, shape: Sequence[int], dtype: DTypeLike = np.float32, scale: float = 1
    ) -> Array:
        need(math.prod(shape) <= MOST_ELEMENTS)
        kind = np.dtype(dtype).kind
        if kind == "f":
            normal: Array = self.numbers.standard_normal(shape, np.float32)
            # Halves give ties, zeros and values on the steps of a rounding.
            normal = np.round(normal * 2) / 2 + 0 if self.chance(0.1) else normal
            return np.asarray(normal * scale, dtype)
        if kind == "b":
            return np.asarray(self.numbers.random(shape) < 0.5)
        limits = np.iinfo(np.dtype(dtype).name)
        is_full = limits.bits == 8 or self.chance(0.2)
        low, high = (limits.min, limits.max) if is_full else (max(limits.min, -9), 9)
        return np.asarray(self.numbers.integers(low, high, shape, dtype, endpoint=True))

    def sprinkle(self, value: Array, numbers: Sequence[float]) -> None:
        for number in self.random.sample(numbers, self.pick(0, 1, 1, 2, 5)):
            value.flat[self.random.randrange(value.size)] = number

    def widen(self, value: Array) -> None:
        """Gives `value` outliers, a region of another size, or a size for each slice."""
        kind = self.pick("outliers", "outliers", "region", "region", "slices", "none")
        if kind == "outliers":
            self.sprinkle(value, OUTLIERS)
        elif kind == "region":
            region = value
            # It spans the batch and the channels of an image.
            for axis in range(2, value.ndim) or range(min(value.ndim, 1)):
                ends = sorted(self.between(0, value.shape[axis]) for _ in range(2))
                region = np.split(region, ends, axis)[1]
            region *= self.pick(0, 0, 1e-6, 1e-2, 1e4)
        elif kind == "slices" and value.ndim:
            along = np.moveaxis(value, self.between(0, value.ndim - 1), -1)
            along *= 10 ** self.numbers.uniform(-4, 4, along.shape[-1])

    def feed(self, shape: Shape, make: Callable[[list[int], int], Array]) -> str:
        """An input, whose values come from its sizes and the number of the run."""
        runs = range(self.graph.runs)
        values = [make([get_size(e, run) for e in shape], run) for run in runs]
        share = self.dynamic_share / 3
        axes = frozenset(a for a in range(len(shape)) if self.chance(share))
        return self.add(Tensor(values, open_axes=axes))

    def input(
        self, shape: Shape, dtype: DTypeLike = np.float32, scale: float = 1
    ) -> str:
        def make(sizes: list[int], run: int) -> Array:
            value = self.draw(sizes, dtype, scale)
            if run == SPECIAL_RUN and value.dtype.kind == "f" and value.size:
                if not self.is_wide:
                    self.sprinkle(value, SPECIAL_FLOATS)
                elif value.itemsize > 2:
                    self.widen(value)
            return value

        return self.feed(shape, make)

    def constant(self, value: Any, dtype: DTypeLike | None = None) -> str:
        """Python's floats become float32, and its integers int64."""
        array = np.asarray(value, dtype)
        if dtype is None and array.dtype == float and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        return self.add(Tensor([array] * self.graph.runs, is_constant=True))

    def weights(
        self, *shape: Extent, dtype: DTypeLike = np.float32, scale: float = 1
    ) -> str:
        return self.constant(self.draw([static(e) for e in shape], dtype, scale))

    def operand(
        self, shape: Shape, dtype: DTypeLike = np.float32, scale: float = 1
    ) -> str:
        """Most often a constant, and otherwise a new input."""
        if self.chance(0.25) or any(isinstance(e, tuple) for e in shape):
            return self.input(shape, dtype, scale)
        return self.weights(*shape, dtype=dtype, scale=scale)

    def argument(self, value: Any, dtype: DTypeLike = np.int64) -> str:
        """Axes, bounds and the like, which now and then only a run knows."""
        array = np.asarray(value, dtype)
        if self.chance(0.1):
            return self.add(Tensor([array] * self.graph.runs))
        return self.constant(array)

    def source(self, shape: Shape, dtype: DTypeLike = np.float32) -> str:
        """A new input, or a view of one."""
        shape = list(shape)
        if len(shape) < 2 or self.chance(0.75):
            return self.input(shape, dtype)
        axis, kind = (
            self.between(0, len(shape) - 1),
            self.pick("turn", "part", "part", "repeat"),
        )
        if kind == "turn":
            moved = len(shape) - self.pick(0, 1)
            order = self.shuffled(*range(moved)) + list(range(moved, len(shape)))
            before = [shape[order.index(a)] for a in range(len(shape))]
            return self.node("Transpose", self.input(before, dtype), perm=order)
        extent = shape[axis]
        if kind == "repeat" and isinstance(extent, int):
            shape[axis] = 1
            target = [extent] + [1] * (len(shape) - 1 - axis)
            return self.node("Expand", self.input(shape, dtype), target)
        start, step = self.between(0, 3), self.pick(1, 1, 2)
        shape[axis] = self.apply(lambda size: start + size * step + 1, extent)
        return self.node(
            "Slice", self.input(shape, dtype), [start], [-1], [axis], [step]
        )

    # Nodes

    def nodes(
        self, count: int, op: str, *inputs: Any, exact: bool = False, **attributes: Any
    ) -> list[str]:
        """An input is a tensor's name, "" or a constant's value.

        `exact` promises that the op rounds nothing if its inputs are exact.
        """
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        first = len(self.graph.tensors)
        outputs = [f"{self.prefix}{first + i}" for i in range(count)]
        node = helper.make_node(op, names, outputs, outputs[0], **attributes)
        alone = Graph(self.graph.opset, self.graph.runs, [node], [], self.graph.tensors)
        exact = exact and all(self.is_exact(x) for x in names if x)
        results = evaluate(alone, exact, self.numbers)
        self.graph.nodes.append(node)
        return list(map(self.add, results))

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.nodes(1, op, *inputs, **attributes)[0]

    def either(self, op: str, first: Any, second: Any, **attributes: Any) -> str:
        """A node with its two inputs in either order."""
        return self.node(op, *self.shuffled(first, second), **attributes)

    def number(self, value: float, like: str) -> str:
        return self.constant(value, self.dtype(like))

    def sizes(self, shape: Shape) -> str:
        """A tensor that holds `shape`, with each dynamic extent read from a tensor."""
        if all(isinstance(extent, int) for extent in shape):
            return self.argument(shape)
        parts = []
        for extent in shape:
            if isinstance(extent, int):
                parts.append(self.constant([extent]))
                continue
            known = self.graph.sources() + [n.name for n in self.graph.nodes]
            holders = [x for x in known if extent in self.shape(x)]
            holder = self.pick(*holders) if holders else self.input([extent])
            axis = self.shape(holder).index(extent)
            parts.append(self.node("Shape", holder, start=axis, end=axis + 1))
        return self.node("Concat", *parts, axis=0)

    def reshape(self, x: str, shape: Shape) -> str:
        dynamic = [isinstance(extent, tuple) for extent in shape]
        if least(self.product(shape)) == 0:
            return self.node("Reshape", x, self.sizes(shape), allowzero=1)
        own = self.shape(x)
        kept = [
            own[i : i + 1] == [e] and (dynamic[i] or self.chance(0.2))
            for i, e in enumerate(shape)
        ]
        free = [i for i in range(len(shape)) if dynamic[i] and not kept[i]]
        if len(free) > 1 or self.chance(0.2):
            return self.node("Reshape", x, self.sizes(shape))
        codes = [0 if kept[i] else -1 if dynamic[i] else e for i, e in enumerate(shape)]
        return self.node("Reshape", x, np.array(codes, np.int64))

    def take(self, x: str, axis: int, start: int, end: int) -> str:
        return self.node("Slice", x, [start], [end], [axis])

    def attempt(self, step: "Step", x: str) -> str:
        """The result of `step`, or "" with the graph as it was."""
        nodes, outputs = len(self.graph.nodes), len(self.graph.outputs)
        self.flaw = ""
        try:
            y = step(self, x)
        except UnfitError:
            del self.graph.nodes[nodes:], self.graph.outputs[outputs:]
            return ""
        inner = self.graph.nodes[nodes:-1]
        if self.flaw == "shared" and inner:
            self.graph.outputs.append(self.pick(*inner).name)
        return y


# Takes the graph's latest tensor, or "" at its start, and gives a new one.
Step: TypeAlias = Callable[[Builder, str], str]


def static(extent: Extent) -> int:
    if not isinstance(extent, int):
        raise UnfitError
    return extent


def least(extent: Extent) -> int:
    return extent if isinstance(extent, int) else min(extent)
