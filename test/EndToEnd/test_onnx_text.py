"""The steps of text pipelines: lookups, tokens, hashes and n-grams."""

import functools
import json

import numpy as np
import pytest
from bundles import check_bundles, run_bundles
from harness import Graph, floats, integers, save_model, tool

TEXTS = [
    "The cat, the HAT.  x_1 a",
    "",
    "naïve Über 東京!😀 ab",
    "aaab a.b\nline two\n",
    " ,. ",
    "x",
]


def strings(*values):
    return np.array(values, object)


def test_encoders(tmp_path):
    g = Graph()
    result = functools.partial(g.result, domain="ai.onnx.ml")
    words, numbers = g.input("words", ["n", 2], object), g.input("at", [5], np.int64)
    # Keys that are prefixes of others, the empty one, and one that comes twice.
    keys, values = ["ab", "", "abc", "é", "ab"], [4, 0, -2, 2**40, 1]
    defaults = {"default_int64": 8, "default_string": "none"}
    for x in words, numbers:
        result("CategoryMapper", x, cats_strings=keys, cats_int64s=values, **defaults)
        result("LabelEncoder", x, classes_strings=keys[:4], **defaults)
    result("OneHotEncoder", words, cats_strings=keys)
    result("OneHotEncoder", numbers, cats_int64s=[2, 0, 2])
    at = np.int64([0, 2, -2, 2**40, 7])
    runs = [strings(["ab", "a"], ["abcd", ""], ["é", "abc"]), strings(["", ""])]
    check_bundles(tmp_path, g, *({"words": run, "at": at} for run in runs))


def test_unknown_word(tmp_path):
    g = Graph()
    x = g.input("x", ["n"], object)
    g.result("OneHotEncoder", x, domain="ai.onnx.ml", cats_strings=["a", "b"], zeros=0)
    compiled = check_bundles(tmp_path, g, {"x": strings("b", "a")})
    errors = run_bundles(compiled, {"x": strings("b", "c")}, status=1)
    assert "none of the categories" in errors


def test_keys_that_are_floats(check):
    g = Graph()
    g.versions["ai.onnx.ml"] = 4
    x = g.feed(np.float32([0.0, -0.0, -np.nan, np.inf, 1.5, -1.5]))
    keys = {"keys_floats": [-0.0, np.nan, np.inf, 1.5], "values_int64s": [1, 2, 3, 4]}
    g.result("LabelEncoder", x, domain="ai.onnx.ml", **keys)
    check(g, expected=[np.int64([1, 1, 2, 3, 4, -1])])


def test_a_large_vocabulary(tmp_path):
    """A table of items times keys would take 100 GB, and keys of one width 10 GB."""
    count = 100_000
    words = [f"w{number * 7}" for number in range(count - 1)] + ["long" * 25_000]
    g = Graph()
    g.versions["ai.onnx.ml"] = 4
    x = g.input("x", ["n"], object)
    numbers = [number * 4096 for number in range(count)]
    encode = functools.partial(g.result, "LabelEncoder", domain="ai.onnx.ml")
    found = encode(x, keys_strings=words, values_int64s=numbers)
    encode(found, keys_int64s=numbers[::2], values_int64s=numbers[1::2])
    items = strings(*(f"w{number}" for number in integers(0, 8 * count, count)))
    compiled = check_bundles(tmp_path, g, {"x": items})
    assert compiled.stat().st_size < 10_000_000
    report = json.loads(tool("tenon", "inspect", "--json", compiled).stdout)
    assert report["ops"]["ml.lookup"] == 2


@pytest.mark.parametrize(
    "options",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b|a|a\.b", "mark": 1},
        {"tokenexp": r"\pL*", "mincharnum": 3, "pad_value": "a long padding"},
        {"tokenexp": r"(?m)^.|.$|a+?b?", "pad_value": ""},
        {"tokenexp": "."},
        {"separators": [""], "mark": 1},
        {"separators": [" ", "[.,]+", "^a", "t$"]},
        {"separators": [r"\s+", "ï|京"], "mincharnum": 2, "mark": 1},
    ],
)
def test_tokenizer(tmp_path, options):
    g = Graph()
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    x = g.input("x", ["n", "c"], object)
    g.result("Tokenizer", x, domain="com.microsoft", **defaults | options)
    runs = [strings(*TEXTS).reshape(3, 2), strings([""]), strings([" "])]
    check_bundles(tmp_path, g, *({"x": run} for run in runs))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "it needs 'separators' or 'tokenexp'"),
        ({"tokenexp": "a", "mincharnum": 0}, "'mincharnum' must be at least 1"),
        ({"tokenexp": r"(?u)\w+"}, "no flag or group 'u'"),
        ({"tokenexp": r"(?<=a)b"}, "no lookbehind"),
        ({"separators": [" ", r"(a)\1"]}, r"the escape \1 is not supported"),
        ({"tokenexp": r"\p{Greek}"}, "only a general category"),
    ],
)
def test_invalid_tokenizers(tmp_path, options, message):
    g = Graph()
    defaults = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    x = g.input("x", ["n"], object)
    g.result("Tokenizer", x, domain="com.microsoft", **defaults | options)
    assert message in tool("tenon-translate", save_model(g, tmp_path), status=1).stderr


def test_murmur_hash(tmp_path):
    g = Graph()
    feeds = {"text": strings(*TEXTS, "ab", "abc", "abcd")}
    for dtype in np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64:
        feeds[dtype.__name__] = np.int64([[0, 1], [256, -5]]).astype(dtype)
    for name, value in feeds.items():
        x = g.input(name, value.shape, value.dtype)
        g.result("MurmurHash3", x, domain="com.microsoft")
        g.result("MurmurHash3", x, domain="com.microsoft", seed=-42, positive=0)
    check_bundles(tmp_path, g, feeds)


def test_bag_of_words(tmp_path):
    g = Graph()
    x = g.input("x", ["n"], object)
    lower = g.node("StringNormalizer", x, case_change_action="LOWER", locale="C.UTF-8")
    split = {"tokenexp": r"\pL+", "mark": 0, "mincharnum": 1, "pad_value": "#"}
    tokens = g.node("Tokenizer", lower, domain="com.microsoft", **split)
    pool = ["the", "über", "a", "the", "cat", "the", "hat", "a", "b"]
    for items, mode in (tokens, "TFIDF"), (x, "TF"):
        g.result(
            "TfIdfVectorizer",
            items,
            mode=mode,
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=1,
            pool_strings=pool,
            ngram_counts=[0, 3],
            ngram_indexes=[5, 0, 2, 1, 4, 3],
            weights=floats(6).tolist(),
        )
    runs = [strings(*TEXTS), strings("the", "a", "cat"), strings("")]
    check_bundles(tmp_path, g, *({"x": run} for run in runs))
