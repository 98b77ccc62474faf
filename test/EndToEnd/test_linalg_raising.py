"""Linalg reaches nn's ops and keeps its meaning. NumPy gives the expected values."""

import itertools

import numpy as np
import pytest
from harness import floats, integers
from mlir_text import Function, count_ops, element
from numpy.lib.stride_tricks import sliding_window_view

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def map_pairs(f, expected, op):
    """Applies `op`, which reads %a and %b, to the inputs x and y."""
    scalar, result = element(f.feeds["x"].dtype), element(expected.dtype)
    f.result(
        expected,
        f"""%r = linalg.map ins(%x, %y : $x, $y) outs(%e : $r) (%a: {scalar}, %b: {scalar}) {{
          %seven = arith.constant {"7.0" if "f" in scalar else 1 if scalar == "i1" else 7} : {scalar}
          %c = {op.replace("T", scalar)}
          linalg.yield %c : {result}
        }}""",
    )


def all_pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def test_float_scalars(tmp_path):
    x, y = all_pairs(np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 2.5, -1.5, 0.5]))
    f, unordered = Function(x=x, y=y), np.isnan(x) | np.isnan(y)
    ordered = {"eq": x == y, "lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y}
    for name, holds in (ordered | {"ne": (x != y) & ~unordered}).items():
        map_pairs(f, holds, f"arith.cmpf o{name}, %a, %b : T")
        map_pairs(f, holds | unordered, f"arith.cmpf u{name}, %a, %b : T")
    for op, expected in {
        "arith.cmpf uno, %a, %b": unordered,
        "arith.maximumf %a, %b": np.maximum(x, y),
        "arith.minimumf %a, %b": np.minimum(x, y),
        "arith.maxnumf %a, %b": np.fmax(x, y),
        "arith.minnumf %a, %b": np.fmin(x, y),
        "arith.remf %a, %b": np.fmod(x, y),
        "math.atan2 %a, %b": np.arctan2(x, y),
        "math.copysign %seven, %a": np.copysign(np.float32(7), x),
        "math.trunc %a": np.trunc(x),
        "math.round %a": np.trunc(x + np.copysign(np.float32(0.5), x)),
        "math.roundeven %a": np.rint(x),
        "math.rsqrt %a": 1 / np.sqrt(x),
        "math.isinf %a": np.isinf(x),
        "math.isfinite %a": np.isfinite(x),
    }.items():
        map_pairs(f, expected, op + " : T")
    map_pairs(f, x.view(np.int32), "arith.bitcast %a : T to i32")
    assert "loops.nest" not in count_ops(f.check(tmp_path))


def test_integer_scalars(tmp_path):
    x, y = all_pairs(np.int8([-128, -15, -7, -1, 0, 1, 7, 100, 127]))
    f, ux, uy = Function(x=x, y=y), x.view(np.uint8), y.view(np.uint8)
    for op, expected in {
        "addi %a, %b : T": x + y,
        "muli %a, %b : T": x * y,
        "maxui %a, %b : T": np.maximum(ux, uy).view(np.int8),
        "minsi %a, %b : T": np.minimum(x, y),
        "cmpi ult, %a, %b : T": ux < uy,
        "cmpi sge, %a, %b : T": x >= y,
        "divsi %a, %seven : T": np.trunc(x / 7).astype(np.int8),
        "divui %a, %seven : T": (ux // 7).view(np.int8),
        "remsi %a, %seven : T": np.fmod(x, 7),
        "floordivsi %a, %seven : T": x // 7,
        "ceildivsi %a, %seven : T": np.ceil(x / 7).astype(np.int8),
        "ceildivui %a, %seven : T": np.ceil(ux / 7).astype(np.int8),
        "shrui %a, %seven : T": (ux >> 7).view(np.int8),
        "shrsi %a, %seven : T": x >> 7,
        "extui %a : T to i32": ux.astype(np.int32),
        "extsi %a : T to i32": x.astype(np.int32),
        "trunci %a : T to i1": x % 2 == 1,
        "uitofp %a : T to f32": ux.astype(np.float32),
    }.items():
        map_pairs(f, expected, "arith." + op)
    map_pairs(f, np.bitwise_count(ux).view(np.int8), "math.ctpop %a : T")
    assert "loops.nest" not in count_ops(f.check(tmp_path))


def test_a_signed_true_is_minus_one(tmp_path):
    x, y = all_pairs(np.array([False, True]))
    f = Function(x=x, y=y)
    for op, expected in {
        "addi %a, %b : T": x ^ y,
        "subi %a, %b : T": x ^ y,
        "maxsi %a, %b : T": x & y,
        "cmpi slt, %a, %b : T": x & ~y,
        "cmpi ult, %a, %b : T": ~x & y,
        "extsi %a : T to i32": -x.astype(np.int32),
        "extui %a : T to i32": x.astype(np.int32),
        "sitofp %a : T to f32": -x.astype(np.float32),
    }.items():
        map_pairs(f, expected, "arith." + op)
    f.check(tmp_path)


def generic(maps, reduced, operands, body):
    """`maps` are as in "ik,kj,ij", with one for each operand and one for %e."""
    loops = sorted(set(filter(str.isalpha, maps)))
    written = ", ".join(
        f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>"
        for axes in maps.split(",")
    )
    kinds = ", ".join(f'"{"reduction" if x in reduced else "parallel"}"' for x in loops)
    names = ", ".join(f"%{name}" for name in operands)
    return f"""%r = linalg.generic {{indexing_maps = [{written}], iterator_types = [{kinds}]}}
      ins({names} : {names.replace("%", "$")}) outs(%e : $r) {{ {body} }} -> $r"""


MULTIPLY_ADD = """^bb0(%a: f32, %b: f32, %sum: f32):
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %product, %sum : f32
    linalg.yield %next : f32"""


def test_contractions(tmp_path):
    sizes = dict(zip("bhijkl", [2, 1, 5, 18, 7, 3], strict=True))
    forms = ["ik,kj,ij", "ki,jk,ji", "bik,bjk,bij", "bik,kj,bij", "ikl,ljk,ij"]
    forms += ["bihk,bjhk,bhij", "ik,k,i", "k,kjl,lj", "hik,hkj,hij", "ik,bkj,ibj"]
    feeds = {
        f"{side}{n}": floats(*map(sizes.get, axes))
        for n, form in enumerate(forms)
        for side, axes in zip("xy", form.split(","), strict=False)
    }
    f = Function(**feeds)
    for n, form in enumerate(forms):
        left, right, result = form.split(",")
        expected = np.einsum(
            f"{left},{right}->{result}", feeds[f"x{n}"], feeds[f"y{n}"]
        )
        text = generic(form, "kl", [f"x{n}", f"y{n}"], MULTIPLY_ADD)
        f.result(expected + n % 2, text, f"{n % 2}.0")
    ops = count_ops(f.check(tmp_path))
    assert (ops["matmul"], ops["loops.nest"]) == (len(forms), 0)


def windows(x, size=3, stride=2, dilation=1, padding=0):
    """For an NCHW image: [n, c, h, w, i, j]."""
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=padding)
    span = (size - 1) * dilation + 1
    seen = sliding_window_view(x, (span, span), axis=(2, 3))
    return seen[:, :, ::stride, ::stride, ::dilation, ::dilation]


def add_pad(f, name, source, low, value):
    padded = np.pad(f.feeds[source], [(n, n) for n in low])
    f.filled(f"{name}_like", padded, value)
    indices = ", ".join(f"%i{n}: index" for n in range(len(low)))
    f.types[name] = f.types[f"{name}_like"]
    f.add(f"""%{name} = tensor.pad %{source} low{low} high{low} {{
      ^bb0({indices}): tensor.yield %{name}_like.value : f32 }} : ${source} to ${name}""")


def window_op(name, operands, dilation=1):
    names = ", ".join(f"%{operand}" for operand in operands)
    return f"""%r = linalg.{name}
      {{strides = dense<2> : vector<2xi64>, dilations = dense<{dilation}> : vector<2xi64>}}
      ins({names} : {names.replace("%", "$")}) outs(%e : $r) -> $r"""


def test_convolutions(tmp_path):
    x, w = floats(2, 4, 9, 8), floats(6, 4, 3, 3)
    f = Function(x=x, last=x.transpose(0, 2, 3, 1).copy(), g=x.reshape(2, 2, 2, 9, 8))
    add_pad(f, "nchw", "x", [0, 0, 1, 1], "0.0")
    add_pad(f, "nhwc", "last", [0, 1, 1, 0], "0.0")
    add_pad(f, "ngchw", "g", [0, 0, 0, 1, 1], "0.0")
    cases = [
        ("conv_2d_nchw_fchw", "fcij", "nfhw", w),
        ("conv_2d_nhwc_hwcf", "ijcf", "nhwf", w.transpose(2, 3, 1, 0)),
        ("conv_2d_nhwc_fhwc", "fijc", "nhwf", w.transpose(0, 2, 3, 1)),
        ("depthwise_conv_2d_nchw_chw", "cij", "nchw", w[0]),
        ("depthwise_conv_2d_nhwc_hwc", "ijc", "nhwc", w[0].transpose(1, 2, 0)),
        ("depthwise_conv_2d_nhwc_hwcm", "ijcm", "nhwcm", w.transpose(2, 3, 1, 0)),
        ("conv_2d_ngchw_gfchw", "gfcij", "ngfhw", w[:, :2].reshape(2, 3, 2, 3, 3)),
    ]
    for n, (name, filter_axes, result_axes, weights) in enumerate(cases):
        f.constant(f"w{n}", weights)
        layout, dilation = name.split("_")[-2], 1 + n % 2
        seen, axes = windows(x, dilation=dilation), "nchwij"
        if layout == "ngchw":
            seen, axes = seen.reshape(2, 2, 2, *seen.shape[2:]), "ngchwij"
        expected = np.einsum(f"{axes},{filter_axes}->{result_axes}", seen, weights)
        f.result(expected, window_op(name, [layout, f"w{n}"], dilation), "0.0")
    ops = count_ops(f.check(tmp_path))
    assert (ops["conv"], ops["loops.nest"]) == (len(cases), 0)


def test_pooling(tmp_path):
    x = floats(2, 4, 9, 8)
    x[0, 0, 2, 2], x[1, 1, :4] = np.nan, -np.inf
    f = Function(x=x, last=x.transpose(0, 2, 3, 1).copy())
    f.filled("window", floats(3, 3))
    add_pad(f, "low", "x", [0, 0, 1, 1], "0xFF800000")
    add_pad(f, "zero", "last", [0, 1, 1, 0], "0.0")
    seen = windows(x).transpose(0, 2, 3, 1, 4, 5)
    for expected, name, image, initial in [
        (windows(x, padding=-np.inf).max((4, 5)), "nchw_max", "low", "0xFF800000"),
        (seen.max((4, 5), initial=0.5), "nhwc_max", "zero", "0.5"),
        (seen.min((4, 5)), "nhwc_min", "zero", "0x7F800000"),
        (seen.sum((4, 5)), "nhwc_sum", "zero", "0.0"),
    ]:
        f.result(expected, window_op(f"pooling_{name}", [image, "window"]), initial)
    ops = count_ops(f.check(tmp_path))
    assert (ops["max_pool"], ops["conv"], ops["loops.nest"]) == (3, 1, 0)


def test_reductions(tmp_path):
    x, n = floats(4, 5, 3), integers(-100, 100, 4, 5, 3, dtype=np.int8)
    x[0, 1, 1], x[2] = np.nan, np.nan
    f = Function(x=x, n=n, b=n > -60)
    for source, op, initial, expected in [
        ("x", "addf", "1.0", x.sum((1, 2)) + 1),
        ("x", "mulf", "1.0", x.prod((1, 2))),
        ("x", "maximumf", "0xFF800000", x.max((1, 2))),
        ("x", "maxnumf", "0x7FC00000", np.fmax.reduce(x, (1, 2))),
        ("x", "minnumf", "0.0", np.fmin.reduce(x, (1, 2), initial=0)),
        ("n", "addi", "0", n.sum((1, 2), dtype=np.int8)),
        ("n", "maxui", "0", n.view(np.uint8).max((1, 2)).view(np.int8)),
        ("n", "minsi", "127", n.min((1, 2))),
        ("b", "xori", "0", np.logical_xor.reduce(n > -60, (1, 2))),
        ("b", "andi", "1", (n > -60).all((1, 2))),
    ]:
        text = f"""%r = linalg.reduce {{ arith.{op} }} ins(%{source} : ${source})
            outs(%e : $r) dimensions = [1, 2]"""
        f.result(expected, text, initial)
    powers = np.exp(x - x.max(1, keepdims=True))
    f.result(
        powers / powers.sum(1, keepdims=True),
        "%r = linalg.softmax dimension(1) ins(%x : $x) outs(%e : $r) -> $r",
    )
    assert "loops.nest" not in count_ops(f.check(tmp_path))


def test_elementwise_maps(tmp_path):
    x, y = floats(3, 1, 20), floats(20, 3)
    f = Function(x=x, y=y)
    body = """^bb0(%a: f32, %b: f32, %old: f32):
      %c = arith.subf %a, %b : f32
      linalg.yield %c : f32"""
    for order in itertools.permutations("ijk"):
        expected = np.einsum(f"ijk->{''.join(order)}", x - y.T[:, None])
        f.result(expected, generic(f"ijk,ki,{''.join(order)}", "", "xy", body))
    f.result(x[:, 0] - y[:, 2], generic("i0k,k2,ik", "", "xy", body))
    assert "loops.nest" not in count_ops(f.check(tmp_path))


def test_slices_and_packing(tmp_path):
    x, y = floats(5, 7), floats(2, 3)
    f = Function(x=x, y=y)
    for start, step in [((1, 2), (1, 1)), ((0, 1), (3, 2)), ((3, 0), (1, 3))]:
        expected = x.copy()
        expected[start[0] :: step[0], start[1] :: step[1]][:2, :3] = y
        place = f"{list(start)} [2, 3] {list(step)}"
        f.result(expected, f"%r = tensor.insert_slice %y into %x{place} : $y into $x")
    f.result(
        np.concatenate([x, x], 1), "%r = tensor.concat dim(1) %x, %x : ($x, $x) -> $r"
    )
    row = """{ ^bb0(%i: index, %j: index):
      %n = arith.index_cast %i : index to i32
      %v = arith.sitofp %n : i32 to f32
      tensor.yield %v : f32 }"""
    rows = np.indices((5, 4), np.float32)[0]
    f.result(rows.copy(), f"%r = tensor.generate {row} : $r")
    rows[1:3, :3] = y
    f.result(rows, f"%r = tensor.pad %y low[1, 0] high[2, 1] {row} : $y to $r")

    tiles = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2]"
    packed = np.pad(x, [(0, 1), (0, 1)], constant_values=9).reshape(3, 2, 2, 4)
    f.add("%nine = arith.constant 9.0 : f32")
    f.result(
        packed.transpose(2, 0, 3, 1),
        f"%r = linalg.pack %x padding_value(%nine : f32) {tiles} into %e : $x -> $r",
    )
    f.result(x, f"%r = linalg.unpack %r6 {tiles} into %e : $r6 -> $r")
    f.check(tmp_path, rtol=0, atol=0)


def test_halves(tmp_path):
    x = (floats(4, 8) * 300).astype(np.float16)
    f, wide = Function(x=x), x.astype(np.float32)
    f.result(
        np.abs(x),
        """%squares = linalg.mul ins(%x, %x : $x, $x) outs(%e : $r) -> $r
           %r = linalg.sqrt ins(%squares : $r) outs(%e : $r) -> $r""",
    )
    # A recurrence, which stays a nest.
    body = """^bb0(%a: f16, %mean: f16):
      %half = arith.constant 0.5 : f16
      %sum = arith.addf %a, %mean : f16
      %next = arith.mulf %sum, %half : f16
      linalg.yield %next : f16"""
    expected = wide @ 0.5 ** np.arange(8, 0, -1)
    f.result(expected.astype(np.float16), generic("ij,i", "j", "x", body), "0.0")
    f.check(tmp_path, rtol=1e-3)
