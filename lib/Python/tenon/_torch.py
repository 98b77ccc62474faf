"""Reads PyTorch's models through its own ONNX exporter."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from tenon._errors import Error


def is_torch_model(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(
        model, torch.nn.Module | torch.export.ExportedProgram
    )


def _check_is_pure(program: Any) -> None:
    """ONNX would drop a change to an input or a buffer."""
    signature = program.graph_signature
    changed = signature.buffers_to_mutate | signature.user_inputs_to_mutate
    if changed:
        raise Error(
            f"<model>: error: it changes '{next(iter(changed.values()))}' in place, which a "
            "compiled model cannot do; is the module in training mode?"
        )


@contextlib.contextmanager
def export(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Iterator[str]:
    """Gives the path of an ONNX file, whose weights may be beside it."""
    import torch

    from tenon._fused_layers import decompose

    if not isinstance(model, torch.export.ExportedProgram):
        if example_inputs is None:
            raise TypeError("a PyTorch module needs example_inputs")
        is_named = isinstance(example_inputs, dict)
        is_single = isinstance(example_inputs, torch.Tensor)
        model = torch.export.export(
            model,
            () if is_named else (example_inputs,) if is_single else (*example_inputs,),
            example_inputs if is_named else None,
            dynamic_shapes=dynamic_shapes,
        )
    elif example_inputs is not None or dynamic_shapes is not None:
        raise TypeError("an ExportedProgram has its own inputs and shapes")
    exported = torch.onnx.export(
        decompose(model), dynamo=True, dynamic_shapes=dynamic_shapes, verbose=False
    )
    _check_is_pure(exported.exported_program)
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        path = os.path.join(folder, "model.onnx")
        exported.save(path, external_data=True)
        yield path
