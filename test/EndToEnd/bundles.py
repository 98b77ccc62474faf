"""Runs models whose inputs and outputs may be sequences, optionals and strings.

A sequence is a list, an empty optional is None, and strings are object arrays.
"""

import onnx
from harness import (
    LEVELS,
    assert_matches,
    compile_model,
    run_reference,
    save_model,
    tool,
)
from onnx import numpy_helper


def encode(value, declared):
    if declared.HasField("optional_type"):
        is_list = declared.optional_type.elem_type.HasField("sequence_type")
        kind = onnx.OptionalProto.SEQUENCE if is_list else onnx.OptionalProto.TENSOR
        return numpy_helper.from_optional(value, dtype=kind)
    if declared.HasField("sequence_type"):
        return numpy_helper.from_list(value, dtype=onnx.SequenceProto.TENSOR)
    return numpy_helper.from_array(value)


def decode(data, declared):
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(data))
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(data))
    return numpy_helper.to_array(onnx.TensorProto.FromString(data))


def run_bundles(compiled, feeds, status=0):
    """Gives the outputs, or the errors if `status` is not 0."""
    folder = compiled.parent
    graph = onnx.load(folder / "model.onnx").graph
    arguments = [compiled, "--output-dir", folder, "--output-format", "pb"]
    for value in graph.input:
        file = folder / f"{value.name}.pb"
        file.write_bytes(encode(feeds[value.name], value.type).SerializeToString())
        arguments += ["--input", f"{value.name}={file}"]
    done = tool("tenon-run", *arguments, status=status)
    if status:
        return done.stderr
    return [
        decode((folder / f"output_{index}.pb").read_bytes(), value.type)
        for index, value in enumerate(graph.output)
    ]


def assert_same(found, expected, label):
    if expected is None:
        assert found is None, label
    elif isinstance(expected, list):
        assert isinstance(found, list) and len(found) == len(expected), label
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{label}[{index}]")
    else:
        assert_matches(found, expected, label)


def check_bundles(folder, model, *runs, expected=None):
    """As `check_model`. Gives the tuned file."""
    path = save_model(model, folder)
    answers = [expected] if expected else [run_reference(path, run) for run in runs]
    for level, flags in LEVELS.items():
        compiled = compile_model(path, *flags)
        for index, (run, answer) in enumerate(zip(runs, answers, strict=True)):
            assert_same(run_bundles(compiled, run), answer, f"{level}, run {index}")
    return compiled
