"""Measures whole processes: a compile, a profile, and the way to a first result."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenon_utils import models
from tenon_utils.bench.suite import Workload

STARTS = 5


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_bytes: float


def capture(*command: str | Path) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"error: this command failed: {' '.join(map(str, command))}")
    return done.stdout


def measure(job: str, *arguments: str | Path) -> Cost:
    child = Path(__file__).with_name("child.py")
    return Cost(
        *map(float, capture(sys.executable, "-P", child, job, *arguments).split())
    )


class Build:
    """A compiled model, with its inputs in a file beside it."""

    def __init__(self, workload: Workload, path: Path, flags: list[str]) -> None:
        self.source, self.path = workload.path, path
        self.inputs = path.with_suffix(".npz")
        workload.save_inputs(self.inputs)
        # Replacing a file would add a wait for the disk.
        path.unlink(missing_ok=True)
        tenon = models.find_program("tenon")
        self.cost = measure(
            "program", tenon, "compile", self.source, "-o", path, *flags
        )

    def run_arguments(self, threads: int) -> list[str | Path]:
        return [self.path, "--input", self.inputs, f"--threads={threads}"]

    def profile(self, threads: int) -> Any:
        flags = [*self.run_arguments(threads), "--profile", "--json", "--runs=1"]
        return json.loads(capture(models.find_program("tenon-run"), "bench", *flags))

    def start(self, threads: int, scratch: Path) -> tuple[Cost, Cost]:
        """The quickest first result of Tenon, and that of ONNX Runtime."""
        ours, theirs = [], []
        for index in range(STARTS):
            command = [models.find_program("tenon-run"), *self.run_arguments(threads)]
            folder = scratch / f"{self.path.stem}-{threads}-{index}"
            ours.append(measure("program", *command, "--output-dir", folder))
            theirs.append(
                measure("onnxruntime", self.source, self.inputs, str(threads))
            )
        return min(ours), min(theirs)
