"""Builds, lints and runs every test. The last line is `N passed, M failed`."""

import argparse
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from tenon_utils import BUILD, JOBS, ROOT

# Each command ends with the flag that takes the path of its JUnit report.
RUNNERS = {
    "lit": [
        "lit",
        "-sv",
        "--no-progress-bar",
        f"-j{JOBS}",
        "test",
        "--xunit-xml-output=",
    ],
    "unit": ["build/bin/tenon-unit-tests", "--gtest_brief=1", "--gtest_output=xml:"],
    "end-to-end": [
        "pytest",
        "-q",
        f"-n{JOBS}",
        # A worker keeps a run of neighbours, which share their fixtures.
        "--dist=worksteal",
        "-p",
        "no:cacheprovider",
        "test/EndToEnd",
        "--junitxml=",
    ],
}


def run(name: str, command: list[str]) -> bool:
    print(f"== {name}", flush=True)
    start = time.monotonic()
    try:
        status = subprocess.run(command, cwd=ROOT).returncode
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return False
    verdict = f"failed with status {status}" if status else "ended"
    print(f"== {name} {verdict} after {time.monotonic() - start:.0f} s", flush=True)
    return status == 0


def read_report(path: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    try:
        cases = ElementTree.parse(path).iter("testcase")
    except (OSError, ElementTree.ParseError):
        return counts
    for case in cases:
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            counts["failed"] += 1
        elif "skipped" not in marks and case.get("status") != "notrun":
            counts["passed"] += 1
    return counts


def run_tests(name: str, command: list[str]) -> Counter[str]:
    report = BUILD / "test" / f"{name}.xml"
    report.parent.mkdir(parents=True, exist_ok=True)
    report.unlink(missing_ok=True)
    succeeded = run(name, [*command[:-1], f"{command[-1]}{report}"])
    counts = read_report(report)
    if not counts["failed"] and not (succeeded and counts["passed"]):
        print(f"error: the {name} runner broke down or ran no test", file=sys.stderr)
        counts["failed"] = 1
    return counts


def main() -> None:
    argparse.ArgumentParser(prog="utils/check", description=__doc__).parse_args()
    counts: Counter[str] = Counter()
    if run("build", ["utils/build"]):
        if not run("lint", ["utils/lint"]):
            counts["failed"] += 1
        for name, command in RUNNERS.items():
            counts += run_tests(name, command)
    else:
        counts["failed"] += 1
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    sys.exit(1 if counts["failed"] else 0)


if __name__ == "__main__":
    main()
