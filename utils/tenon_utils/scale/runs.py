"""Does what runs.c does, through the Python package."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tenon

from tenon_utils.bench.child import read_memory
from tenon_utils.models import Array

# Sizes follow the input's shape, its data, and the passes of a loop.
MODEL = """
<ir_version: 10, opset_import: ["" : 21]>
g (float[n, m] x, int64 row) => (float[m] picked, float[k] kept, float[t, m] sums) {
  zero = Constant <value_float = 0.0> ()
  squares = Mul (x, x)
  picked = Gather (squares, row)
  first = Constant <value_ints = [-1]> ()
  flat = Reshape (x, first)
  positive = Greater (flat, zero)
  kept = Compress (flat, positive)
  last, sums = Loop (row, "", picked) <
    body = b (int64 i, bool on, float[m] sum) => (bool more, float[m] next, float[m] seen) {
      more = Identity (on)
      next = Add (sum, picked)
      seen = Identity (next)
    }>
}
"""
MAX_ROWS, MAX_COLUMNS = 100, 100

Runner = Callable[[dict[str, Array]], Sequence[Array] | None]


def open_model(path: Path) -> Runner:
    model = tenon.load(path)

    def run(inputs: dict[str, Array]) -> Sequence[Array] | None:
        try:
            return list(model.run(inputs, threads=2).values())
        except tenon.Error:
            return None

    return run


def check(x: Array, row: int, outputs: Sequence[Array] | None) -> None:
    if row >= len(x) and outputs is None:
        return
    picked = x[row] ** 2
    expected = picked, x[x > 0], np.arange(2, row + 2)[:, None] * picked
    for found, wanted in zip(outputs or (), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def measure_growth(run: Runner, count: int) -> tuple[int, int, int]:
    """Gives the number of distinct shapes, and the resident and mapped bytes gained."""
    random = np.random.default_rng(0)
    pool = random.integers(-9, 9, 2 * MAX_ROWS * MAX_COLUMNS).astype(np.float32)
    seen = np.full((MAX_ROWS + 1, MAX_COLUMNS + 1), False)

    def run_some(runs: int) -> None:
        limits = [MAX_ROWS + 1, MAX_COLUMNS + 1, MAX_ROWS * MAX_COLUMNS, 8]
        drawn = random.integers([1, 1, 0, 0], limits, (runs, 4)).tolist()
        # Where `row` is not below `n`, the run must fail.
        for index, (n, m, start, row) in enumerate(drawn):
            seen[n, m] = True
            x = pool[start : start + n * m].reshape(n, m)
            outputs = run({"x": x, "row": np.array(row)})
            if index % 100 == 0 or outputs is None:
                check(x, row, outputs)

    # NumPy keeps up to seven freed blocks of each small size, which the checks would
    # otherwise add little by little.
    for size in range(1024):
        [np.ones(size, np.uint8) for _ in range(8)]
    # A session keeps the memory of its largest run, so that comes first.
    run({"x": np.ones((MAX_ROWS, MAX_COLUMNS), np.float32), "row": np.array(7)})
    for _ in range(3):
        run_some(1000)
    resident, mapped = read_memory("VmRSS"), read_memory("VmSize")
    for done in range(0, count, 1000):
        run_some(min(1000, count - done))
    resident, mapped = read_memory("VmRSS") - resident, read_memory("VmSize") - mapped
    return int(seen.sum()), resident, mapped


if __name__ == "__main__":
    compiled, runs = sys.argv[1:]
    print(*measure_growth(open_model(Path(compiled)), int(runs)))
