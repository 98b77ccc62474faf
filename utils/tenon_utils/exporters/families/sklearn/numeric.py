"""Estimators on numbers."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from skl2onnx import to_onnx
from sklearn import (
    calibration,
    cluster,
    cross_decomposition,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    gaussian_process,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline, make_union

from tenon_utils.exporters.families.sklearn import data
from tenon_utils.exporters.model import Exported, Exporter


def export(
    estimator: Any, target: str | None, x: data.Array, flags: Any, folder: Path
) -> Exported:
    # Estimators with no `random_state` draw from this generator.
    np.random.seed(0)  # noqa: NPY002
    estimator.fit(x[: data.TRAINING_ROWS], target and data.make_targets()[target])
    return data.save_with_rows(to_onnx(estimator, x[:1], **flags), folder, x)


PLAIN = data.make_features()
HOLES = data.make_features(has_holes=True)
DOUBLES = PLAIN.astype(np.float64)
COUNTS = np.abs(PLAIN * 1.5).astype(np.int64).clip(max=3)


def model(
    estimator: Any, target: str | None = None, x: data.Array = PLAIN, **flags: Any
) -> Exporter:
    return partial(export, estimator, target, x, flags)


LOGISTIC = linear_model.LogisticRegression
SMALL_TREE = tree.DecisionTreeClassifier(max_depth=4)

MODELS: dict[str, Exporter] = {
    "svm/svc": model(svm.SVC(), "classes"),
    "svm/svc-binary": model(svm.SVC(kernel="linear"), "binary"),
    "svm/svc-probability": model(svm.SVC(probability=True), "names"),
    "svm/svc-binary-probability": model(
        svm.SVC(kernel="poly", probability=True), "binary"
    ),
    "svm/nu-svc": model(svm.NuSVC(nu=0.3, kernel="sigmoid"), "classes"),
    "svm/svr": model(svm.SVR(), "value"),
    "svm/one-class": model(svm.OneClassSVM()),
    "svm/linear-svc": model(svm.LinearSVC(), "binary"),
    "linear/logistic": model(
        make_pipeline(preprocessing.StandardScaler(), LOGISTIC()), "names"
    ),
    "linear/logistic-double": model(LOGISTIC(), "binary", DOUBLES),
    "linear/ridge-classifier": model(linear_model.RidgeClassifier(), "binary"),
    "linear/sgd": model(linear_model.SGDClassifier("modified_huber"), "classes"),
    "linear/lasso": model(linear_model.Lasso(0.01), "values"),
    "linear/poisson": model(linear_model.PoissonRegressor(), "positive"),
    "linear/pls": model(cross_decomposition.PLSRegression(), "values"),
    "linear/qda": model(
        discriminant_analysis.QuadraticDiscriminantAnalysis(), "classes"
    ),
    "trees/tree-binary": model(tree.DecisionTreeClassifier(), "binary"),
    "trees/tree-multilabel": model(tree.DecisionTreeClassifier(), "multilabel"),
    "trees/forest": model(ensemble.RandomForestClassifier(15), "names"),
    "trees/forest-binary": model(ensemble.RandomForestClassifier(15), "binary"),
    "trees/extra-trees": model(ensemble.ExtraTreesRegressor(10), "values"),
    "trees/boosting": model(ensemble.GradientBoostingClassifier(), "binary"),
    "trees/histogram": model(
        ensemble.HistGradientBoostingClassifier(max_iter=10), "classes", HOLES
    ),
    # The converter asks for these opsets.
    "trees/isolation": model(
        ensemble.IsolationForest(n_estimators=4), target_opset={"": 21, "ai.onnx.ml": 3}
    ),
    "trees/embedding": model(
        ensemble.RandomTreesEmbedding(3, max_depth=3, sparse_output=False)
    ),
    "meta/adaboost": model(ensemble.AdaBoostClassifier(n_estimators=5), "classes"),
    "meta/adaboost-regressor": model(
        ensemble.AdaBoostRegressor(n_estimators=5), "value"
    ),
    "meta/bagging": model(ensemble.BaggingClassifier(n_estimators=3), "names"),
    "meta/stacking": model(
        ensemble.StackingClassifier([("a", SMALL_TREE), ("b", svm.SVC())]), "classes"
    ),
    "meta/voting": model(
        ensemble.VotingClassifier(
            [("a", SMALL_TREE), ("b", LOGISTIC())], flatten_transform=False
        ),
        "names",
    ),
    "meta/calibrated": model(
        calibration.CalibratedClassifierCV(svm.SVC(), method="isotonic", cv=2),
        "classes",
    ),
    "meta/one-vs-one": model(multiclass.OneVsOneClassifier(LOGISTIC()), "classes"),
    "meta/one-vs-rest": model(multiclass.OneVsRestClassifier(svm.SVC()), "names"),
    "meta/multi-output": model(
        multioutput.MultiOutputClassifier(LOGISTIC()), "multilabel"
    ),
    "neighbors/classifier": model(neighbors.KNeighborsClassifier(), "names"),
    "neighbors/cdist": model(
        neighbors.KNeighborsRegressor(), "value", options={"optim": "cdist"}
    ),
    "neighbors/radius": model(neighbors.RadiusNeighborsClassifier(radius=4), "classes"),
    "neighbors/outliers": model(neighbors.LocalOutlierFactor(novelty=True)),
    "neighbors/imputer": model(impute.KNNImputer(), x=HOLES),
    "bayes/gaussian": model(naive_bayes.GaussianNB(), "names"),
    "bayes/bernoulli": model(naive_bayes.BernoulliNB(), "binary"),
    "bayes/categorical": model(naive_bayes.CategoricalNB(), "classes", COUNTS),
    "bayes/process": model(
        gaussian_process.GaussianProcessRegressor(alpha=0.1), "value", DOUBLES
    ),
    "bayes/mixture": model(mixture.GaussianMixture(3)),
    "perceptron": model(neural_network.MLPClassifier(16, max_iter=30), "names"),
    "k-means": model(cluster.KMeans(4)),
    "features/scalers": model(
        make_pipeline(
            impute.SimpleImputer(),
            make_union(
                preprocessing.RobustScaler(),
                preprocessing.MinMaxScaler(),
                preprocessing.Normalizer(),
                preprocessing.Binarizer(),
                preprocessing.PowerTransformer(),
            ),
        ),
        x=HOLES,
    ),
    "features/quantiles": model(preprocessing.QuantileTransformer(n_quantiles=20)),
    "features/bins": model(preprocessing.KBinsDiscretizer(encode="onehot-dense")),
    "features/polynomial": model(
        make_pipeline(
            preprocessing.PolynomialFeatures(),
            feature_selection.SelectKBest(),
            decomposition.PCA(4),
        ),
        "classes",
    ),
    "features/kernel-pca": model(decomposition.KernelPCA(3, kernel="rbf")),
    "features/one-hot": model(preprocessing.OneHotEncoder(drop="first"), x=COUNTS),
}
