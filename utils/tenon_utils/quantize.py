"""Quantises a model with ONNX Runtime's static quantiser: QDQ form, per channel."""

import sys
from pathlib import Path

from onnxruntime import quantization

from tenon_utils import models


def main() -> None:
    source, result = map(Path, sys.argv[1:])
    prepared = result.with_suffix(".prepared")
    quantization.quant_pre_process(source, prepared, skip_symbolic_shape=True)
    reference = models.open_reference(source)
    # Seed 0 is left to the inputs that the model is judged on.
    samples = (models.make_inputs(reference, 1, 1, seed=seed) for seed in range(1, 5))
    reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})
    quantization.quantize_static(
        prepared,
        result,
        reader(),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        # The pair of types for which ONNX Runtime has its fastest kernels on x86-64.
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )


if __name__ == "__main__":
    main()
