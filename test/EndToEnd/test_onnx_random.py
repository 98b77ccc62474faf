"""ONNX's random ops. The bounds leave a right generator six standard deviations."""

import math

import numpy as np
import op_coverage
import pytest
from harness import (
    LEVELS,
    Graph,
    assert_run_fails,
    compile_model,
    floats,
    run_model,
    save_model,
)

COUNT = 40_000
SLACK = 6 / math.sqrt(COUNT)


def assert_share(events, chance):
    assert abs(events.mean() - chance) <= SLACK * math.sqrt(chance * (1 - chance))
    op_coverage.note_comparison()


@pytest.mark.parametrize("level", LEVELS)
def test_distributions(tmp_path, level):
    g = Graph()
    x = g.input("x", ["n"])
    g.result("RandomUniform", shape=[COUNT], low=-1.0, high=3.0)
    g.result("RandomUniformLike", x, dtype=11)
    g.result("RandomNormal", shape=[2, COUNT // 2], dtype=11)
    g.result("RandomNormalLike", x, mean=5.0, scale=2.0)
    g.result("Bernoulli", x, dtype=9)
    logits = np.float32([[100, -np.inf, 100 + np.log(3)], [0, 0, -np.inf]])
    g.result("Multinomial", g.feed(logits), sample_size=COUNT)
    g.result("Dropout", x, 0.2, True, outputs=2)
    compiled = compile_model(save_model(g, tmp_path), *LEVELS[level])
    feeds = g.feeds | {"x": np.full(COUNT, 0.25, np.float32)}
    wide, unit, normal, moved, coins, picks, dropped, mask = run_model(compiled, feeds)

    dtypes = [value.dtype.name for value in [wide, unit, normal, moved, coins, picks]]
    assert dtypes == ["float32", "float64", "float64", "float32", "bool", "int32"]
    assert wide.min() >= -1 and wide.max() <= 3 and unit.min() >= 0 and unit.max() < 1
    for chance in [0.01, 0.3, 0.9]:
        assert_share(wide < 4 * chance - 1, chance)
        assert_share(unit < chance, chance)
    for bound in [-2, 0, 0.7]:
        chance = (1 + math.erf(bound / math.sqrt(2))) / 2
        assert_share(normal < bound, chance)
        assert_share(moved < 5 + 2 * bound, chance)
    # Neither two nodes nor two neighbours go together.
    assert_share((wide < 1) == (unit < 0.5), 0.5)
    assert_share((unit[1:] < 0.5) == (unit[:-1] < 0.5), 0.5)
    assert_share(coins, 0.25)
    for row, chances in zip(picks, [[0.25, 0, 0.75], [0.5, 0.5, 0]], strict=True):
        for index, chance in enumerate(chances):
            assert_share(row == index, chance)
    assert_share(mask, 0.8)
    np.testing.assert_allclose(dropped, mask * 0.25 / 0.8, 1e-6)


def test_seeds(tmp_path):
    g = Graph()
    for seed in [{}, {}, {"seed": 1.0}, {"seed": 1.5}]:
        g.result("RandomUniform", shape=[50], **seed)
    path = save_model(g, tmp_path)
    plain, tuned = (compile_model(path, *v, name=k) for k, v in LEVELS.items())
    runs = [run_model(file, {}) for file in [plain, tuned, tuned]]
    unseeded = {values.tobytes() for run in runs for values in run[:2]}
    assert len(unseeded) == 6
    for run in runs:
        np.testing.assert_array_equal(run[2:], runs[0][2:])
    assert not np.array_equal(*runs[0][2:])


def test_dropout_switched_at_run_time(check):
    g = Graph()
    x = g.feed(floats(5, 3))
    ratio, training = g.input("ratio", []), g.input("training", [], bool)
    g.result("Dropout", x, ratio, training, outputs=2, seed=3)
    cases = [(0.9, False), (0, True), (1, True)]
    *good, bad = (
        {"ratio": np.array(r, "f"), "training": np.array(t)} for r, t in cases
    )
    assert_run_fails(check(g, *good)["tuned"], g.feeds | bad, "Dropout", "below 1")
