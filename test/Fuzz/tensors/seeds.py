"""Writes a tensor file of each kind into a folder."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

folder = Path(sys.argv[1])
values = np.arange(6).reshape(2, 3)
floats = values.astype(np.float32)

for code in ["?", "i1", ">u2", "<f2", ">f4", "<i8"]:
    for order in "CF":
        array = np.asarray(values, code, order)
        np.save(folder / f"{array.dtype.name}-{order}.npy", array)
for version in [2, 3]:
    with open(folder / f"version{version}.npy", "wb") as file:
        np.lib.format.write_array(file, floats, (version, 0))
np.savez(folder / "stored.npz", x=floats, scalar=np.float64(1))
np.savez_compressed(folder / "deflated.npz", x=floats, empty=np.zeros((0, 2)))
zipfile.ZIP64_LIMIT = 0
np.savez(folder / "zip64.npz", x=floats, y=values)

messages = {
    "raw": numpy_helper.from_array(floats, "x"),
    "strings": numpy_helper.from_array(np.array([["a", "", "long"]], object)),
    "sequence": numpy_helper.from_list([floats, floats[0]]),
    "optional": numpy_helper.from_optional(floats),
    "optional-sequence": numpy_helper.from_optional([floats]),
    "optional-empty": numpy_helper.from_optional(None),
}
for name in ["FLOAT", "DOUBLE", "INT64", "UINT32", "BOOL", "FLOAT16", "INT4"]:
    messages[name] = helper.make_tensor(
        "x", getattr(onnx.TensorProto, name), [2, 3], values
    )
for name, message in messages.items():
    (folder / f"{name}.pb").write_bytes(message.SerializeToString())
