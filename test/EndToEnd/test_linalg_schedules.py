"""Compiles what transform-dialect schedules make of linalg, and compares with NumPy."""

import numpy as np
import pytest
from harness import LEVELS, ROOT, assert_matches, compile_model, floats, run_model, tool
from mlir_text import save

PAYLOAD = """
func.func @f(%x: tensor<{m}x10xf32>, %w: tensor<10x12xf32>, %c: tensor<{m}x12xf32>,
             %start: tensor<{m}xf32>) -> tensor<{m}xf32> {{
  %product = linalg.matmul ins(%x, %w : tensor<{m}x10xf32>, tensor<10x12xf32>)
      outs(%c : tensor<{m}x12xf32>) -> tensor<{m}x12xf32>
  %most = linalg.generic {{iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>]}}
      ins(%product : tensor<{m}x12xf32>) outs(%start : tensor<{m}xf32>) {{
  ^bb0(%a: f32, %best: f32):
    %j = linalg.index 1 : index
    %n = arith.index_cast %j : index to i32
    %column = arith.sitofp %n : i32 to f32
    %score = arith.subf %a, %column : f32
    %next = arith.maximumf %score, %best : f32
    linalg.yield %next : f32
  }} -> tensor<{m}xf32>
  return %most : tensor<{m}xf32>
}}
"""

TILE = """
  %m, %l:3 = transform.structured.tile_using_for %matmul tile_sizes [4, 8, 4] : (!op) -> (!op, !op, !op, !op)
  %g, %k:2 = transform.structured.tile_using_for %generic tile_sizes [4, 8] : (!op) -> (!op, !op, !op)
"""
VECTORIZE = """
  transform.structured.vectorize %m vector_sizes [4, 8, 4] : !op
  transform.structured.vectorize %g vector_sizes [4, 8] : !op
"""
CONTRACT = """
  transform.apply_patterns to %function {
    transform.apply_patterns.vector.transfer_permutation_patterns
    transform.apply_patterns.vector.reduction_to_contract
    transform.apply_patterns.vector.lower_masked_transfers
    transform.apply_patterns.canonicalization
  } : !op
"""
# Each has an op that the scheduled function must hold, and the number of rows.
SCHEDULES = {
    "for": ("affine.min", "?", TILE),
    "forall": (
        "scf.forall",
        "?",
        """%m, %l = transform.structured.tile_using_forall %matmul tile_sizes [4, 5] : (!op) -> (!op, !op)
           %g, %k = transform.structured.tile_using_forall %generic num_threads [3] : (!op) -> (!op, !op)""",
    ),
    "masks": ("vector.multi_reduction", "?", TILE + VECTORIZE),
    "masked-contract": ("vector.contract", "?", TILE + VECTORIZE + CONTRACT),
    "contract": (
        "vector.contract",
        7,
        "%v = transform.structured.vectorize_children_and_apply_patterns %function : (!op) -> !op",
    ),
    "pad": (
        "tensor.pad",
        7,
        TILE
        + """%p:3 = transform.structured.pad %m {padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32],
               padding_dimensions = [0, 1, 2], copy_back_op = "none"} : (!op) -> (!op, !op, !op)""",
    ),
    "pack": (
        "linalg.unpack",
        "?",
        "%p = transform.structured.pack %matmul packed_sizes = [4, 8, 4] : (!op) -> !op",
    ),
}


def schedule_passes(folder, steps):
    library = f"""!op = !transform.any_op
    module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: !op {{transform.readonly}}) {{
        %function = transform.structured.match ops{{["func.func"]}} in %root : (!op) -> !op
        %matmul = transform.structured.match ops{{["linalg.matmul"]}} in %root : (!op) -> !op
        %generic = transform.structured.match ops{{["linalg.generic", "linalg.map"]}} in %root : (!op) -> !op
        {steps}
        transform.yield
      }}
    }}"""
    path = save(folder, library, "schedule.mlir")
    return f"transform-preload-library{{transform-library-paths={path}}},transform-interpreter"


@pytest.mark.parametrize("name", SCHEDULES)
def test_scheduled_input(tmp_path, name):
    op, rows, steps = SCHEDULES[name]
    pipeline = f"--pass-pipeline=builtin.module({schedule_passes(tmp_path, steps)})"
    payload = save(tmp_path, PAYLOAD.format(m=rows), "payload.mlir")
    text = tool("tenon-opt", payload, pipeline).stdout
    assert op in text
    for flags in LEVELS.values():
        compiled = compile_model(save(tmp_path, text), *flags)
        for m in [7, 1, 8] if rows == "?" else [rows]:
            x, w, c, start = floats(m, 10), floats(10, 12), floats(m, 12), floats(m)
            start -= 30
            c -= 20
            expected = (x @ w + c - np.arange(12, dtype=np.float32)).max(1)
            feeds = {f"arg{i}": value for i, value in enumerate([x, w, c, start])}
            assert_matches(run_model(compiled, feeds)[0], np.maximum(expected, start))


def test_schedule_after_a_plugins_pass(tmp_path):
    model = save(
        tmp_path,
        """<ir_version: 10, opset_import: ["" : 21]>
        g (float[n, 6] a, float[n, 6] b) => (float[n, 6] y) { d = Sub(a, b) y = Mul(d, d) }""",
        "model.onnxtxt",
    )
    steps = "%g, %k:2 = transform.structured.tile_using_for %generic tile_sizes [2, 4] : (!op) -> (!op, !op, !op)"
    compiled = compile_model(
        model,
        *["--plugin", ROOT / "build" / "lib" / "libacme.so"],
        *["--input-shape", "a=nx6", "--input-shape", "b=nx6"],
        *["--pass", "after-optimize=" + schedule_passes(tmp_path, steps)],
        *["--dump-ir", tmp_path / "ir"],
    )
    assert (
        "nn.loop" in next((tmp_path / "ir").glob("*-after-optimize.mlir")).read_text()
    )
    a, b = floats(5, 6), floats(5, 6)
    assert_matches(run_model(compiled, {"a": a, "b": b})[0], (a - b) ** 2)
