"""Each backend case of the onnx package passes, or is refused and listed as such."""

from pathlib import Path

import pytest
from onnx_backend import CASES, make_pool, run_case

LIST = Path(__file__).with_name("onnx_backend_refusals.txt")
REFUSALS = dict(
    line.partition(": ")[::2]
    for line in LIST.read_text().splitlines()
    if line and not line.startswith("#")
)


@pytest.fixture(scope="module")
def outcomes(request):
    """Starts all the cases that were selected, so that they share the cores."""
    pool = make_pool()
    names = [
        item.callspec.params["name"]
        for item in request.session.items
        if getattr(item, "function", None) is test_case
    ]
    yield {name: pool.submit(run_case, name) for name in names}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", CASES)
def test_case(outcomes, name):
    kind, message = outcomes[name].result()
    if name in REFUSALS:
        assert kind == "refused", message or f"it passes: take it off {LIST.name}"
    else:
        assert kind == "passed", message


def test_the_list_has_cases_and_reasons():
    assert CASES
    assert REFUSALS.keys() <= set(CASES)
    assert all(REFUSALS.values())
