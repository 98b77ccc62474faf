"""Writes small .tenon files, which between them use each field of the schema, into a folder.

They hold no real code, which the target never loads, and it fills in their checksums.
"""

import json
import platform
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tenon_utils import ROOT

SEGMENTS = {
    "code": {"offset": 0, "size": 8, "checksum": 0},
    "weights": {"offset": 64, "size": 4, "checksum": 0},
}


def tensor(name, shape=(), part=None):
    symbols = ["n" if extent < 0 else "" for extent in shape]
    return {
        "name": name,
        "dtype": "float32",
        "shape": shape,
        "symbols": symbols,
        "part": part,
    }


def executable(kernel, **more):
    return {
        "target": "host",
        "architecture": platform.machine(),
        "features": [],
        "kernels": [{"name": "k", "device": "cpu", "nodes": ["a", "b"]} | kernel],
        "arena_formula": "4 * n",
        **SEGMENTS,
        **more,
    }


def model(*executables, graph=()):
    return {
        "inputs": [tensor("x", [-1, 3]), tensor("s", [-1, -1], "shapes")],
        "outputs": [tensor("y")],
        "ops": [{"name": "add", "count": 1}],
        "fusions": [{"name": "f", "count": 2}],
        "options": "cse",
        "executables": executables,
        "graph": json.dumps(graph, separators=",:", ensure_ascii=False),
    }


def step(op, *sources, **more):
    inputs = [{"from": source, "type": "2×3"} for source in sources]  # noqa: RUF001
    return {"ops": [op], "nodes": ["<&>"], "inputs": inputs, **more}


attributes = [
    {"name": "a", "kind": kind, "ints": [1, 1], "floats": [0.5], "strings": ["four"]}
    for kind in range(1, 10)
]
call = {
    "domain": "d",
    "op_type": "Op",
    "node": "n",
    "inputs": [tensor("x", [2])],
    "outputs": [],
}
device = {"kind": "opencl", "arena_formula": "0", **SEGMENTS}
graph = [
    step("input"),
    step("if", 0, -1, device="cpu"),
    step("add", 1, owner=1, body=1, stream=1),
]
MODELS = {
    "plain": model(executable({}, arena_bytes=64, scratch_bytes=64)),
    "graph": model(executable({}), graph=graph),
    "custom": model(executable({"custom": call | {"attributes": attributes}})),
    "device": model(
        executable({"entry": "e", "checks": ["c"], "reason": "r"}, device=device),
        executable({"transfer": "n"}, features=["avx2", "unknown"]),
        executable({}, architecture="portable"),
    ),
}

with tempfile.TemporaryDirectory() as folder:
    for name, fields in MODELS.items():
        Path(folder, "seed.json").write_text(json.dumps(fields))
        command = [
            "flatc",
            "--binary",
            ROOT / "lib" / "Format" / "Model.fbs",
            "seed.json",
        ]
        subprocess.run(command, cwd=folder, check=True)
        flat = Path(folder, "seed.tenon").read_bytes()
        root, identifier = struct.unpack_from("<I4s", flat)
        size = -(-(len(flat) + 24) // 64) * 64
        preamble = struct.pack(
            "<I4sIIQQ", root + 24, identifier, 1, 0, size, size + 128
        )
        Path(sys.argv[1], name).write_bytes(
            (preamble + flat[8:]).ljust(size + 128, b"\0")
        )
