"""Support vector machines, and CDist."""

import functools

import numpy as np
import pytest
from bundles import check_bundles
from harness import Graph, assert_run_fails, floats, save_model, tool

KERNELS = [
    ("LINEAR", 0),
    ("RBF", 0),
    ("SIGMOID", 0),
    ("POLY", 2),
    ("POLY", 3),
    ("POLY", 5),
]


def start():
    g = Graph()
    x = g.input("x", ["n", "f"])
    return g, lambda op, **options: g.result(op, x, domain="ai.onnx.ml", **options)


def machine(vectors, rows, pairs, kernel="RBF", degree=0):
    return {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, float(degree)],
        "support_vectors": floats(vectors * 4).tolist(),
        "coefficients": floats(rows * vectors).tolist(),
        "rho": floats(pairs).tolist(),
    }


def classifier(counts, *kernel, probabilities=False):
    pairs = len(counts) * (len(counts) - 1) // 2
    options = machine(sum(counts), len(counts) - 1, pairs, *kernel)
    if probabilities:
        options |= {"prob_a": floats(pairs).tolist(), "prob_b": floats(pairs).tolist()}
    labels = [7, 3, 5, -1, 9][: len(counts)]
    return options | {"vectors_per_class": counts, "classlabels_ints": labels}


def test_regressors(check):
    g, result = start()
    for kernel in KERNELS:
        result("SVMRegressor", n_supports=11, **machine(11, 1, 1, *kernel))
    result("SVMRegressor", n_supports=3, one_class=1, **machine(3, 1, 1, "LINEAR"))
    result("SVMRegressor", **machine(4, 1, 1))
    files = check(g, {"x": floats(20, 4)}, {"x": floats(1, 4)}, atol=1e-4)
    for compiled in files.values():
        assert_run_fails(compiled, {"x": floats(2, 3)}, "SVMRegressor", "3")


def test_classifiers(check):
    g, result = start()
    classify = functools.partial(result, "SVMClassifier", outputs=2)
    classify(**classifier([3, 2]))
    classify(**classifier([3, 2, 5], "POLY", 3), post_transform="SOFTMAX")
    classify(**classifier([1, 4, 0, 2, 3], "LINEAR"))
    classify(**classifier([3, 2], probabilities=True))
    classify(**classifier([2, 4, 1, 3], "LINEAR", probabilities=True))
    # With no support vectors, the coefficients weigh the features.
    classify(**machine(4, 3, 1), classlabels_ints=[4, 2, 9])
    check(g, {"x": floats(50, 4)}, {"x": floats(1, 4)})


def test_labels_that_are_strings(tmp_path):
    g, result = start()
    options = classifier([2, 3, 2], "LINEAR")
    del options["classlabels_ints"]
    result("SVMClassifier", outputs=2, classlabels_strings=["a", "", "ccc"], **options)
    check_bundles(tmp_path, g, {"x": floats(20, 4)})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vectors_per_class": [2, 5]}, "must have a count for each label"),
        ({"vectors_per_class": [8, -3, 2]}, "must have a count for each label"),
        ({"vectors_per_class": [2, 2, 2]}, "do not make 6 rows"),
        ({"rho": [1.0]}, "'rho' needs 3 values, but has 1"),
        ({"coefficients": [1.0]}, "'coefficients' needs 14 values, but has 1"),
        ({"prob_a": [1.0] * 3, "prob_b": [1.0]}, "'prob_b' needs 3 values"),
        ({"kernel_type": "CUBIC"}, "there is no kernel type 'CUBIC'"),
    ],
)
def test_invalid_machines(tmp_path, changes, message):
    g, result = start()
    result("SVMClassifier", outputs=2, **classifier([2, 3, 2]) | changes)
    assert message in tool("tenon-translate", save_model(g, tmp_path), status=1).stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances(check, dtype):
    g = Graph()
    a, b = g.input("a", ["n", "f"], dtype), g.input("b", ["m", "f"], dtype)
    for metric in "euclidean", "sqeuclidean":
        g.result("CDist", a, b, domain="com.microsoft", metric=metric)
    sizes = [(3, 19, 5), (1, 1, 1500)]
    draw = functools.partial(floats, dtype=dtype)
    check(g, *({"a": draw(n, f), "b": draw(m, f)} for n, m, f in sizes))


def test_distances_of_close_points_far_from_zero(check):
    g = Graph()
    a = np.float32([[1e6, 3], [np.inf, 0]])
    b = np.float32([[1e6, 3], [1e6 + 3, 7]])
    g.result("CDist", g.feed(a), b, domain="com.microsoft", metric="euclidean")
    check(g, expected=[np.float32([[0, 5], [np.inf, np.inf]])])
