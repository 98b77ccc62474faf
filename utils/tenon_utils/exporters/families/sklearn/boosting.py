"""LightGBM and XGBoost."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

from tenon_utils.exporters.families.sklearn import data
from tenon_utils.exporters.model import Exported, Exporter


def export(estimator: Any, target: str, fitting: Any, folder: Path) -> Exported:
    x = data.make_features(has_holes=True)
    # A column that can be taken as categorical.
    x[:, 2] = np.floor(np.abs(x[:, 2]) * 3)
    estimator.fit(x[: data.TRAINING_ROWS], data.make_targets()[target], **fitting)
    is_lightgbm = isinstance(estimator, LGBMClassifier | LGBMRegressor)
    convert = (
        onnxmltools.convert_lightgbm if is_lightgbm else onnxmltools.convert_xgboost
    )
    model = convert(estimator, initial_types=[("x", FloatTensorType([None, 6]))])
    return data.save_with_rows(model, folder, x)


def model(estimator: Any, target: str, **fitting: Any) -> Exporter:
    estimator.set_params(n_estimators=12, n_jobs=1)
    return partial(export, estimator, target, fitting)


LIGHT: dict[str, Any] = {"min_child_samples": 5, "verbose": -1}

MODELS: dict[str, Exporter] = {
    "lightgbm/binary": model(LGBMClassifier(**LIGHT), "binary"),
    "lightgbm/classes": model(LGBMClassifier(**LIGHT), "names"),
    "lightgbm/categorical": model(
        LGBMClassifier(min_data_per_group=3, cat_smooth=1, **LIGHT),
        "classes",
        categorical_feature=[2],
    ),
    "lightgbm/forest": model(
        LGBMClassifier(boosting_type="rf", subsample=0.7, subsample_freq=1, **LIGHT),
        "binary",
    ),
    "lightgbm/poisson": model(LGBMRegressor(objective="poisson", **LIGHT), "positive"),
    "xgboost/binary": model(XGBClassifier(), "binary"),
    "xgboost/classes": model(XGBClassifier(), "classes"),
    "xgboost/forest": model(XGBRFClassifier(), "binary"),
    "xgboost/regressor": model(XGBRegressor(), "value"),
}
