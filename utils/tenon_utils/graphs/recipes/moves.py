"""Recipes for reshapes, transposes, views and constants, of any type."""

from tenon_utils.graphs import steps
from tenon_utils.graphs.builder import Builder
from tenon_utils.graphs.layers import partner
from tenon_utils.graphs.recipes.table import recipe


def anything(b: Builder, x: str) -> str:
    return x or b.input(b.any_shape(b.between(2, 4)), b.pick(*steps.TYPES))


@recipe("ReshapeReshapeFusion")
def two_reshapes(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("transposed")
    y = steps.reshape(b, anything(b, x))
    return steps.reshape(b, steps.transpose(b, y) if flaw == "transposed" else y)


@recipe("TransposeFusion", weight=0.7)
def two_transposes(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("reshaped")
    y = steps.transpose(b, anything(b, x))
    return steps.transpose(b, steps.reshape(b, y) if flaw == "reshaped" else y)


@recipe("ViewFusion", weight=2)
def view(b: Builder, x: str) -> str:
    b.choose_flaw()
    x = anything(b, x)
    for _ in range(b.pick(1, 2, 2, 3, 4)):
        x = b.pick(
            steps.take, steps.take, steps.transpose, steps.reshape, steps.repeat
        )(b, x)
    return b.pick(steps.combine, steps.multiply, steps.concatenate, steps.convolve)(
        b, x
    )


@recipe("ConstFoldPass")
def constant_steps(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("large")
    y = b.weights(
        *(b.size(9) for _ in range(b.between(0, 4))), dtype=b.pick(*steps.TYPES)
    )
    if flaw == "large":
        y = b.node("Expand", y, [4100] + [1] * len(b.shape(y)))
    for _ in range(b.between(1, 3)):
        y = b.pick(*steps.STEPS)(b, y)
    return (
        y
        if b.chance(0.3)
        else b.either("Equal" if steps.kind(b, y) == "b" else "Add", y, partner(b, y))
    )
