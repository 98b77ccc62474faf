"""Each backend case of the onnx package passes, or is refused and listed as such."""

from pathlib import Path

import pytest
from onnx_backend import CASES, run_case

LIST = Path(__file__).with_name("onnx_backend_refusals.txt")
REFUSALS = dict(
    line.partition(": ")[::2]
    for line in LIST.read_text().splitlines()
    if line and not line.startswith("#")
)


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    kind, message = run_case(name)
    if name in REFUSALS:
        assert kind == "refused", message or f"it passes: take it off {LIST.name}"
    else:
        assert kind == "passed", message


def test_the_list_has_cases_and_reasons():
    assert CASES
    assert REFUSALS.keys() <= set(CASES)
    assert all(REFUSALS.values())
