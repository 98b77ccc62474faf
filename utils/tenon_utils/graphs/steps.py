"""The steps by which a graph grows. Each takes a tensor and gives a new one."""

import math
from collections.abc import Callable

from tenon_utils.graphs.builder import Builder, Graph, UnfitError

# Around the widths of vectors and tiles.
SIZES = [1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 65]


def need(condition: object) -> None:
    if not condition:
        raise UnfitError


def pick_axis(b: Builder, x: str) -> int:
    need(b.shape(x))
    return b.random.randrange(len(b.shape(x)))


def find_partner(b: Builder, x: str) -> str:
    """An earlier tensor of the same shape, or a new one that broadcasts to it."""
    shape = b.shape(x)
    earlier = [n.name for n in b.graph.nodes if b.shape(n.name) == shape]
    if earlier and b.chance(0.5):
        return b.random.choice(earlier)
    start = b.random.randint(0, len(shape))
    return b.operand([1 if b.chance(0.5) else size for size in shape[start:]])


def activate(b: Builder, x: str) -> str:
    kind = b.random.choice(["plain", "clip", "silu", "gelu"])
    if kind == "clip":
        return b.node("Clip", x, 0.0, 6.0)
    if kind == "silu":
        return b.node("Mul", x, b.node("Sigmoid", x))
    if kind == "gelu":
        # Another divisor makes it a near miss.
        gate = b.node("Erf", b.node("Div", x, b.random.choice([2**0.5, 1.4])))
        return b.node("Mul", b.node("Mul", x, b.node("Add", gate, 1.0)), 0.5)
    ops = ["Relu", "Sigmoid", "Tanh", "Gelu", "Abs", "Neg", "HardSwish", "Softplus"]
    return b.node(b.random.choice(ops), x)


def combine(b: Builder, x: str) -> str:
    operands = b.random.sample([x, find_partner(b, x)], 2)
    return b.node(b.random.choice(["Add", "Add", "Sub", "Mul", "Max"]), *operands)


def multiply(b: Builder, x: str) -> str:
    shape = b.shape(x)
    need(len(shape) >= 2 and shape[-1])
    batch = [b.random.choice([1, n]) for n in shape[:-2]] if b.chance(0.3) else []
    columns = b.random.choice([*SIZES, 200])
    return b.node(
        "MatMul", x, b.operand([*batch, shape[-1], columns], shape[-1] ** -0.5)
    )


def describe_window(b: Builder, rank: int, size: int) -> dict[str, list[int]]:
    is_plain = b.chance(0.6)
    return {
        "kernel_shape": [size] * rank,
        "strides": [1 if is_plain else b.random.randint(1, 3) for _ in range(rank)],
        "pads": [
            size // 2 if is_plain else b.random.randrange(size) for _ in range(2 * rank)
        ],
    }


def convolve(b: Builder, x: str, kind: str = "", outputs: int = 0) -> str:
    shape = b.shape(x)
    need(len(shape) in (3, 4) and all(shape))
    kind = kind or b.random.choice(
        ["pointwise", "depthwise", "dense", "dense", "grouped"]
    )
    size = 1 if kind == "pointwise" else b.random.choice([2, 3, 3, 3, 5])
    groups = {"depthwise": shape[1], "grouped": math.gcd(shape[1], 4)}.get(kind, 1)
    outputs = (
        shape[1] if kind == "depthwise" else outputs or groups * b.random.choice(SIZES)
    )
    window = describe_window(b, len(shape) - 2, size)
    window["dilations"] = [2 if b.chance(0.1) else 1 for _ in shape[2:]]
    filters = [shape[1] // groups, *window["kernel_shape"]]
    inputs = [x, b.floats([outputs, *filters], math.prod(filters) ** -0.5)]
    if b.chance(0.7):
        inputs.append(b.operand([outputs]))
    return b.node("Conv", *inputs, group=groups, **window)


def separate(b: Builder, x: str) -> str:
    """An inverted residual block, wide enough to run as a chain."""
    pixels = math.prod(b.shape(x)[2:])
    need(pixels >= 500)
    wide = activate(b, convolve(b, x, "pointwise", 140_000 // pixels + 1))
    return convolve(b, activate(b, convolve(b, wide, "depthwise")), "pointwise")


def pool(b: Builder, x: str) -> str:
    shape, size = b.shape(x), b.random.choice([2, 3, 5])
    need(len(shape) in (3, 4) and min(shape[2:]) >= size and all(shape))
    op = b.random.choice(["MaxPool", "MaxPool", "AveragePool"])
    return b.node(op, x, **describe_window(b, len(shape) - 2, size))


def normalize(b: Builder, x: str) -> str:
    shape = b.shape(x)
    need(len(shape) >= 2 and all(shape))
    if b.chance(0.4):
        return b.node("Softmax", x, axis=pick_axis(b, x))
    if b.chance(0.5):
        # A small epsilon would magnify the rounding of a row that is nearly flat.
        parameters = b.operand(shape[-1:]), b.operand(shape[-1:])
        return b.node("LayerNormalization", x, *parameters, epsilon=0.1)
    scale, bias, mean, deviation = (b.floats(shape[1:2]) for _ in range(4))
    return b.node("BatchNormalization", x, scale, bias, mean, deviation**2 + 1)


def reduce(b: Builder, x: str) -> str:
    need(all(b.shape(x)))
    axes = sorted({pick_axis(b, x), pick_axis(b, x)})
    op = b.random.choice(["ReduceMean", "ReduceSum", "ReduceMax"])
    return b.node(op, x, axes, keepdims=b.random.randint(0, 1))


def attend(b: Builder, x: str) -> str:
    shape = b.shape(x)
    need(len(shape) in (3, 4) and all(shape))
    *batch, queries, depth = shape
    keys = b.random.choice([*SIZES, 130])
    scores = b.node("MatMul", x, b.input([*batch, depth, keys], depth**-0.5))
    if b.chance(0.6):
        scores = b.node("Div", scores, 2.0)
    if b.chance(0.6):
        scores = b.node("Add", scores, b.operand([b.random.choice([1, queries]), keys]))
    weights = b.node("Softmax", scores, axis=-2 if b.chance(0.1) else -1)
    return b.node("MatMul", weights, b.input([*batch, keys, b.random.choice(SIZES)]))


def transpose(b: Builder, x: str) -> str:
    rank = len(b.shape(x))
    need(rank >= 2)
    moved = rank - b.random.randint(0, 1)
    order = b.random.sample(range(moved), moved) + list(range(moved, rank))
    return b.node("Transpose", x, perm=order)


def reshape(b: Builder, x: str) -> str:
    shape, axis = b.shape(x), pick_axis(b, x)
    need(all(shape))
    if len(shape) < 5 and b.chance(0.5):
        part = math.gcd(shape[axis], b.random.choice([2, 3, 16]))
        shape[axis : axis + 1] = b.random.sample([part, shape[axis] // part], 2)
    else:
        shape[axis : axis + 2] = [-1]
    return b.node("Reshape", x, shape)


def take(b: Builder, x: str) -> str:
    axis = pick_axis(b, x)
    size = b.shape(x)[axis]
    need(size)
    if b.chance(0.25):
        count = b.random.choice(SIZES[:8])
        return b.node("Gather", x, b.numbers.integers(-size, size, count), axis=axis)
    start = b.random.randint(0, size // 2)
    end = start if b.chance(0.05) else b.random.randint(start + 1, size)
    step = b.random.choice([1, 1, 1, 2, -1])
    if step < 0:
        start, end = end - 1, start
    return b.node("Slice", x, [start], [end], [axis], [step])


def extend(b: Builder, x: str) -> str:
    shape = b.shape(x)
    axis = 1 if len(shape) == 4 and b.chance(0.6) else pick_axis(b, x)
    if b.chance(0.3):
        need(all(shape))
        pads = [b.random.randint(0, 2), b.random.randint(0, 2)]
        return b.node("Pad", x, pads, b.random.choice([0.0, 0.0, 1.5]), [axis])
    shape[axis] = b.random.choice(SIZES)
    other = activate(b, x) if b.chance(0.5) else b.operand(shape)
    return b.node("Concat", *b.random.sample([x, other], 2), axis=axis)


STEPS: dict[Callable[[Builder, str], str], int] = {
    activate: 3,
    combine: 4,
    multiply: 2,
    convolve: 6,
    separate: 2,
    pool: 1,
    normalize: 2,
    reduce: 1,
    attend: 1,
    transpose: 2,
    reshape: 2,
    take: 3,
    extend: 3,
}


def generate(seed: int) -> Graph:
    b = Builder(seed)
    rank = b.random.choice([2, 3, 4, 4, 4])
    batch = b.random.choice([1, 1, 2])
    tensors = [b.input([batch, *(b.random.choice(SIZES) for _ in range(rank - 1))])]
    while len(tensors) <= 10:
        (step,) = b.random.choices(list(STEPS), list(STEPS.values()))
        # Going back shares a value between two users.
        x = b.random.choice(tensors) if b.chance(0.2) else tensors[-1]
        try:
            tensors.append(step(b, x))
        except UnfitError:
            continue
    # An extra output inside a pattern keeps its fusion from dropping that value.
    read = {name for node in b.graph.nodes for name in node.input}
    names = [node.name for node in b.graph.nodes]
    return b.graph.cut([x for x in names if x not in read or b.chance(0.05)])
