"""The fixtures of the end-to-end tests. See harness.py."""

import functools

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402
import op_coverage  # noqa: E402


def pytest_configure(config):
    config.pluginmanager.register(op_coverage)


@pytest.fixture(autouse=True)
def same_random_values():
    harness.reseed()


@pytest.fixture
def check(tmp_path):
    return functools.partial(harness.check_model, tmp_path)


@pytest.fixture
def mock_cuda(monkeypatch):
    """Programs load the libcuda.so.1 of test/Runtime/MockCuda, which interprets PTX."""
    monkeypatch.setenv(
        "LD_LIBRARY_PATH", str(harness.ROOT / "build/test/Runtime/MockCuda")
    )


@pytest.fixture(params=harness.TARGETS)
def flags(request):
    return ["--target", request.param]
