"""scikit-learn's estimators through skl2onnx, and LightGBM's and XGBoost's through onnxmltools."""

from tenon_utils.exporters.families.sklearn import boosting, numeric, text
from tenon_utils.exporters.model import Exporter

MODELS: dict[str, Exporter] = numeric.MODELS | text.MODELS | boosting.MODELS
