"""The domain ai.onnx.ml, TfIdfVectorizer and the optimisers."""

import collections
import functools

import numpy as np
import pytest
from harness import Graph, floats, integers, run_arguments, save_model, tool
from onnx.numpy_helper import from_array
from onnx.reference import ReferenceEvaluator

MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def start(version=3):
    g = Graph()
    g.versions["ai.onnx.ml"] = version
    return g, functools.partial(g.result, domain="ai.onnx.ml")


def samples(count):
    """Whole numbers, which often equal a threshold, and some NaNs."""
    x = integers(-2, 3, count, 4).astype(np.float32)
    return np.where(floats(count, 4) > 1, np.nan, x)


def grow(votes, columns, weigh=floats):
    """The attributes of five lopsided trees, whose leaves vote for `columns`."""
    lists = collections.defaultdict(list)

    def add(prefix, **fields):
        for name, value in fields.items():
            lists[f"{prefix}_{name}"].append(value)

    for tree in range(5):
        count = 1
        for node in range(100):
            if node == count:
                break
            is_leaf = count > 6 * tree or (node + 1 < count and floats() > 0.5)
            add(
                "nodes",
                treeids=tree,
                nodeids=node,
                modes="LEAF" if is_leaf else MODES[(tree + node) % 6],
                featureids=int(integers(0, 4)),
                values=float(integers(-1, 2)),
                truenodeids=0 if is_leaf else count,
                falsenodeids=0 if is_leaf else count + 1,
                missing_value_tracks_true=int(integers(0, 2)),
            )
            count += 0 if is_leaf else 2
            for column in columns if is_leaf else []:
                weight = float(weigh())
                add(votes, treeids=tree, nodeids=node, ids=column, weights=weight)
    return dict(lists)


def test_tree_regressors_and_classifiers(check):
    g, result = start()
    x = g.input("x", ["n", 4])
    for function in "SUM", "AVERAGE", "MIN", "MAX":
        options = {"aggregate_function": function, "n_targets": 3}
        regressor = functools.partial(result, "TreeEnsembleRegressor", x, **options)
        regressor(**grow("target", [0, 1, 2]), base_values=[1.0, 2.0, 3.0])
        # ONNX Runtime would drop the base value of a target with no vote.
        regressor(**grow("target", [0, 2]))
    classifier = functools.partial(result, "TreeEnsembleClassifier", x, outputs=2)
    three, two = {"classlabels_int64s": [7, 3, 5]}, {"classlabels_int64s": [4, 9]}
    classifier(**grow("class", [0, 1, 2]), **three, post_transform="SOFTMAX")
    # As boosted trees are converted.
    classifier(
        **grow("class", [0]), **two, post_transform="LOGISTIC", base_values=[0.3]
    )
    check(g, {"x": samples(60)}, {"x": samples(1)})


def test_a_forest_that_votes_with_probabilities(check):
    # ONNX Runtime 1.26 takes the score for a margin, so the second label always wins.
    g, result = start()
    trees = grow("class", [0], lambda: abs(floats()) / 8)
    x = g.feed(np.nan_to_num(samples(60)))
    result("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[4, 9], **trees)
    labels, scores = ReferenceEvaluator(g.model()).run(None, g.feeds)
    assert set(labels) == {4, 9}
    check(g, expected=[labels, scores])


def ensemble(**changes):
    """Two trees: a test of membership above a comparison, and a lone leaf."""
    return {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_modes": from_array(np.uint8([6, 1, 0])),
        "nodes_featureids": [0, 3, 0],
        "nodes_splits": from_array(np.float64([0, 0.1, 0])),
        "membership_values": from_array(np.float64([2, -2, 1, np.nan])),
        "nodes_truenodeids": [1, 1, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [0, 2, 3],
        "nodes_falseleafs": [1, 1, 1],
        "nodes_missing_value_tracks_true": [1, 0, 0],
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": from_array(np.float64([1, 20, 300, 4000])),
    } | changes


def test_tree_ensemble(check):
    g, result = start(5)
    result("TreeEnsemble", g.input("x", ["n", "f"], np.float64), **ensemble())
    x = samples(40).astype(np.float64)
    is_member = np.isin(x[:, 0], [2, -2, 1]) | np.isnan(x[:, 0])
    leaves = np.float64([[1, 4000], [0, 4020], [300, 4000]])
    expected = leaves[np.where(is_member, np.where(x[:, 3] < 0.1, 1, 2), 0)]
    files = check(g, {"x": x}, expected=[expected])
    arguments = run_arguments(files["tuned"], {"x": x[:, :3]})
    assert "read features 0 to 3" in tool("tenon-run", *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 1, 3]}, "a tree has a cycle"),
        ({"nodes_falsenodeids": [0, 4, 3]}, "there is no leaf 4"),
        ({"tree_roots": [-1]}, "there is no node -1"),
        ({"nodes_featureids": [0, 4, 0]}, "read features 0 to 4"),
        ({"nodes_trueleafs": [0]}, "'nodes_*' must have one length"),
        ({"leaf_targetids": [0, 1, 2, 1]}, "votes for target 2 of 2"),
        ({"n_targets": 2**40}, "targets are not supported"),
        ({"post_transform": 5}, "'post_transform' is out of range"),
    ],
)
def test_invalid_trees(tmp_path, changes, message):
    g, result = start(5)
    result("TreeEnsemble", g.input("x", ["n", 4], np.float64), **ensemble(**changes))
    assert message in tool("tenon-translate", save_model(g, tmp_path), status=1).stderr


def test_linear_models(check):
    g, result = start()
    x = g.input("x", ["n", 4])
    model = {"coefficients": floats(12).tolist(), "intercepts": floats(3).tolist()}
    result("LinearRegressor", x, targets=3, **model)
    result("LinearRegressor", x, coefficients=floats(4).tolist())
    for transform in "NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO":
        options = {"classlabels_ints": [7, 3, 5], "post_transform": transform}
        result("LinearClassifier", x, outputs=2, **model, **options)
    check(g, {"x": floats(9, 4)})


def test_probit(check):
    g, result = start()
    x = g.feed(np.float32([[0.001], [0.2], [0.5], [0.6], [0.99]]))
    result("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")
    check(g)


def test_a_classifier_that_knows_one_label(check):
    g, result = start()
    x = g.feed(np.nan_to_num(samples(5)))
    trees = grow("class", [0], lambda: 0.2)
    result("TreeEnsembleClassifier", x, outputs=2, classlabels_int64s=[4], **trees)
    check(g, expected=[np.int64([4] * 5), np.ones((5, 1), np.float32)])


def test_one_score_for_two_labels(check):
    g, result = start()
    model = {"coefficients": [1.0, -1.0], "intercepts": [0.5], "outputs": 2}
    x = g.feed(np.float32([[1, 3], [2, 1]]))
    result("LinearClassifier", x, classlabels_ints=[4, 9], **model)
    check(g, expected=[np.int64([4, 9]), np.float32([[1.5, -1.5], [-1.5, 1.5]])])


def test_features(check):
    g, result = start(4)
    x, whole = g.input("x", ["n", 4]), g.input("whole", ["n", 4], np.int64)
    holes = g.input("holes", ["n", 4])
    for value in x, whole:
        result("Scaler", value, offset=floats(4).tolist(), scale=floats(4).tolist())
        result("Scaler", value, offset=[1.0], scale=[3.0])
        for norm in "MAX", "L1", "L2":
            result("Normalizer", value, norm=norm)
        result("ArrayFeatureExtractor", value, [[3, 0, 3]])
    result("ArrayFeatureExtractor", g.feed(floats(5)), [4, 1])
    result("FeatureVectorizer", x, holes, x, inputdimensions=[4, 2, 6])
    result("FeatureVectorizer", g.feed(integers(0, 9, 3)), inputdimensions=[3])
    result("Binarizer", x, threshold=0.25)
    fill = floats(4).tolist()
    result("Imputer", holes, imputed_value_floats=fill, replaced_value_float=np.nan)
    result("Imputer", whole, imputed_value_int64s=[2**60 + 1], replaced_value_int64=1)
    result("OneHotEncoder", whole, cats_int64s=[2, -1, 0])
    encoder = functools.partial(result, "LabelEncoder")
    encoder(whole, keys_int64s=[2, -2, 0, 7, 1], values_floats=floats(5).tolist())
    encoder(holes, keys_floats=[1.0, np.nan], values_int64s=[5, 6], default_int64=9)
    keys, values, default = np.int64([1, 2]), np.float64([0.1, 0.2]), np.float64([7])
    encoder(
        whole,
        keys_tensor=from_array(keys),
        values_tensor=from_array(values),
        default_tensor=from_array(default),
    )
    feeds = {"x": floats(9, 4), "whole": integers(-2, 3, 9, 4), "holes": samples(9)}
    feeds["x"][0] = 0
    check(g, feeds)


def test_unknown_category(check):
    g, result = start()
    result("OneHotEncoder", g.input("x", ["n"]), cats_int64s=[1, 2], zeros=0)
    files = check(g, {"x": np.float32([2, 1])})
    arguments = run_arguments(files["tuned"], {"x": np.float32([2, 3])})
    assert "none of the categories" in tool("tenon-run", *arguments, status=1).stderr


def test_ngrams(check):
    g = Graph()
    x = g.input("x", ["n", "length"], np.int32)
    pool = {"pool_int64s": [2, 0, 0, 1, 1, 1, 2, 0, 0, 1, 2], "ngram_counts": [0, 2, 8]}
    for mode, shortest, longest, skip, columns in [
        ("TF", 1, 3, 2, [6, 1, 0, 3, 2, 4]),
        ("IDF", 2, 2, 0, range(6)),
        ("TFIDF", 2, 3, 40, range(6)),
    ]:
        g.result(
            "TfIdfVectorizer",
            x,
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=longest,
            max_skip_count=skip,
            ngram_indexes=columns,
            weights=floats(6).tolist(),
            **pool,
        )
    check(g, *({"x": integers(0, 4, 3, n, dtype=np.int32)} for n in (20, 2)))


@pytest.mark.parametrize("count", [0, 3])
def test_optimizers(check, count):
    g = Graph()
    rate, count = g.feed(np.float32(0.1)), g.feed(count)
    x, gradient, state = (g.feed(abs(floats(3))) for _ in range(3))
    options = {"domain": "ai.onnx.preview.training", "norm_coefficient": 0.01}
    step = rate, count, x, gradient, state
    g.result("Adagrad", *step, outputs=2, decay_factor=0.2, **options)
    g.result("Adam", *step, x, outputs=3, norm_coefficient_post=0.1, **options)
    for mode in "standard", "nesterov":
        g.result(
            "Momentum", *step, outputs=2, mode=mode, alpha=0.9, beta=0.5, **options
        )
    expected = ReferenceEvaluator(g.model()).run(None, g.feeds)
    check(g, expected=[np.float32(value) for value in expected])
