"""Tensors of strings."""

import numpy as np
import onnx
import pytest
from bundles import check_bundles, run_bundles
from harness import Graph


def strings(*values):
    return np.array(values, object)


def test_moving_and_comparing(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 21]>
    g (string[n, 2] a, string[m] b, int64[3] at, bool p)
    => (string[?] picked, bool[n, 2] same, string[2, n] marked, int64[2] shape,
        string[?, ?, ?] joined, string[?] chosen)
    <string[2] keys = {"naïve", ""}, int64[1] flat = {-1}, int64[3] deep = {-1, 1, 1}> {
      list = Reshape(a, flat)
      all = Concat<axis = 0>(list, b, keys)
      picked = Gather(all, at)
      same = Equal(a, keys)
      mark = Constant<value_string = "a longer mark">()
      masked = Where(same, mark, a)
      marked = Transpose(masked)
      shape = Shape(a)
      column = Reshape(b, deep)
      joined = StringConcat(a, column)
      chosen = If(p) <
        then_branch = yes () => (string[?] u) { u = Identity(b) },
        else_branch = no () => (string[?] v) { v = Constant<value_strings = ["x"]>() }>
    }"""
    runs = [
        {"a": a, "b": b, "at": np.array([0, -2, 2]), "p": np.array(p)}
        for a, b, p in [
            (
                strings(["naïve", "x"], ["naï", ""]),
                strings("日本語です", "", "c"),
                True,
            ),
            (strings(["", ""]), strings(""), False),
        ]
    ]
    compiled = check_bundles(tmp_path, text, *runs)
    zero = runs[0] | {"b": strings("a\0b")}
    assert "a zero byte is not supported" in run_bundles(compiled, zero, status=1)


def test_split(tmp_path):
    """Python's `split` is the standard's reference. ONNX Runtime splits at no white
    space but the blank, and finds no token in an empty string."""
    texts = ["a--b---c", "--", "", "  one two\tthree  ", "é-ü é", "-"]
    g, expected = Graph(), []
    x = g.input("x", [2, "n"], object)
    for delimiter, limit in [
        ("", -1),
        ("", 1),
        ("", 0),
        ("-", -1),
        ("--", -1),
        ("-", 2),
    ]:
        options = {"maxsplit": limit} if limit >= 0 else {}
        g.result("StringSplit", x, outputs=2, delimiter=delimiter, **options)
        rows = [
            (text if delimiter else text.strip()).split(delimiter or None, limit)
            for text in texts
        ]
        most = max(map(len, rows))
        padded = strings(*(row + [""] * (most - len(row)) for row in rows))
        counts = np.array([len(row) for row in rows])
        expected += [padded.reshape(2, 3, most), counts.reshape(2, 3)]
    check_bundles(tmp_path, g, {"x": strings(*texts).reshape(2, 3)}, expected=expected)


def test_normalizer(tmp_path):
    g = Graph()
    x = g.input("x", [1, "n"], object)
    words = ["the", "A"]
    for options in [
        {"stopwords": words, "case_change_action": "UPPER"},
        {"stopwords": words, "is_case_sensitive": 1, "case_change_action": "LOWER"},
        {"stopwords": words, "is_case_sensitive": 1},
    ]:
        g.result("StringNormalizer", x, locale="C", **options)
    runs = [
        {"x": strings(["The", "a", "Z@[`{z", "the", "them"])},
        {"x": strings(["A"])},
    ]
    check_bundles(tmp_path, g, *runs)


def test_case_beyond_ascii(tmp_path):
    g = Graph()
    x = g.input("x", ["n"], object)
    for locale in "C", "C.UTF-8":
        for action in "LOWER", "UPPER":
            g.result("StringNormalizer", x, locale=locale, case_change_action=action)
    g.result("StringNormalizer", x, locale="C.UTF-8", stopwords=["éCOLE"])
    # Some of these change their length in bytes, and some have no simple mapping.
    texts = strings(
        "ÉCOLE", "Straße", "ȺȾȺȾȺȾȺȾ", "ⱥıſİ", "ǅ ᾀ ŉ", "ΟΔΟΣ Да", "𐐀𐐨 東😀"
    )
    check_bundles(tmp_path, g, {"x": texts})


def test_turkish_case(tmp_path):
    g = Graph()
    x = g.input("x", ["n"], object)
    for action in "LOWER", "UPPER":
        g.result("StringNormalizer", x, locale="tr_TR", case_change_action=action)
    expected = [strings("ıııı", "iiii"), strings("IIII", "İİİİ")]
    check_bundles(tmp_path, g, {"x": strings("IIII", "iiii")}, expected=expected)


def test_picking_scattering_and_sorting(tmp_path):
    g = Graph()
    x, new = g.input("x", ["n", 3], object), g.input("new", [1, 3], object)
    g.result("ArrayFeatureExtractor", x, [2, 0], domain="ai.onnx.ml")
    g.result("ScatterElements", x, [[1, 0, 1]], new)
    g.result("ScatterND", x, [[1]], new)
    g.result("ReverseSequence", x, [2, 1, 2])
    g.result("OneHot", [1, 0], 3, g.node("Gather", g.node("Squeeze", new), [0, 2]))
    g.result("Unique", x, outputs=4)
    g.result("Unique", x, outputs=4, sorted=0)
    g.result("Unique", x, outputs=4, axis=0)
    rows = [["b", "é", "ab"], ["a", "b", "z"], ["b", "é", "ab"]]
    new = strings(["longer", "", "n"])
    runs = [strings(*rows), strings(["", "a", ""], ["c", "", "a"])]
    check_bundles(tmp_path, g, *({"x": run, "new": new} for run in runs))


@pytest.mark.parametrize(
    "values",
    [
        {"values_int64s": [4, 5, 6], "default_int64": 9},
        {"values_floats": [0.5, 1.5, 2.5]},
        {"values_strings": ["x", "", "zzz"], "default_string": "none"},
    ],
)
def test_label_encoder(tmp_path, values):
    g = Graph()
    x = g.input("x", ["n"], object)
    keys = ["a", "ab", ""]
    g.result("LabelEncoder", x, domain="ai.onnx.ml", keys_strings=keys, **values)
    numbers = g.node("Slice", [0, 2, 5], [0], g.node("Shape", x))
    g.result(
        "LabelEncoder", numbers, domain="ai.onnx.ml", keys_int64s=[2, 0, 1], **values
    )
    model = g.model()
    model.opset_import[1].CopyFrom(onnx.helper.make_opsetid("ai.onnx.ml", 4))
    check_bundles(tmp_path, model, {"x": strings("ab", "abc", "", "a")})


def test_labels_of_a_classifier(tmp_path):
    g = Graph()
    weights = {"coefficients": [1.0, 0, 0, 1, -1, -1], "intercepts": [0.0, 0, 0]}
    labels = {"classlabels_strings": ["east", "north", "elsewhere"]}
    x = g.input("x", ["n", 2])
    g.result("LinearClassifier", x, outputs=2, domain="ai.onnx.ml", **weights, **labels)
    check_bundles(tmp_path, g, {"x": np.float32([[0, 2], [-1, -1], [3, 1]])})


def test_regex(tmp_path):
    g = Graph()
    x = g.input("x", ["n"], object)
    for pattern in [
        r"",
        r"(ab|a)*?b{2,3}",
        r"(?:\w+\b\W*)+\.",
        r"^[^a-c\d]{2}.$|a\Bb{,|[]é-ü\-]+",
        r"(a*)*(\s|$)(😀{1,})?",
        r"(?i)A[^A]+|(?-i:X)y.|Ö\W+",
        r"(?s:xy.)|(?P<name>\x61{2})|\141\x{62}+",
        r"(?m)xy$\n^|[[:alpha:][:punct:]]{4}|[[:^ascii:]]\.",
        r"\p{Lo}+|\p{Ll}\PL+|[\p{^L}a]{5}",
        r"\Qab{,\E|\Qab\E{2}",
    ]:
        g.result("RegexFullMatch", x, pattern=pattern)
    texts = ["", "abb", "ababbbb", "abbbbb", "one, two.", "é.", "日本語", "xy\n", "xy1"]
    texts += ["ab{,", "ö]-", "ý", "aa 😀😀", "aa😀", "aa"]
    check_bundles(tmp_path, g, {"x": strings(*texts)})
