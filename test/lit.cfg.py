"""Configures lit to run on the source tree, with the tools of build/bin."""

import os
from pathlib import Path

import lit.formats

tests = Path(__file__).resolve().parent
root = tests.parent
build = root / "build"

if "TENON_ENV" not in os.environ:
    lit_config.fatal("run lit in the toolchain's environment: utils/env lit ...")

config.name = "Tenon"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt", ".test"]
config.excludes = ["Inputs", "EndToEnd", "Frozen", "lib"]
config.test_source_root = str(tests)
config.test_exec_root = str(build / "test" / "lit")

# The environment's PATH has FileCheck, not, count, split-file and python.
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), os.environ["PATH"]])
config.environment["PYTHONDONTWRITEBYTECODE"] = "1"
config.environment["PYTHONNOUSERSITE"] = "1"

config.substitutions += [
    ("%{src}", str(root)),
    ("%{build}", str(build)),
    ("%python", "python"),
]
