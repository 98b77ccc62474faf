"""Writes tensor files with NumPy and ONNX, for the unit tests to compare against.

Every tensor but the odd ones at the end is 0, 1, ... 23 in shape 2x3x4; as bool, each odd number is true.
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

TYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]


def write_proto(path: Path, proto: TensorProto) -> None:
    path.write_bytes(proto.SerializeToString())


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    counts = np.arange(24).reshape(2, 3, 4)
    for name in TYPES:
        array = (counts % 2 if name == "bool" else counts).astype(name)
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        array.tofile(folder / f"{name}.bin")
        np.save(folder / f"{name}.npy", array)
        np.save(folder / f"{name}-fortran.npy", np.asfortranarray(array))
        np.save(folder / f"{name}-big.npy", array.astype(array.dtype.newbyteorder(">")))
        for version in (2, 3):
            with (folder / f"{name}-v{version}.npy").open("wb") as file:
                np.lib.format.write_array(file, array, (version, 0))
        np.savez(folder / f"{name}-stored.npz", other=counts, x=array)
        np.savez_compressed(folder / f"{name}-deflated.npz", x=array, other=counts)
        write_proto(folder / f"{name}.pb", numpy_helper.from_array(array, "x"))
        write_proto(
            folder / f"{name}-typed.pb",
            helper.make_tensor("x", code, array.shape, array.flatten()),
        )

    np.save(folder / "scalar.npy", np.int64(-7))
    np.save(folder / "vector.npy", np.array([-1, 300], np.int16))
    np.save(folder / "empty.npy", np.zeros((0, 3), np.float32))
    np.save(folder / "complex.npy", np.zeros(2, np.complex64))
    np.save(folder / "structured.npy", np.zeros(2, [("a", "f4")]))
    write_proto(
        folder / "negative.pb",
        helper.make_tensor("x", TensorProto.INT16, [2], [-1, 300]),
    )
    write_proto(
        folder / "bfloat16.pb",
        helper.make_tensor("x", TensorProto.BFLOAT16, [1], [1.0]),
    )
    write_proto(
        folder / "string.pb", helper.make_tensor("x", TensorProto.STRING, [1], [b"a"])
    )

    x, index = np.array([[1, 2], [3, 4]], np.float32), np.array([0, 3])
    np.savez(folder / "named.npz", index=index, x=x)
    np.savez(folder / "positional.npz", x, index)
    # With no room in the 32-bit fields, a small archive is laid out as one past 4 GiB.
    vars(zipfile)["ZIP64_LIMIT"] = 0
    np.savez_compressed(folder / "zip64.npz", other=counts, x=counts.astype(np.float32))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
