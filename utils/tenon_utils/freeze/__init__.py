"""Makes what test/Frozen keeps of each release. See docs/compatibility.md."""

import re
import subprocess
from pathlib import Path

from tenon_utils import ROOT

FROZEN = ROOT / "test/Frozen"
INCLUDE = ROOT / "include"


def capture(*command: str | Path, stdin: str = "", folder: Path | None = None) -> str:
    return subprocess.check_output(command, input=stdin, cwd=folder, text=True)


def read_version(file: str, name: str) -> int:
    (number,) = re.findall(
        rf"\b{name}(?: =)? (\d+);?$", (ROOT / file).read_text(), re.M
    )
    return int(number)


def get_headers_folder() -> Path:
    """Where the headers of the current plugin interface are kept."""
    plugin = read_version("include/tenon/Plugin/Interface.h", "TENON_PLUGIN_VERSION")
    return FROZEN / f"plugin-{plugin}"


def get_files_folder() -> Path:
    """Where files are kept that have the versions which the compiler now writes."""
    layout = read_version("include/unstable/tenon/Format/ModelFile.h", "formatVersion")
    host = read_version("include/tenon/Runtime/HostApi.h", "TENON_HOST_API_VERSION")
    ops = read_version("lib/Frontend/Tenon/Portable.cpp", "opSetVersion")
    return FROZEN / f"format-{layout}-host-{host}-ops-{ops}"


def build_plugin(headers: Path, folder: Path) -> Path:
    source, plugin = FROZEN / "programs/plugin.c", folder / "plugin.so"
    flags = ["-std=c99", "-shared", "-fPIC", "-Wl,-z,defs"]
    capture("gcc", *flags, "-I", headers, source, "-o", plugin)
    return plugin
