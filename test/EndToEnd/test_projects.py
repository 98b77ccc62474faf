"""Builds projects outside the checkout with find_package(Tenon), and runs their tests."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT, tool


def run(*command, **variables):
    done = subprocess.run(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | variables,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def build_and_test(project, *settings):
    """Returns what the project's tests print."""
    build = project / "build"
    # Tenon's own compiler can use its precompiled header.
    settings += ("-DCMAKE_CXX_COMPILER=clang++", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    run("cmake", "-S", project, "-B", build, "-G", "Ninja", *settings)
    run("cmake", "--build", build, CCACHE_BASEDIR=str(project))
    return run("ctest", "--test-dir", build, "--verbose", "--no-tests=error")


def test_dialect_example(tmp_path):
    project = tmp_path / "dialect"
    shutil.copytree(ROOT / "docs" / "examples" / "dialect", project)
    output = build_and_test(project, f"-DCMAKE_PREFIX_PATH={ROOT / 'build'}")
    assert "Passed: 3" in output


@pytest.mark.parametrize(
    ("kind", "name", "library", "count"),
    [
        ("plugin", "test", "libtest.so", 1),
        ("dialect", "My-npu", "libmy_npu.so", 3),
        ("backend", "npu", "libnpu.so", 1),
    ],
)
def test_new_project(tmp_path, kind, name, library, count):
    project = tmp_path / name
    assert library in tool("tenon", "new", kind, project).stdout
    for file in filter(os.path.isfile, project.rglob("*")):
        assert "acme" not in (file.name + file.read_text()).lower()
    assert f"Passed: {count}" in build_and_test(project)
    assert (project / "build" / library).exists()


def test_installed_package(tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", ROOT / "build", "--prefix", prefix)
    run(prefix / "bin" / "tenon", "new", "plugin", tmp_path / "ops")
    assert "Passed: 1" in build_and_test(tmp_path / "ops")
    assert str(ROOT) not in (tmp_path / "ops" / "build" / "build.ninja").read_text()


def test_new_refusals(tmp_path):
    def refusal(kind, name, status):
        return tool("tenon", "new", kind, tmp_path / name, status=status).stderr

    assert "expected plugin, dialect or backend" in refusal("pass", "mine", 2)
    assert "the name must be a letter" in refusal("plugin", "2d", 2)
    assert "has a dialect named 'nn' already" in refusal("dialect", "nn", 2)
    assert "has a back end named 'cuda' already" in refusal("backend", "cuda", 2)
    assert "cannot be called 'host'" in refusal("backend", "host", 2)
    assert not list(tmp_path.iterdir())

    kept = tmp_path / "mine" / "CMakeLists.txt"
    kept.parent.mkdir()
    kept.write_text("precious")
    assert "is not an empty folder" in refusal("plugin", "mine", 1)
    assert kept.read_text() == "precious"
