"""The build backend: scikit-build-core, in the toolchain that utils/env installs."""

import fcntl
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from bundle import PLATFORM
from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel"]

ROOT = Path(__file__).resolve().parents[2]


def enter_toolchain() -> None:
    printed = subprocess.check_output(["bash", ROOT / "utils/env", "env", "-0"])
    # pip's isolation of the build rests on this one.
    kept = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
    os.environ.clear()
    for entry in filter(None, printed.split(b"\0")):
        name, _, value = entry.partition(b"=")
        os.environb[name] = value
    os.environ.update(
        kept,
        CMAKE_EXECUTABLE=f"{os.environ['TENON_ENV']}/bin/cmake",
        CMAKE_GENERATOR="Ninja",
        CMAKE_BUILD_PARALLEL_LEVEL=os.environ["TENON_JOBS"],
    )


def get_tag() -> str:
    python = "cp311-cp311" if sys.version_info < (3, 12) else "cp312-abi3"
    return f"{python}-{PLATFORM}"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    host = platform.system(), platform.machine(), platform.python_implementation()
    if host != ("Linux", "x86_64", "CPython") or "t" in sys.abiflags:
        sys.exit("error: Tenon's wheel is for CPython with the GIL, on x86-64 Linux")
    enter_toolchain()
    cache = os.environ["TENON_CACHE"]
    settings = {
        "wheel.tags": get_tag(),
        # As in utils/build.
        "cmake.define.CMAKE_PREFIX_PATH": os.environ["TENON_ENV"],
        "cmake.define.CMAKE_C_COMPILER": "clang",
        "cmake.define.CMAKE_CXX_COMPILER": "clang++",
        "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "cmake.define.TENON_PCH_DIR": f"{cache}/pch",
    }
    with open(f"{cache}/build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        name: str = build.build_wheel(
            wheel_directory, settings | (config_settings or {})
        )
        return name
