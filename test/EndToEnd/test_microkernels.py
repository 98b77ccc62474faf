"""The GEMM driver with a plugin's microkernel, and the 8-bit microkernels for Arm."""

import json

import numpy as np
import pytest
from harness import ROOT, Graph, floats, save_model, tool, whole
from test_libraries import QEMU_ARM, emit, link, run
from test_onnx_quantized import F32, I8, U8, codes


def test_a_plugins_microkernel(check, flags):
    g = Graph()
    # Slabs of K, several blocks, and edges of both kinds.
    x = g.input("x", ["n", 1100])
    g.result("Relu", g.node("Gemm", x, whole(1100, 37), whole(37)))
    # A batch that broadcasts, whose right side is read in place.
    g.result("MatMul", g.feed(whole(2, 1, 7, 19)), g.feed(whole(3, 19, 5)))
    # Rows that are a view.
    g.result(
        "MatMul", g.node("Slice", g.feed(whole(8, 30)), [3], [24], [1]), whole(21, 9)
    )
    # Patches, and groups with and without them.
    y = g.node("Conv", g.feed(whole(2, 3, 9, 8)), whole(10, 3, 3, 3), pads=[1] * 4)
    y = g.node("Conv", y, whole(6, 10, 2, 3), whole(6), strides=[2, 1], pads=[1] * 4)
    y = g.node("Conv", y, whole(8, 3, 1, 2), group=2, dilations=[1, 2])
    g.result("Conv", y, whole(70, 4, 1, 1), group=2)

    plugin = ["--plugin", ROOT / "build/lib/libmicrokernel.so"]
    runs = [{"x": whole(n, 1100)} for n in (1, 31)]
    files = check(g, *runs, flags=[*flags, *plugin], rtol=0, atol=0)
    report = json.loads(tool("tenon", "inspect", files["tuned"], "--json").stdout)
    assert [k["emitter"] for k in report["kernels"]].count("wide-gemm") == 7


@pytest.mark.parametrize("target", ["aarch64", "aarch64-dotprod"])
def test_integer_sums_on_arm(tmp_path, target):
    """The test program takes and gives floats, which hold these sums exactly."""
    g, expected = Graph(), []
    x = g.input("x", [11, 40])
    values = np.clip(np.round(floats(11, 40) * 80), -128, 127)
    for left, shift in [(I8, 0), (U8, 128)]:
        a = g.node("QuantizeLinear", x, 1.0, left(shift))
        for right, columns, has_zero in [(I8, 21, False), (I8, 3, True), (U8, 9, True)]:
            w, a_zero = codes(right, 40, columns), codes(left)
            w_zero = codes(right, columns) * right(has_zero)
            g.result("Cast", g.node("MatMulInteger", a, w, a_zero, w_zero), to=1)
            expected.append((values + shift - a_zero) @ (F32(w) - w_zero))
        # Three taps along the rows, with one row of padding at each end.
        w, a_zero = codes(I8, 6, 1, 3, 1), codes(left)
        image = g.node("Reshape", a, [1, 1, 11, 40])
        sums = g.node("ConvInteger", image, w, a_zero, pads=[1, 0, 1, 0])
        g.result("Cast", sums, to=1)
        padded = np.pad(values + shift - a_zero, [(1, 1), (0, 0)])
        expected.append(sum(w[:, 0, t, None] * padded[t : t + 11] for t in range(3)))

    library = emit(save_model(g, tmp_path), tmp_path / "libnet.a", "--target", target)
    program = link(library, "aarch64-linux-gnu-gcc")
    found = np.frombuffer(run(*QEMU_ARM, program, input=values.tobytes()).stdout, F32)
    wanted = np.concatenate([y.ravel() for y in expected])
    np.testing.assert_array_equal(found, np.tile(wanted, 4))
