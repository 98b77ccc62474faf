"""MLIR as a source model, in the forms that exporters write. NumPy is the reference."""

import subprocess

import numpy as np
import pytest
import tenon
from harness import (
    BIN,
    LEVELS,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_arguments,
    run_model,
    tool,
)
from mlir_text import Function, count_ops, dense, inspect, save, tensor
from numpy.lib.stride_tricks import sliding_window_view

TABLE = np.float32([[1, 2], [3, 4], [5, 7]])

# A lookup and a scale, with what torch-mlir puts around them.
EXPORTED = f"""// A comment.
#rows = affine_map<(i, j) -> (i)>
#all = affine_map<(i, j) -> (i, j)>
module attributes {{torch.debug_module_name = "Net", acme.version = #acme.version<3>}} {{
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  ml_program.global private @factor(dense<[10.0, 100.0]> : tensor<2xf32>) : tensor<2xf32>
  func.func private @scale(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {{
    %factor = ml_program.global_load_const @factor : tensor<2xf32>
    %wide = linalg.broadcast ins(%factor : tensor<2xf32>) outs(%x : tensor<?x2xf32>) dimensions = [0]
    %y = linalg.mul ins(%x, %wide : tensor<?x2xf32>, tensor<?x2xf32>) outs(%x : tensor<?x2xf32>) -> tensor<?x2xf32>
    return %y : tensor<?x2xf32>
  }}
  func.func @forward(%ids: tensor<?xi64> {{acme.role = #acme.role<"ids">}}) -> tensor<?xf32> {{
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0 : i64
    %two = arith.constant 2 : i64
    %most = arith.constant 5 : i64
    %table = arith.constant dense_resource<table> : tensor<3x2xf32>
    %n = tensor.dim %ids, %c0 : tensor<?xi64>
    %count = arith.index_cast %n : index to i64
    %short = arith.cmpi sle, %count, %most : i64
    cf.assert %short, "too many ids"
    %empty = tensor.empty(%n) : tensor<?x2xf32>
    %rows = linalg.generic {{indexing_maps = [#rows, #all], iterator_types = ["parallel", "parallel"]}}
        ins(%ids : tensor<?xi64>) outs(%empty : tensor<?x2xf32>) {{
    ^bb0(%id: i64, %old: f32):
      %valid = arith.cmpi sge, %id, %zero : i64
      cf.assert %valid, "an id is negative"
      %i = arith.index_cast %id : i64 to index
      %j = linalg.index 1 : index
      %element = tensor.extract %table[%i, %j] : tensor<3x2xf32>
      linalg.yield %element : f32
    }} -> tensor<?x2xf32>
    %scaled = call @scale(%rows) : (tensor<?x2xf32>) -> tensor<?x2xf32>
    %length = arith.muli %count, %two : i64
    %shape = tensor.from_elements %length : tensor<1xi64>
    %flat = tensor.reshape %scaled(%shape) : (tensor<?x2xf32>, tensor<1xi64>) -> tensor<?xf32>
    return %flat : tensor<?xf32>
  }}
}}
{{-# dialect_resources: {{ builtin: {{ table: "0x04000000{TABLE.tobytes().hex()}" }} }} #-}}
"""
IDS = np.int64([2, 0, 1, 2])
EXPECTED = (TABLE[IDS] * np.float32([10, 100])).ravel()


def to_bytecode(path):
    bytecode = path.with_suffix(".mlirbc")
    flags = "--allow-unregistered-dialect", "--emit-bytecode"
    tool("tenon-opt", path, *flags, "-o", bytecode)
    return bytecode


def refusal(path, *flags):
    output = path.with_suffix(".tenon")
    return tool("tenon", "compile", path, "-o", output, *flags, status=1).stderr


@pytest.mark.parametrize("level", LEVELS)
def test_exported_module(tmp_path, level):
    compiled = compile_model(save(tmp_path, EXPORTED), *LEVELS[level])
    for n in 4, 1, 0:
        assert_matches(run_model(compiled, {"ids": IDS[:n]})[0], EXPECTED[: 2 * n])
    for ids, message in [
        ([0] * 6, "node 'line 22' (cf.assert): too many ids"),
        ([-1], "node '%rows' (linalg.generic): an id is negative"),
        ([3], "node '%rows' (linalg.generic): an index is out of range"),
    ]:
        arguments = run_arguments(compiled, {"ids": np.int64(ids)})
        assert message in tool("tenon-run", *arguments, status=1).stderr


def test_other_spellings(tmp_path):
    text = save(tmp_path, EXPORTED)
    windows, generic, nn = (tmp_path / name for name in ["a.txt", "b.mlir", "c.mlir"])
    windows.write_bytes(EXPORTED.replace("\n", "\r\n").encode("utf-8-sig"))
    flags = "--allow-unregistered-dialect", "--mlir-print-op-generic"
    tool("tenon-opt", text, *flags, "-o", generic)
    tool("tenon-translate", text, "-o", nn)
    for path, name in [
        (windows, "ids"),
        (generic, "arg0"),
        (to_bytecode(text), "arg0"),
        (nn, "ids"),
        (to_bytecode(nn), "ids"),
    ]:
        assert_matches(run_model(compile_model(path), {name: IDS})[0], EXPECTED)


def test_import_flags(tmp_path):
    path = save(tmp_path, EXPORTED)
    nn = tmp_path / "nn.mlir"
    tool("tenon-translate", path, "-o", nn)
    for source in path, nn:
        compiled = compile_model(source, "--input-shape", "ids=4", "--outputs", "rows")
        assert inspect(compiled)["outputs"][0]["shape"] == [4, 2]
        assert_matches(run_model(compiled, {"ids": IDS})[0], TABLE[IDS])
    cut = compile_model(path, "--input-shape", "rows=4x2", "--outputs", "scaled")
    assert_matches(run_model(cut, {"rows": TABLE[IDS]})[0], EXPECTED.reshape(4, 2))


def test_handwritten_nn(tmp_path):
    text = """func.func @net(%x: tensor<?x2xf32> {acme.role = #acme.role<1>}) -> tensor<?x2xf32> {
      %e = linalg.exp ins(%x : tensor<?x2xf32>) outs(%x : tensor<?x2xf32>) -> tensor<?x2xf32>
      %y = nn.add %e, %x : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32>
      return %y : tensor<?x2xf32>
    }"""
    portable = compile_model(save(tmp_path, text), "--target", "portable", name="graph")
    compiled = compile_model(portable)
    assert_matches(run_model(compiled, {"x": TABLE})[0], np.exp(TABLE) + TABLE)


def test_python(tmp_path):
    model = tenon.compile(to_bytecode(save(tmp_path, EXPORTED)).read_bytes())
    assert_matches(model.run({"arg0": IDS})["output_0"], EXPECTED)


def test_loops_and_branches(tmp_path):
    text = """func.func @collatz(%start: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %three = arith.constant 3 : i32
      %end:2 = scf.while (%n = %start, %steps = %zero) : (i32, i32) -> (i32, i32) {
        %more = arith.cmpi ne, %n, %one : i32
        scf.condition(%more) %n, %steps : i32, i32
      } do {
      ^bb0(%n: i32, %steps: i32):
        %odd = arith.trunci %n : i32 to i1
        %next = scf.if %odd -> i32 {
          %triple = arith.muli %n, %three : i32
          %up = arith.addi %triple, %one : i32
          scf.yield %up : i32
        } else {
          %down = arith.shrui %n, %one : i32
          scf.yield %down : i32
        }
        %count = arith.addi %steps, %one : i32
        scf.yield %next, %count : i32, i32
      }
      return %end#1 : i32
    }"""
    compiled = compile_model(save(tmp_path, text))
    for start, steps in (1, 0), (6, 8), (27, 111):
        found = run_model(compiled, {"start": np.array(start, np.int32)})[0]
        assert_matches(found, np.int32(steps))


def tosa_constant(f, name, array):
    f.types[name] = tensor(array)
    f.add(f'%{name} = "tosa.const"() <{{values = {dense(array)}}}> : () -> ${name}')


def tosa(f, expected, op, operands, attributes=""):
    names = ", ".join(f"%{name}" for name in operands.split())
    types = names.replace("%", "$")
    f.result(expected, f"%r = tosa.{op} {names} {{{attributes}}} : ({types}) -> $r")


def test_tosa_images(tmp_path):
    x, w, b = floats(1, 6, 6, 4), floats(5, 3, 3, 4), floats(5)
    y = x.copy()
    y[0, :3, :3, 0], y[0, 4, 4, 1] = -np.inf, np.nan
    f = Function(x=x, y=y)
    for name, value in {"w": w, "b": b, "zero": np.float32([0])}.items():
        tosa_constant(f, name, value)
    tosa_constant(f, "filter", w[:2].transpose(1, 2, 3, 0))
    tosa_constant(f, "one", np.float32([1]))

    def windows(image, value):
        padded = np.pad(image, [(0, 0), (1, 0), (0, 1), (0, 0)], constant_values=value)
        return sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]

    sliding = "pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 2, 2>"
    conv = sliding + ", acc_type = f32, dilation = array<i64: 1, 1>"
    pool = sliding + ", kernel = array<i64: 3, 3>"
    seen = windows(x, 0)
    tosa(
        f,
        np.einsum("nhwcij,fijc->nhwf", seen, w) + b,
        "conv2d",
        "x w b zero zero",
        conv,
    )
    depthwise = np.einsum("nhwcij,mijc->nhwcm", seen, w[:2]).reshape(1, 3, 3, 8) + 1
    tosa(f, depthwise, "depthwise_conv2d", "x filter one zero zero", conv)
    tosa(f, windows(y, -np.inf).max((4, 5)), "max_pool2d", "y", pool)
    mean = np.nanmean(windows(x, np.nan), (4, 5))
    tosa(f, mean, "avg_pool2d", "x zero zero", pool + ", acc_type = f32")
    tosa(f, x[:, ::-1], "reverse", "x", "axis = 1 : i32")
    tosa(f, x.argmax(3).astype(np.int32), "argmax", "x", "axis = 3 : i32")
    # As later versions of MLIR print the enum.
    ignoring = np.fmax.reduce(y, 3, keepdims=True)
    tosa(f, ignoring, "reduce_max", "y", "axis = 3 : i32, nan_mode = IGNORE")
    spread = np.zeros((1, 13, 13, 5), np.float32) + b
    for i, j in np.ndindex(3, 3):
        spread[:, i : i + 11 : 2, j : j + 11 : 2] += x @ w[:, i, j].T
    transposed = "out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>"
    tosa(
        f,
        spread,
        "transpose_conv2d",
        "x w b zero zero",
        transposed + ", acc_type = f32",
    )
    ops = count_ops(f.check(tmp_path))
    assert (ops["conv"], ops["max_pool"], ops["average_pool"]) == (3, 1, 1)


def test_tosa_integers(tmp_path):
    a, b = (integers(-128, 128, 1, *n, dtype=np.int8) for n in [(3, 8), (8, 5)])
    f = Function(a=a, b=b)
    for name, value in {
        "za": np.int8([3]),
        "zb": np.int8([-2]),
        "multiplier": np.int32([1 << 30]),
        "shift": np.int8([38]),
        "zero": np.int32([0]),
    }.items():
        tosa_constant(f, name, value)
    product = (a.astype(np.int32) - 3) @ (b.astype(np.int32) + 2)
    tosa(f, product, "matmul", "a b za zb")
    scaled = np.clip(((product + 128) >> 8) + 3, -128, 127).astype(np.int8)
    flags = "per_channel = false, input_unsigned = false, output_unsigned = false"
    flags += ', scale32 = true, rounding_mode = "SINGLE_ROUND"'
    tosa(f, scaled, "rescale", "r0 multiplier shift zero za", flags)
    f.check(tmp_path)


def test_tosa_dynamic_softmax(tmp_path):
    text = """!x = tensor<?x?xf32>
    !column = tensor<?x1xf32>
    func.func @main(%x: !x, %bias: !x) -> !x {
      %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %0 = tosa.reduce_max %x {axis = 1 : i32} : (!x) -> !column
      %1 = tosa.sub %x, %0 : (!x, !column) -> !x
      %2 = tosa.exp %1 : (!x) -> !x
      %3 = tosa.reduce_sum %2 {axis = 1 : i32} : (!x) -> !column
      %4 = tosa.reciprocal %3 : (!column) -> !column
      %5 = tosa.mul %2, %4, %shift : (!x, !column, tensor<1xi8>) -> !x
      %6 = tosa.add %5, %bias : (!x, !x) -> !x
      return %6 : !x
    }"""
    compiled = compile_model(save(tmp_path, text))
    assert count_ops(compiled) == {"softmax": 1, "add": 1}
    x = floats(3, 5)
    for bias in floats(3, 5), floats(1, 5), floats(3, 1):
        expected = np.exp(x) / np.exp(x).sum(1, keepdims=True) + bias
        assert_matches(run_model(compiled, {"x": x, "bias": bias})[0], expected)


def test_damaged_bytecode(tmp_path):
    whole = to_bytecode(save(tmp_path, EXPORTED)).read_bytes()
    path, refused = tmp_path / "damaged.mlirbc", 0
    for at in range(5, len(whole), len(whole) // 40):
        path.write_bytes(whole[:at])
        assert "error: " in refusal(path)
        # Some changes leave a valid model.
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFE]) + whole[at + 1 :])
        done = subprocess.run([BIN / "tenon", "check", path], capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        refused += done.returncode
    assert refused > 10


# MLIR takes quadratic time for a long sum, so a deeper one would only wait for the time limit.
@pytest.mark.parametrize(
    ("kind", "depth"),
    [(kind, n) for kind in ["regions", "lists", "aliases"] for n in [2000, 200_000]]
    + [("sums", 2000)],
)
def test_deep_nesting(tmp_path, kind, depth):
    text = {
        "regions": "module {" * depth + "}" * depth,
        "lists": f"module attributes {{a.b = {'[' * depth}{']' * depth}}} {{}}",
        "aliases": "#a0 = 1\n"
        + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(depth))
        + f"func.func @main() attributes {{a.b = #a{depth}}} {{ return }}",
        "sums": f"module attributes {{a.b = affine_map<(i, j) -> (i{' + j * 2 + i floordiv 3' * depth})>}} {{}}",
    }[kind]
    assert "too deeply" in refusal(save(tmp_path, text))
