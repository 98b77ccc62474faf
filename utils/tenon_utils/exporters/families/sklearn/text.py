"""Pipelines on documents, and on tables with columns of text."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from skl2onnx import to_onnx
from skl2onnx.common import data_types
from sklearn import ensemble, impute, linear_model, naive_bayes, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from tenon_utils.exporters.families.sklearn import data
from tenon_utils.exporters.model import Exported, Exporter

WORDS = (
    "The the a of cat Dog runs fast, slowly. 42 it's Über naïve 東京 x_1 ok!".split()
)
# ONNX Runtime's default locale is not installed everywhere.
LOCALE = {"locale": "C.UTF-8"}


def make_table() -> Any:
    random, x = np.random.default_rng(2), data.make_features(has_holes=True)
    rows = len(x)
    table = pandas.DataFrame(
        {
            "age": x[:, 0],
            "fare": x[:, 1],
            "deck": random.integers(-1, 3, rows),
            "port": random.choice(["Cork", "São Paulo", "Oslo", ""], rows),
            "size": random.choice(["S", "M", "XL"], rows),
            "note": [" ".join(random.choice(WORDS, random.integers(0, 12))) for _ in x],
        }
    )
    table.loc[rows - 1, ["port", "note"]] = "Unseen", "Some NEW words, the cat"
    return table


def export_table(pipeline: Any, target: str, options: Any, folder: Path) -> Exported:
    np.random.seed(0)  # noqa: NPY002
    table = make_table()
    pipeline.fit(table[: data.TRAINING_ROWS], data.make_targets()[target])
    model = to_onnx(pipeline, table[:1], options=options)
    feeds = [
        {put.name: table[[put.name]][rows].to_numpy() for put in model.graph.input}
        for rows in data.BATCHES
    ]
    return data.save(model, folder, feeds)


def table(*parts: Any, then: Any, target: str, options: Any = None) -> Exporter:
    pipeline = make_pipeline(make_column_transformer(*parts), then)
    return partial(export_table, pipeline, target, options)


def export_documents(steps: list[Any], options: Any, folder: Path) -> Exported:
    notes = make_table()["note"].to_numpy(object)
    pipeline = make_pipeline(*steps)
    pipeline.fit(notes[: data.TRAINING_ROWS], data.make_targets()["names"])
    model = to_onnx(
        pipeline,
        initial_types=[("text", data_types.StringTensorType([None, 1]))],
        options={id(steps[0]): LOCALE | options},
    )
    return data.save_with_rows(model, folder, notes[:, None])


def documents(*steps: Any, **options: Any) -> Exporter:
    return partial(export_documents, list(steps), options)


def export_hasher(folder: Path) -> Exported:
    words = make_table()[["port", "size"]].to_numpy(object)
    hasher = FeatureHasher(16, input_type="string", dtype=np.float32).fit(words)
    types = [("words", data_types.StringTensorType([None, 2]))]
    return data.save_with_rows(to_onnx(hasher, initial_types=types), folder, words)


def export_dictionaries(folder: Path) -> Exported:
    rows = [{"a": 1.0, "bé": 2.0}, {"c": 3.0, "a": -1.0}, {"c": 0.5}]
    pipeline = make_pipeline(DictVectorizer(), linear_model.Ridge())
    pipeline.fit(rows, [1.0, 2.0, 4.0])
    kind = data_types.DictionaryType(
        data_types.StringTensorType([1]), data_types.FloatTensorType([1])
    )
    model = to_onnx(pipeline, initial_types=[("row", kind)])
    return data.save(model, folder, [{"row": rows[0]}, {"row": {"c": 2.0, "z": 1.0}}])


def export_labels(folder: Path) -> Exported:
    sizes = make_table()["size"].to_numpy(object)
    encoder = preprocessing.LabelEncoder().fit(sizes)
    types = [("size", data_types.StringTensorType([None]))]
    return data.save_with_rows(to_onnx(encoder, initial_types=types), folder, sizes)


NUMBERS = (
    make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()),
    ["age", "fare"],
)
ONE_HOT = preprocessing.OneHotEncoder(handle_unknown="ignore")

MODELS: dict[str, Exporter] = {
    "text/counts": documents(CountVectorizer(), naive_bayes.MultinomialNB()),
    "text/tf-idf": documents(
        TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()
    ),
    "text/stop-words": documents(
        TfidfVectorizer(stop_words="english", sublinear_tf=True),
        linear_model.SGDClassifier(),
    ),
    "text/characters": documents(CountVectorizer(analyzer="char", ngram_range=(1, 2))),
    "text/separators": documents(
        CountVectorizer(binary=True), separators=[" ", "[.]", ",", "!"]
    ),
    "text/pattern": documents(
        CountVectorizer(lowercase=False), tokenexp=r"[\p{L}\d_]{2,}"
    ),
    "text/hasher": export_hasher,
    "text/dictionaries": export_dictionaries,
    "text/labels": export_labels,
    "table/one-hot": table(
        NUMBERS,
        (ONE_HOT, ["port", "size", "deck"]),
        then=linear_model.LogisticRegression(),
        target="binary",
    ),
    "table/missing-text": table(
        NUMBERS,
        (
            make_pipeline(
                impute.SimpleImputer(missing_values="", strategy="constant"), ONE_HOT
            ),
            ["port", "size"],
        ),
        then=ensemble.RandomForestClassifier(10),
        target="names",
    ),
    "table/ordinal": table(
        NUMBERS,
        (
            preprocessing.OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1
            ),
            ["port", "size"],
        ),
        then=ensemble.GradientBoostingRegressor(),
        target="value",
    ),
    "table/target-encoder": table(
        (preprocessing.TargetEncoder(), ["port", "size"]),
        then=linear_model.Ridge(),
        target="value",
    ),
    "table/documents": table(
        NUMBERS,
        (ONE_HOT, ["port"]),
        (TfidfVectorizer(), "note"),
        then=svm.SVC(probability=True),
        target="names",
        options={TfidfVectorizer: LOCALE},
    ),
}
