"""A pytest plugin that measures which ops' parsers run in tests that compare results.

`harness.tool` has each successful compilation log the nodes that it imports. Those count
once the test has compared an output after it, and has passed. Each test's report carries
them, which takes them from xdist's workers to the main process. After a run of all of a
suite's files, one more result says whether they reached each op of its reference page.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
REFERENCE = FOLDER.parents[1] / "build/docs/reference"
# With any of these, some tests of a file may not run.
FILTERS = (
    "keyword markexpr deselect ignore ignore_glob lf stepwise collectonly setuponly"
)


@dataclass
class Suite:
    format: str
    page: str
    files: list[Path]
    # Each is (domain, op type).
    reached: set[tuple[str, str]] = field(default_factory=set)
    has_failed: bool = False

    def list_ops(self):
        domain = ""
        for line in (REFERENCE / self.page).read_text().splitlines():
            if line.startswith("## "):
                domain = "" if line == "## ai.onnx" else line[3:]
            elif row := re.match(r"\| `(\w+)`", line):
                yield domain, row[1]

    def runs_whole(self, config):
        if any(config.getoption(name, None) for name in FILTERS.split()):
            return False
        paths = [
            (config.invocation_params.dir / path).resolve() for path in config.args
        ]
        return all(any(map(file.is_relative_to, paths)) for file in self.files)

    def find_problem(self):
        listed = set(self.list_ops())
        if not listed:
            return f"{self.page} lists no op"
        missing = sorted(".".join(filter(None, op)) for op in listed - self.reached)
        return missing and f"no test compares the results of: {', '.join(missing)}"


SUITES = [
    # The backend cases are the onnx package's, and say little of Tenon's own limits.
    Suite(
        "onnx",
        "onnx-ops.md",
        sorted({*FOLDER.glob("test_onnx_*.py")} - {FOLDER / "test_onnx_backend.py"}),
    ),
    Suite("caffe", "caffe-layers.md", [FOLDER / "test_caffe_layers.py"]),
]

# The log's lines in the current test, before and after a comparison.
_pending, _compared = set(), set()


def note_compilation(log):
    _pending.update(log.splitlines())


def note_comparison():
    _compared.update(_pending)


def pytest_runtest_logstart():
    _pending.clear()
    _compared.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    report.source_file = str(item.path.resolve())
    report.parsers = (
        sorted(_compared) if report.when == "call" and report.passed else []
    )
    return report


def pytest_runtest_logreport(report):
    for suite in SUITES:
        if Path(getattr(report, "source_file", "")) not in suite.files:
            continue
        suite.has_failed |= report.failed
        for line in report.parsers:
            format, domain, op = line.split("\t")[:3]
            if format == suite.format:
                suite.reached.add((domain, op))


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    # A run that stops early raises here.
    result = yield
    config = session.config
    if hasattr(config, "workerinput") or session.shouldfail or session.shouldstop:
        return result
    for suite in SUITES:
        # A failed test is reported already, and its ops would only seem untested.
        if suite.has_failed or not suite.runs_whole(config):
            continue
        name, problem = f"every_{suite.format}_op_is_compared", suite.find_problem()
        session.testscollected += 1
        report = pytest.TestReport(
            f"{Path(__file__).name}::{name}",
            (Path(__file__).name, None, name),
            {},
            "failed" if problem else "passed",
            problem or None,
            "call",
        )
        config.hook.pytest_runtest_logreport(report=report)
    return result
