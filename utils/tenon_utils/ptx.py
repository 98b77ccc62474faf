"""Assembles PTX with NVIDIA's ptxas, which it installs if need be."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tenon_utils import ROOT

GPUS = ["sm_80", "sm_90"]


@functools.cache
def find_toolkit() -> Path:
    script, spec = ROOT / "utils/setup/install", ROOT / "utils/cuda/environment.yml"
    return Path(subprocess.check_output([script, "cuda", spec], text=True).strip())


@dataclass
class Kernel:
    name: str
    registers: int
    spilled_bytes: int


def assemble(file: Path, gpu: str) -> list[Kernel]:
    """Raises an error with what ptxas says, unless it accepts the file with no warning."""
    flags = ["-v", "--warning-as-error", f"-arch={gpu}", "-o", os.devnull]
    done = subprocess.run(
        [find_toolkit() / "bin/ptxas", *flags, file], capture_output=True, text=True
    )
    found = re.findall(
        r"Function properties for (\w+)\s.*?(\d+) bytes spill stores.*?Used (\d+) registers",
        done.stderr,
        re.DOTALL,
    )
    if done.returncode or len(found) != file.read_text().count(".entry "):
        raise RuntimeError(f"ptxas rejects {file} for {gpu}:\n{done.stderr}")
    return [Kernel(name, int(used), int(spilled)) for name, spilled, used in found]
