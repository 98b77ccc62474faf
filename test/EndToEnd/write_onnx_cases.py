"""Writes the backend cases of the onnx package, which ships only their generators.

    utils/setup/newest-onnx test/EndToEnd/write_onnx_cases.py

prints a folder of KIND/CASE/. It lies in the package's venv, and is written only once.
"""

import fcntl
import hashlib
import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import model, node

# The package's absolute tolerance for a case that states none, and Tenon's.
DEFAULT_ATOL, USUAL_ATOL = 1e-7, 1e-5


def encode(value: object, declared: onnx.TypeProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        message = value
    elif declared.HasField("sequence_type"):
        message = numpy_helper.from_list(value)
    elif declared.HasField("optional_type"):
        message = numpy_helper.from_optional(value)
    else:
        message = numpy_helper.from_array(np.asarray(value))
    return message.SerializeToString()


def write_case(case: node.TestCase, folder: Path) -> None:
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    # An expanded case inherits the tolerance of its op, which the function's nodes need
    # not meet: LogSoftmax's give 0 for a tiny result in the package's own evaluator too.
    is_stated = case.atol != DEFAULT_ATOL and "_expanded" not in case.name
    atol = case.atol if is_stated else max(case.atol, USUAL_ATOL)
    tolerances = {"rtol": case.rtol, "atol": atol}
    (folder / "data.json").write_text(json.dumps(tolerances))
    sides = {"input": case.model.graph.input, "output": case.model.graph.output}
    for number, data_set in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for (side, declared), values in zip(sides.items(), data_set, strict=True):
            for index, value in enumerate(values):
                content = encode(value, declared[index].type)
                (data / f"{side}_{index}.pb").write_bytes(content)


def main() -> None:
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    folder = Path(sys.prefix, f"cases-{digest}")
    with Path(sys.prefix, "cases.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            warnings.simplefilter("ignore")
            for case in [*node.collect_testcases(), *model.collect_testcases()]:
                # The others are downloads.
                if case.model is not None:
                    write_case(case, partial / case.kind / case.name)
            partial.rename(folder)
    print(folder)


if __name__ == "__main__":
    main()
