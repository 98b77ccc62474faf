"""Resize and Upsample, against ONNX Runtime and the standard's reference."""

import numpy as np
import pytest
from harness import Graph, floats, integers
from onnx.reference import ReferenceEvaluator

TRANSFORMATIONS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def resize(g, x, transformation, *, roi=None, scales=None, sizes=None, **attributes):
    attributes["coordinate_transformation_mode"] = transformation
    return g.result("Resize", x, roi, scales, sizes, **attributes)


def by_the_reference(g):
    return ReferenceEvaluator(g.model()).run(None, g.feeds)


def test_nearest(check):
    g = Graph(19)
    x = g.input("x", ["n", 2, "h", "w"])
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    pairs = [("half_pixel", rounding) for rounding in roundings]
    for how, rounding in pairs + list(
        zip(TRANSFORMATIONS[1:], roundings[1:], strict=True)
    ):
        resize(g, x, how, scales=[1, 1, 2.0, 0.5], nearest_mode=rounding)
    # In float32 these scales are a little below and above their decimal values.
    resize(g, x, "asymmetric", scales=[1, 1, 0.7, 0.6], nearest_mode="floor")
    check(g, {"x": floats(1, 2, 10, 10)}, {"x": floats(2, 2, 3, 6)})


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolation(check, mode):
    g = Graph(19)
    x = g.input("x", ["n", 2, "h", "w"])
    for how in TRANSFORMATIONS[mode == "cubic" :: 2]:
        resize(g, x, how, sizes=[7, 4], axes=[2, 3], mode=mode)
    resize(g, x, "half_pixel_symmetric", scales=[1, 1, 1.3, 0.6], mode=mode)
    resize(g, x, "half_pixel", scales=[1, 1, 0.4, 1.7], mode=mode, antialias=1)
    more = {
        "mode": mode,
        "exclude_outside": int(mode == "cubic"),
        "cubic_coeff_a": -0.5,
    }
    resize(g, x, "half_pixel", scales=[1, 1, 2.0, 3.0], **more)
    check(g, {"x": floats(1, 2, 9, 6)}, {"x": floats(2, 2, 5, 11)})


@pytest.mark.parametrize("how", ["constant", "feed"])
def test_arguments(check, how):
    g = Graph(19)
    x, given = g.feed(floats(2, 3, 8, 5)), getattr(g, how)
    scales, sizes = given(np.float32([1, 1, 0.6, 1.5])), given([3, 7])
    resize(g, x, "asymmetric", scales=scales, mode="linear")
    resize(g, x, "half_pixel", scales=scales, mode="cubic", antialias=1)
    for policy in ["not_larger", "not_smaller"]:
        more = {"axes": [3, 2], "keep_aspect_ratio_policy": policy}
        resize(g, x, "half_pixel", sizes=sizes, mode="linear", antialias=1, **more)
    roi = given(np.float32([-0.2, 0.25, 0.8, 1.3]))
    more = {"axes": [2, 3], "mode": "linear", "extrapolation_value": 9.0}
    resize(g, x, "tf_crop_and_resize", roi=roi, sizes=sizes, **more)
    small = g.feed(integers(0, 256, 1, 1, 5, 5, dtype=np.uint8))
    resize(g, small, "half_pixel", scales=scales, mode="cubic")
    check(g, expected=by_the_reference(g))


def test_nan_stays_in_its_channel(check):
    g = Graph(19)
    image = floats(2, 2, 3, 3)
    image[0, 1] = np.nan
    scales = g.feed(np.float32([1, 1, 2, 2]))
    resize(g, g.feed(image), "half_pixel", scales=scales, mode="linear")
    check(g)


@pytest.mark.parametrize("opset", [7, 9, 10, 11])
def test_old_opsets(check, opset):
    g = Graph(opset)
    x = g.input("x", [1, 2, "h", 5])
    for mode in ["nearest", "linear"]:
        if opset == 7:
            g.result("Upsample", x, mode=mode, scales=[1, 1, 2.0, 1.5])
        elif opset == 9:
            g.result("Upsample", x, [1, 1, 2.0, 1.5], mode=mode)
        elif opset == 10:
            g.result("Resize", x, [1, 1, 0.6, 1.5], mode=mode)
        else:
            none = np.float32([])
            more = {"roi": none, "scales": none, "sizes": [1, 2, 7, 5], "mode": mode}
            resize(g, x, "tf_half_pixel_for_nn", **more)
    check(g, {"x": floats(1, 2, 4, 5)})


def test_between_convolutions(check):
    g = Graph(13)
    x = g.node("Conv", g.input("x", ["n", 3, "h", "w"]), floats(4, 3, 1, 1))
    # Exporters compute the scales from the sizes.
    new = g.node("Div", g.node("Cast", [6, 3], to=1), [3.0, 2.0])
    scales = g.node("Concat", [1.0, 1.0], new, axis=0)
    for mode in ["nearest", "linear"]:
        g.result(
            "Conv", g.node("Resize", x, None, scales, mode=mode), floats(2, 4, 3, 3)
        )
    check(g, {"x": floats(1, 3, 4, 6)}, {"x": floats(2, 3, 5, 3)})
