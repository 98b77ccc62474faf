"""Builds fuzz targets with libFuzzer and the sanitizers, and runs each for some processor time."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenon_utils import BUILD, ROOT

SOURCES = ROOT / "test" / "Fuzz"
TARGETS = sorted(path.parent.name for path in SOURCES.glob("*/seeds.py"))


def write_seeds(target: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run([sys.executable, SOURCES / target / "seeds.py", folder], check=True)


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def supervise(fuzzer: subprocess.Popen[bytes], limit: float) -> float:
    """Stops the fuzzer once it has had its time, and returns how much it had."""
    used = 0.0
    try:
        while fuzzer.poll() is None:
            used = processor_seconds(fuzzer.pid)
            if used >= limit:
                # libFuzzer finishes the input in hand, and exits with status 0.
                fuzzer.send_signal(signal.SIGUSR1)
            time.sleep(0.5)
    finally:
        fuzzer.kill()
    return used


def fuzz(target: str, seconds: float, corpora: list[Path]) -> bool:
    """Runs one target and prints its line of the report. Returns whether it found nothing."""
    source, work = SOURCES / target, BUILD / "fuzz" / target
    write_seeds(target, work / "seeds")
    for name in ["corpus", "findings"]:
        (work / name).mkdir(exist_ok=True)
    flags = ["-timeout=0", "-print_final_stats=1", f"-artifact_prefix={work}/findings/"]
    if (source / "words.dict").exists():
        flags.append(f"-dict={source}/words.dict")
    if (source / "flags").exists():
        flags += (source / "flags").read_text().split()
    # libFuzzer writes only to the first.
    folders = [work / "corpus", work / "seeds", *source.glob("Inputs"), *corpora]

    with (
        tempfile.TemporaryDirectory(dir=work) as copy,
        tempfile.TemporaryDirectory(
            dir=None if "TMPDIR" in os.environ else "/dev/shm"
        ) as scratch,
        open(work / "log", "w") as log,
    ):
        # A build may replace the program, which the sanitizers read for their reports.
        program = shutil.copy(BUILD / "fuzz" / f"tenon-fuzz-{target}", copy)
        fuzzer = subprocess.Popen(
            [program, *flags, *folders],
            cwd=scratch,
            env=os.environ | {"TMPDIR": scratch},
            stdout=log,
            stderr=log,
        )
        used = supervise(fuzzer, seconds)

    text = (work / "log").read_text(errors="replace")

    def last(pattern: str) -> str:
        return str(["?", *re.findall(pattern, text)][-1])

    runs, edges = last(r"number_of_executed_units: (\d+)"), last(r"cov: (\d+)")
    total = last(r"(\d+) inline 8-bit counters")
    outcome = "no finding"
    if fuzzer.returncode != 0:
        outcome = f"FINDING in {last(r'Test unit written to (.*)')}; see {work}/log"
    print(
        f"{target}: {runs} executions, {edges} of {total} edges, {used:.0f} s, {outcome}"
    )
    return fuzzer.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="utils/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument(
        "--seconds", type=float, default=60, help="processor time for each target"
    )
    parser.add_argument(
        "--corpus",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="more seeds",
    )
    parser.add_argument(
        "--no-build", action="store_true", help="run what was built last"
    )
    arguments = parser.parse_args()
    targets = arguments.targets or TARGETS
    for target in set(targets) - set(TARGETS):
        parser.error(f"unknown target '{target}'; the choices are {', '.join(TARGETS)}")

    # Some seeds are compiled models.
    programs = ["tenon", *(f"tenon-fuzz-{target}" for target in targets)]
    if (
        not arguments.no_build
        and subprocess.call([ROOT / "utils" / "build", *programs]) != 0
    ):
        return 1
    corpora = [folder.resolve() for folder in arguments.corpus]
    failures = sum(not fuzz(target, arguments.seconds, corpora) for target in targets)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
